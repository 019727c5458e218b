"""`stainsvc purge`."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from stainsvc.base.errors import UsageError
from stainsvc.base.units import counted
from stainsvc.cli.connecting import CatalogOptions
from stainsvc.cli.grouping import with_option_groups
from stainsvc.cli.options import Roots
from stainsvc.cli.terminal import say


@with_option_groups
def purge(
    slide: Annotated[str, Argument(metavar="SLIDE", help="Its path, even if the file is gone, or its catalog id.")],
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False,
    roots: Roots = None,
    *,
    where: CatalogOptions,
) -> None:
    """Remove a slide's outputs and reports, and its name from the catalog. Never the slide itself."""
    from stainsvc.service.context import local_actor
    from stainsvc.service.purging import removing

    with where.open(roots=roots) as service:
        is_id = slide.isascii() and slide.isdigit() and len(slide) < 20 and not Path(slide).exists()
        found = int(slide) if is_id else removing.find_slide(service, Path(slide))
        held, remains = removing.preview(service, found)
        if held.slide is None:
            removing.purge(service, found, local_actor())  # whose last step may have been cut short
            say(f"Slide {found} is purged already.")
            return
        place = service.storage.path_of(held.slide)
        if not (held.jobs or place.exists()):  # any path in a folder that was trained on is taken
            say(f"warning: {place}: there is no such file, and no job had it. Check the spelling.")
        say(f"{place} stays. A purge will:")
        for job in held.jobs:
            if not job.state.has_ended:
                say(f"  stop job {job.id}")
        for path in remains.ours:
            say(f"  remove {path}")
        say(f"  forget its name, and the names and references of its {counted(len(held.jobs), 'job')}")
        if not yes:
            _confirm()
        purged = removing.purge(service, found, local_actor())
    for path, reason in purged.kept.items():
        say(f"warning: {path}: is kept, since {reason}. If it must go too, delete it yourself.")
    for reference in purged.models:
        say(f"warning: Model {reference} was trained on it, and stays. `stainsvc model retire` bars it from new jobs.")
    say(f"It is purged; {counted(len(purged.removed), 'item')} removed.")


def _confirm() -> None:
    if not (sys.stdin and sys.stdin.isatty()):
        raise UsageError("Nothing was purged, as there is no terminal to ask at. Add --yes.")
    typer.confirm("This cannot be undone. Go on?", abort=True, err=True)
