"""`stainsvc augment`."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from stainsvc.base.errors import InputError, UsageError
from stainsvc.cli.grouping import with_option_groups
from stainsvc.cli.options import AsJson
from stainsvc.cli.recipe_options import ColorOptions, Inputs, LocalOptions, SlideOptions, parse
from stainsvc.cli.remote import Priority, ServiceOptions, Token, Url, Wait, order_fields
from stainsvc.cli.submit import queue_slides
from stainsvc.cli.terminal import progress_bar, say

if TYPE_CHECKING:
    from stainsvc.methods.augmenter import Augmenter
    from stainsvc.pipeline.job import Job
    from stainsvc.slides.sources import Source


@with_option_groups
def augment(
    inputs: Inputs,
    slide_options: SlideOptions,
    local: LocalOptions,
    out: Annotated[
        Path | None,
        Option("--output", "-o", metavar="OUT", help="The output folder. With --queue, only for the sheet."),
    ] = None,
    name: Annotated[str, Option("--augmenter", metavar="A", help="See `stainsvc plugins`.")] = "hed",
    preset: Annotated[str | None, Option(metavar="P", help="One of its strengths.")] = None,
    assignments: Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="One of its options.")] = None,
    count: Annotated[int, Option(min=0, max=1000, metavar="N", help="Variants of each; 0 for the sheet only.")] = 4,
    seed: Annotated[int, Option(min=0, metavar="N", help="The same seed gives the same variants.")] = 0,
    queue: Annotated[bool, Option("--queue", help="Have a running service make the variants.")] = False,
    priority: Priority = 0,
    wait: Wait = False,
    url: Url = None,
    token: Token = None,
    as_json: AsJson = False,
) -> None:
    """Write random colour variants of slides and images, and a contact sheet that shows each strength.

    Exits with 0 if all were written or queued, 1 if any failed, and 2 for wrong usage.
    """
    from stainsvc.methods.registry import find_augmenter
    from stainsvc.pipeline.contact_sheet import draw_contact_sheet
    from stainsvc.pipeline.job import Job
    from stainsvc.slides.sources import find_sources

    if out is None and not queue:
        raise UsageError("Name an output folder with -o, or use --queue.")
    if out and any(given.is_dir() and given.resolve() == out.resolve() for given in inputs):
        raise UsageError(f"{out} is both an input and the output folder. Choose another output folder.")
    try:
        options = find_augmenter(name).read_files(dict(parse(assignments)))
    except InputError as error:  # a bad file is wrong for every input alike
        raise UsageError(str(error)) from error
    strengths = _strengths(name, preset, options)
    if queue and not all(isinstance(item, str | int | float) for value in options.values() for item in _items(value)):
        raise UsageError("A queued job cannot take templates or models for an augmenter. Run it without --queue.")
    own = {"augmenter": name, "seed": seed} | ({"preset": preset} if preset else {})
    settings = slide_options.settings() | {
        "overwrite": local.overwrite,
        "threads": local.threads,
        "device": local.device,
    }

    def job_for(variant: int) -> Job:
        return Job.create("augment", None, own | {"variant": variant, "options": options}, settings)

    status = 0
    if out:
        sources = find_sources(inputs, skip=out)
        sheet = _sheet_path(out, name, sources)
        if draw_contact_sheet(job_for(1), sources, strengths, seed, sheet):
            say(f"Contact sheet: {sheet}")
        else:
            say("No contact sheet: no tissue was found in the inputs.")
            status = int(count == 0)
        for variant in range(1, 1 if queue else count + 1):
            status |= _write(job_for(variant), sources, out, as_json=as_json)
    if queue:
        typed = {key: ",".join(map(str, _items(value))) for key, value in (options | own).items()}
        fields = order_fields(ColorOptions("augment"), slide_options) | {"priority": priority}
        remote = ServiceOptions(url, token, local.home, local.config_file)
        for variant in range(1, count + 1):
            fields["options"] = typed | {"variant": variant}
            status |= queue_slides(inputs, fields, remote, wait=wait, as_json=as_json)
    raise typer.Exit(status)


def _items(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _strengths(name: str, preset: str | None, options: dict[str, Any]) -> dict[str, "Augmenter"]:
    """By caption: every preset, and what was asked for if it is none of them."""
    from stainsvc.methods.registry import make_augmenter

    asked = make_augmenter(name, preset, options, read_files=False)
    varied = {key for values in asked.presets.values() for key in values}
    fixed = {key: value for key, value in options.items() if key not in varied}
    augmenters = {each: make_augmenter(name, each, fixed, read_files=False) for each in asked.presets}
    if asked not in augmenters.values():
        augmenters[name] = asked
    return {f"{label} (chosen)" if each == asked else label: each for label, each in augmenters.items()}


def _sheet_path(out: Path, name: str, sources: list["Source"]) -> Path:
    path = out / f"contact-sheet-{name}.png"
    if any(path.resolve().is_relative_to(source.path.resolve()) for source in sources):
        raise UsageError(f"{path} would change an input. Choose another output folder.")
    return path


def _write(job: "Job", sources: list["Source"], out: Path, *, as_json: bool) -> int:
    """One variant of each source. Returns the exit status."""
    from stainsvc.cli.running import tell_result
    from stainsvc.pipeline.batch import Batch

    batch, failed = Batch.plan(job, sources, out), False
    with progress_bar(sum(task.pixels for task in batch.tasks)) as advance, closing(batch.run(advance)) as running:
        for results in (batch.settled, running):
            for result in results:
                tell_result(result, as_json=as_json)
                failed |= result.output is None
    return int(failed)
