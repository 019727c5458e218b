"""`stainsvc jobs`."""

import sys
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Context, Option

from stainsvc.base.choices import Review, State, Verdict
from stainsvc.base.errors import UsageError
from stainsvc.base.text import printable
from stainsvc.cli.grouping import with_option_groups
from stainsvc.cli.options import AsJson
from stainsvc.cli.recipe_options import ColorOptions, parse
from stainsvc.cli.remote import ServiceOptions, TargetLab, connect, path_for_server
from stainsvc.cli.terminal import say

if TYPE_CHECKING:
    from stainsvc.service.client import Client
    from stainsvc.service.views.jobs import Job

app = typer.Typer()

_Id = Annotated[int, Argument(metavar="ID", help="The job's.")]
_Lab = Annotated[str | None, Option("--lab", metavar="LAB", help="Only this lab's.")]
_Note = Annotated[str | None, Option(metavar="TEXT", help="Why. It is kept with the job.")]
_Overrule = Annotated[bool, Option("--overrule", help="Go ahead although someone has decided already.")]
_Since = Annotated[str | None, Option(metavar="DATE", help="At or after this ISO 8601 date or time, in UTC.")]
_Until = Annotated[str | None, Option(metavar="DATE", help="Before this.")]


@app.callback(invoke_without_command=True)
@with_option_groups
def jobs(
    context: Context,
    state: Annotated[State | None, Option(help="Only those in this state.")] = None,
    verdict: Annotated[Verdict | None, Option(help="Only those with this verdict.")] = None,
    review: Annotated[Review | None, Option(help="Only those with this review; pending ones await it.")] = None,
    lab: _Lab = None,
    reference: Annotated[str | None, Option(metavar="TEXT", help="Only those with this reference.")] = None,
    text: Annotated[str | None, Option("--text", metavar="TEXT", help="Any part of the name or reference.")] = None,
    slide: Annotated[Path | None, Option(metavar="PATH", help="Only this slide's.", readable=False)] = None,
    since: _Since = None,
    until: _Until = None,
    limit: Annotated[int, Option(metavar="N", min=1, max=10**9, help="At most so many.")] = 50,
    as_json: AsJson = False,
    *,
    remote: ServiceOptions,
) -> None:
    """List a running service's jobs, newest first, or act on one."""
    if context.invoked_subcommand:
        if as_json or any((state, verdict, review, lab, reference, text, slide, since, until)):
            raise UsageError(f"Options for `jobs {context.invoked_subcommand}` go after it.")
        return
    wanted: dict[str, Any] = {"state": state, "verdict": verdict, "review": review, "lab": lab, "reference": reference}
    wanted |= {"text": text, "slide": slide and path_for_server(slide), "since": since, "until": until}
    found = _client(context, remote).jobs(**wanted, page_size=limit + 1)
    shown = 0
    for job in islice(found, limit):
        _print(job, as_json=as_json)
        shown += 1
    if next(found, None):
        say(f"These are the newest {limit:,}. --limit shows more.")
    elif not shown:
        say("No jobs match." if any(wanted.values()) else "There are no jobs.")


@app.command()
@with_option_groups
def show(context: Context, job_id: _Id, as_json: AsJson = False, *, remote: ServiceOptions) -> None:
    """Show a job, and what happened to it."""
    client = _client(context, remote)
    job = client.job(job_id)
    if as_json:
        return _print(job, as_json=True)
    for name, value in job.model_dump(mode="json", exclude_none=True, exclude={"reasons"}).items():
        print(printable(f"{name:<13}{_pairs(value) if isinstance(value, dict) else value}"))
    for reason in job.reasons:
        print(printable(f"{'reason':<13}{reason}"))
    print()
    for event in client.events(job_id):
        print(
            printable(
                f"{event.at:%Y-%m-%d %H:%M:%S}Z  {event.action} by {event.actor}  {_pairs(event.detail)}"
            ).rstrip()
        )
    return None


def _add_action(name: str, summary: str) -> None:
    @app.command(name, help=summary)
    @with_option_groups
    def act(context: Context, job_id: _Id, as_json: AsJson = False, *, remote: ServiceOptions) -> None:
        _print(getattr(_client(context, remote), name)(job_id), as_json=as_json)


def _add_decision(name: str, summary: str) -> None:
    @app.command(name, help=summary)
    @with_option_groups
    def decide(
        context: Context,
        job_id: _Id,
        note: _Note = None,
        overrule: _Overrule = False,
        as_json: AsJson = False,
        *,
        remote: ServiceOptions,
    ) -> None:
        _print(getattr(_client(context, remote), name)(job_id, note, overrule=overrule), as_json=as_json)


_add_action("cancel", "Stop a job that is queued or running.")
_add_action("retry", "Run a failed, cancelled or held job again.")
_add_action("release", "Publish a held job whatever its verdict.")
_add_decision("accept", "Accept a job that waits for a review. A held one is released.")
_add_decision("reject", "Reject a job that waits for a review. A published result is renamed.")


@app.command()
@with_option_groups
def rerun(
    context: Context,
    job_id: _Id,
    colors: ColorOptions,
    target_lab: TargetLab = None,
    note: _Note = None,
    overrule: _Overrule = False,
    as_json: AsJson = False,
    *,
    remote: ServiceOptions,
) -> None:
    """Reject a job that waits for a review, and queue its slide with another method, template or model."""
    recipe = {"method": colors.method, "template": colors.template, "model": colors.model, "target_lab": target_lab}
    new = _client(context, remote).rerun(
        job_id, **recipe, options=parse(colors.assignments), note=note, overrule=overrule
    )
    _print(new, as_json=as_json)


@app.command(context_settings={"ignore_unknown_options": True})  # so that N may be negative
@with_option_groups
def priority(
    context: Context,
    job_id: _Id,
    value: Annotated[int, Argument(metavar="N", help="From -1000 to 1000.")],
    as_json: AsJson = False,
    *,
    remote: ServiceOptions,
) -> None:
    """Set a job's priority, from -1000 to 1000. Higher goes first."""
    _print(_client(context, remote).set_priority(job_id, value), as_json=as_json)


@app.command()
@with_option_groups
def measures(
    context: Context, lab: _Lab = None, since: _Since = None, until: _Until = None, *, remote: ServiceOptions
) -> None:
    """Print the jobs' QC measures as CSV."""
    _client(context, remote).export_measures(sys.stdout.buffer, lab=lab, since=since, until=until)


def _client(context: Context, remote: ServiceOptions) -> "Client":
    """From the options that find the service, whether they came before the subcommand or after it."""

    outer = context.parent.params if context.parent else {}
    given: dict[str, Any] = {name: value or outer.get(name) for name, value in asdict(remote).items()}
    return context.with_resource(connect(ServiceOptions(**given).config()))


def _print(job: "Job", *, as_json: bool) -> None:
    if as_json:
        print(job.model_dump_json(ensure_ascii=True))
        return
    status = f"{job.progress:.0%}" if job.state is State.RUNNING else job.verdict or ""
    subject = f"training {job.model or job.order['name']}" if job.kind == "training" else job.slide or "(purged)"
    subject += f"  [{job.reference}]" if job.reference else ""
    subject += f"  ({job.review} by {job.reviewed_by})" if job.reviewed_by else ""
    print(printable(f"{job.id:>7}  {job.created_at:%Y-%m-%d %H:%M}Z  {job.state:<10} {status:<6}  {subject}"))


def _pairs(values: dict[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in values.items() if value not in (None, [], {}))
