"""`stainsvc model`: the catalog's models."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option, Typer

from stainsvc.base.choices import State, Verdict
from stainsvc.base.text import printable
from stainsvc.cli.connecting import CatalogOptions
from stainsvc.cli.grouping import with_option_groups
from stainsvc.cli.model_making import SourceLabMpp, TargetLabMpp, TrainingOptions
from stainsvc.cli.options import AsJson
from stainsvc.cli.recipe_options import parse
from stainsvc.cli.remote import Priority, ServiceOptions, Wait, connect, path_for_server, wait_for
from stainsvc.cli.terminal import say
from stainsvc.cli.versions import Reference, add_catalog_commands

if TYPE_CHECKING:
    from stainsvc.catalog.models import Pair
    from stainsvc.catalog.promotions import Promotion

app = Typer(no_args_is_help=True, help="Lab-to-lab models, and which is current for two labs.", rich_markup_mode=None)

_Name = Annotated[str, Argument(metavar="NAME", help="Letters, digits, '_' and '-'.")]
_SOURCE_LAB = Option(metavar="LAB", help="The lab whose slides it takes.")
_TARGET_LAB = Option(metavar="LAB", help="The lab whose look it gives them.")
_SourceLab = Annotated[str | None, _SOURCE_LAB]
_TargetLab = Annotated[str | None, _TARGET_LAB]


@app.command()
@with_option_groups
def add(
    name: _Name,
    file: Annotated[Path, Argument(metavar="FILE", help="From `stainsvc train`.", readable=False)],
    source_lab: _SourceLab = None,
    target_lab: _TargetLab = None,
    *,
    where: CatalogOptions,
) -> None:
    """Put a model in the catalog, as the next version of NAME. Prints NAME@VERSION."""
    from stainsvc.catalog import models
    from stainsvc.service.context import local_actor
    from stainsvc.service.model_shelf import read_model

    models.versions.check_name(name)
    pair, (model, content) = _pair(source_lab, target_lab), read_model(file)
    with where.open(create=True) as service, service.catalog.writing() as connection:
        stored = models.add(connection, name, model, content, pair, {}, local_actor())
    if stored.gate_problem:
        say(f"warning: {stored.reference} {stored.gate_problem}, so it cannot become current.")
    print(stored.reference)


add_catalog_commands(app, "model")


@app.command()
@with_option_groups
def promote(
    reference: Reference, source_lab: _SourceLab = None, target_lab: _TargetLab = None, *, where: CatalogOptions
) -> None:
    """Make a model current for two labs: by default, those that it was added with. It must have passed its gate."""
    from stainsvc.catalog import promotions
    from stainsvc.service.context import local_actor

    with where.open() as service, service.catalog.writing() as connection:
        change = promotions.promote(connection, reference, _pair(source_lab, target_lab), local_actor())
    _say_current(change)


@app.command()
@with_option_groups
def rollback(
    source_lab: Annotated[str, _SOURCE_LAB], target_lab: Annotated[str, _TARGET_LAB], *, where: CatalogOptions
) -> None:
    """Go back to the model that was current before, or to none. Jobs that are queued keep theirs."""
    from stainsvc.catalog import promotions
    from stainsvc.catalog.models import Pair
    from stainsvc.service.context import local_actor

    with where.open() as service, service.catalog.writing() as connection:
        change = promotions.roll_back(connection, Pair(source_lab, target_lab), local_actor())
    _say_current(change)


@app.command()
@with_option_groups
def history(
    source_lab: _SourceLab = None, target_lab: _TargetLab = None, as_json: AsJson = False, *, where: CatalogOptions
) -> None:
    """Show who promoted and rolled back which models, oldest first."""
    from stainsvc.catalog import promotions
    from stainsvc.service.views.models import Promotion

    with where.open() as service, service.catalog.reading() as connection:
        changes = promotions.history(connection, source_lab, target_lab)
    if not changes:
        say("No such model has been promoted.")
    for change in changes:
        action = "promoted" if change.action == "promoted" else "rolled back to"
        line = f"{change.at:%Y-%m-%d %H:%M}Z  {change.pair}  {change.actor} {action} {change.model or 'no model'}"
        print(Promotion.model_validate(change).model_dump_json(ensure_ascii=True) if as_json else printable(line))


@app.command()
@with_option_groups
def train(
    name: _Name,
    what: TrainingOptions,
    source: Annotated[Path, Option(metavar="DIR", help="The source lab's slides or images.", readable=False)],
    target: Annotated[Path, Option(metavar="DIR", help="The target lab's.", readable=False)],
    source_mpp: SourceLabMpp = None,
    target_lab_mpp: TargetLabMpp = None,
    source_lab: _SourceLab = None,
    target_lab: _TargetLab = None,
    priority: Priority = 0,
    wait: Wait = False,
    as_json: AsJson = False,
    *,
    remote: ServiceOptions,
) -> None:
    """Have a running service train the next version of NAME. `stainsvc train` does it here, to a file.

    With --wait, it prints NAME@VERSION, and exits with 1 unless the model passed its gate.
    """
    fields: dict[str, object] = {"preset": what.preset, "options": parse(what.assignments), "priority": priority}
    fields |= {"source_lab": source_lab, "source_mpp": source_mpp}
    fields |= {"target_lab": target_lab, "target_lab_mpp": target_lab_mpp}
    with connect(remote.config()) as client:
        job = client.train(name, what.method, path_for_server(source), path_for_server(target), **fields)
        say(f"{job.state}: job {job.id}: training {name}")
        if wait:
            job = wait_for(client, job)
            say(f"{job.verdict or job.state}: job {job.id}: {job.error or job.model or name}")
    for reason in job.reasons:
        say(f"  {reason}")
    if as_json or job.model:
        print(job.model_dump_json(ensure_ascii=True) if as_json else job.model)
    raise typer.Exit(1 if wait and (job.state, job.verdict) != (State.DONE, Verdict.PASS) else 0)


def _pair(source_lab: str | None, target_lab: str | None) -> "Pair | None":
    from stainsvc.service.model_shelf import Labs

    return Labs.from_user("model", {"source_lab": source_lab, "target_lab": target_lab}).pair()


def _say_current(change: "Promotion") -> None:
    if change.model:
        say(f"{change.model} is current from {change.pair}.")
    else:
        say(f"No model is current from {change.pair}. Jobs that name those labs are refused until one is.")
