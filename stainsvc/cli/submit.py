"""`stainsvc submit`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from stainsvc.base.choices import State
from stainsvc.base.errors import (
    AccessError,
    ConflictError,
    NotFoundError,
    PluginError,
    StainsvcError,
    UnavailableError,
    UsageError,
)
from stainsvc.cli.grouping import with_option_groups
from stainsvc.cli.options import AsJson
from stainsvc.cli.recipe_options import ColorOptions, Inputs, RegionOptions, SlideOptions
from stainsvc.cli.remote import (
    Lab,
    Priority,
    ServiceOptions,
    TargetLab,
    Wait,
    connect,
    order_fields,
    path_for_server,
    wait_for,
)
from stainsvc.cli.terminal import say

if TYPE_CHECKING:
    from stainsvc.service.client import Client
    from stainsvc.service.views.jobs import Job


@with_option_groups
def submit(
    inputs: Inputs,
    colors: ColorOptions,
    slide_options: SlideOptions,
    regions: RegionOptions,
    priority: Priority = 0,
    lab: Lab = None,
    target_lab: TargetLab = None,
    scanner: Annotated[str | None, Option(metavar="NAME", help="Of that lab.")] = None,
    reference: Annotated[str | None, Option(metavar="TEXT", help="Your own id, kept with each job.")] = None,
    remake: Annotated[bool, Option("--remake", help="Go ahead with slides whose results were purged.")] = False,
    wait: Wait = False,
    as_json: AsJson = False,
    *,
    remote: ServiceOptions,
) -> None:
    """Queue slides with a running service.

    Exits with 0 if all were queued, or with --wait published; 1 if any was not; and 2 for wrong usage.
    """
    fields = order_fields(colors, slide_options, regions) | {"priority": priority, "remake": remake}
    fields |= {"lab": lab, "target_lab": target_lab, "scanner": scanner, "reference": reference}
    raise typer.Exit(queue_slides(inputs, fields, remote, wait=wait, as_json=as_json))


def queue_slides(
    inputs: list[Path], fields: dict[str, object], remote: ServiceOptions, *, wait: bool, as_json: bool
) -> int:
    """`fields` are those of a job. Returns the exit status."""
    from stainsvc.service.orders import Submission

    Submission.from_user("submit", fields | {"slide": "any"})
    config = remote.config()
    slides = [path_for_server(path) for path in _slides_in(inputs, skip=config.output_folder)]
    with connect(config) as client:
        jobs = []
        for slide in slides:
            if job := _queue(client, slide, fields, as_json=as_json):
                _tell(slide, job, as_json=as_json and not wait)
                jobs.append((slide, job))
        successes = len(jobs)
        for slide, queued in jobs if wait else []:
            job = wait_for(client, queued)
            _tell(slide, job, as_json=as_json)
            successes -= job.state is not State.DONE
    return 0 if successes == len(slides) else 1


def _slides_in(inputs: list[Path], skip: Path) -> list[Path]:
    """The server's output folders may lie among the slides, and only it knows where. So results are told by content."""
    from stainsvc.slides.sources import find_sources

    found = [source.path for source in find_sources(inputs, skip)]
    named = set(inputs)
    results = {path for path in found if path not in named and _is_result(path)}
    if len(results) in (0, len(found)):  # whoever gives a folder of nothing but results means them
        return found
    say(f"Left out as results of stainsvc: {len(results):,} of the inputs.")
    return [path for path in found if path not in results]


def _is_result(path: Path) -> bool:
    from stainsvc.outputs.formats import WRITERS
    from stainsvc.service.jobs.results import provenance_of

    if not any(path.name.endswith(writer.suffix) for writer in WRITERS.values()):  # so a scanner's file is not opened
        return False
    try:
        return provenance_of(path) is not None
    except OSError:  # its job will say why
        return False


def _queue(client: "Client", slide: str, fields: dict[str, object], *, as_json: bool) -> "Job | None":
    """None if this slide was refused. What would stop every slide alike is raised."""
    try:
        return client.submit(slide, **fields)
    except (AccessError, UnavailableError):
        raise
    except StainsvcError as error:
        is_of_a_file = str(error).startswith(tuple(f"{fields.get(name)}:" for name in ("template", "model", "regions")))
        if is_of_a_file or isinstance(error, UsageError | PluginError | NotFoundError):
            raise UsageError(str(error)) from error
        say(f"error: {slide}: {error}" if isinstance(error, ConflictError) else f"error: {error}")
        if as_json:
            nothing = dict.fromkeys(("output", "verdict", "id", "state"))
            print(json.dumps({"input": slide, "reasons": [], "error": str(error), "seconds": 0} | nothing), flush=True)
        return None


def _tell(slide: str, job: "Job", *, as_json: bool) -> None:
    if job.error:
        say(f"{job.state}: job {job.id}: {job.error}")
    else:
        say(f"{job.verdict or job.state}: job {job.id}: {slide}" + (f" -> {job.output}" if job.output else ""))
    for reason in job.reasons:
        say(f"  {reason}")
    if as_json:
        seconds = (job.ended_at - job.started_at).total_seconds() if job.ended_at and job.started_at else 0
        facts = job.model_dump(mode="json", include={"id", "state", "output", "verdict", "reasons", "error"})
        print(json.dumps({"input": slide, **facts, "seconds": round(seconds, 3)}), flush=True)
