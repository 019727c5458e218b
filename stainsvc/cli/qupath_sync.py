"""`stainsvc qupath sync`."""

import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from stainsvc.base.errors import UnavailableError, UsageError
from stainsvc.base.units import counted
from stainsvc.cli.grouping import with_option_groups
from stainsvc.cli.options import AsJson
from stainsvc.cli.qupath_options import Maps, ObjectOptions, ProjectPath, SelectOptions, open_project
from stainsvc.cli.remote import ServiceOptions, connect
from stainsvc.cli.terminal import say

if TYPE_CHECKING:
    from stainsvc.qupath.copies import Copy
    from stainsvc.qupath.locating import Locator
    from stainsvc.qupath.project import Project
    from stainsvc.service.config import Config

_SCRIPT = "the stainsvc script in QuPath (`stainsvc qupath install-script`)"


@with_option_groups
def sync(
    project: ProjectPath,
    select: SelectOptions,
    objects: ObjectOptions,
    out: Annotated[
        Path | None,
        Option("--output", "-o", metavar="OUT", help="That of `qupath normalize`.  [default: ask the service]"),
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only list what would be added.")] = False,
    maps: Maps = None,
    as_json: AsJson = False,
    *,
    remote: ServiceOptions,
) -> None:
    """Add finished results to a closed project, and restore those that an open QuPath window erased."""
    from stainsvc.qupath import through_paquo
    from stainsvc.qupath.copies import not_yet_in
    from stainsvc.qupath.history import History
    from stainsvc.qupath.notes import noted_results

    if out and not out.is_dir():
        raise UsageError(f"{out} is not a folder. Give the output folder of `stainsvc qupath normalize`.")
    if objects.paquo:
        through_paquo.check_available()
    config = remote.config()
    loaded, locator = open_project(project, maps, config)
    noted = list(noted_results(loaded, [loaded.folder, *([out] if out else [])]))
    history = History.of(loaded)
    served = [] if out else _from_service(config, loaded, locator, is_needed=not (noted or history.entry_ids))
    chosen = {entry.key for entry in select.selection().pick(loaded)}
    copies = not_yet_in(loaded, [copy for copy in (*noted, *served) if copy.source_key in chosen])
    removed = {} if select.names or select.ids else history.seen_in(loaded)
    for copy in (copy for copy in copies if copy.id in removed):
        say(f"left out: {copy.name}, which was removed in QuPath. --id {copy.source} brings it back.")
    copies = for_desktop(loaded, locator, [copy for copy in copies if copy.id not in removed])
    if dry_run:
        for copy in copies:
            say(f"would add: {copy.name}: {copy.output}")
    else:
        add_and_tell(loaded, copies, objects)
    if not (out or noted or served):
        say("For the results of `stainsvc qupath normalize`, give their folder with -o.")
    for copy in copies if as_json else []:
        print(copy.model_dump_json())


def sync_command(project: Path, maps: list[str] | None, **options: object) -> str:
    """To paste into a shell. It needs the same maps and settings, or its entries get paths that no desktop has."""
    words = ["stainsvc", "qupath", "sync", str(project)]
    for name, value in [*options.items(), *(("map", each) for each in maps or [])]:
        words += [f"--{name}", str(value)] if value else []
    return subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)


def for_desktop(project: "Project", locator: "Locator", copies: Sequence["Copy"]) -> list["Copy"]:
    """With the URIs that the path maps give."""
    from stainsvc.qupath.uris import uri_of

    entries = {entry.key: entry for entry in project.entries}
    placed = [copy.at(locator.desktop_uri(Path(copy.output), entries[copy.source_key])) for copy in copies]
    for copy in placed:
        if locator.is_mapped(entries[copy.source_key]) and copy.builder["uri"] == uri_of(Path(copy.output)):
            say(f"warning: no path map covers {copy.output}, so QuPath on the desktop will ask where it is.")
    return placed


def add_and_tell(project: "Project", copies: Sequence["Copy"], objects: ObjectOptions) -> None:
    from stainsvc.qupath import through_paquo
    from stainsvc.qupath.adding import add_copies

    added = add_copies(project, copies, copy_objects=objects.copy_objects)
    for entry_id, copy in added.entries.items():
        say(f"added: {copy.name} (id {entry_id})")
    say(f"The project as it was is in {added.backup}." if added.backup else "There is nothing new to add.")
    if objects.paquo:
        say(f"QuPath wrote the objects and stain vectors of {counted(through_paquo.complete(project), 'image')}.")
    elif added.with_objects:
        say(f"The objects came with the source's stain vectors, which are wrong now: {_SCRIPT} replaces those.")
    elif added.entries:
        say(f"Annotations, image types and stain vectors are not there yet: {_SCRIPT} brings them on its next run.")
    if added.entries:
        say("If QuPath has the project open, it will erase these. `stainsvc qupath sync` restores them.")


def _from_service(config: "Config", project: "Project", locator: "Locator", *, is_needed: bool) -> list["Copy"]:
    """Nothing if no service is set up. One that is away is only warned of, if there is something else to do."""
    from stainsvc.service.client import projects
    from stainsvc.service.home import ADDRESS_FILE

    if not (config.url or (config.home / ADDRESS_FILE).exists()):
        return []
    images = [locator.image(entry) for entry in project.entries if not (entry.is_ours or entry.shown.problem)]
    try:
        with connect(config) as client:
            outcomes = list(projects.outcomes(client, project, images))
    except UnavailableError as error:
        if is_needed:
            raise
        say(f"warning: {error}")
        return []
    if unfinished := sum(not (outcome.state and outcome.state.has_ended) for outcome in outcomes):
        say(f"Still to finish: {counted(unfinished, 'job')}.")
    for last in {outcome.entry: outcome for outcome in outcomes}.values():
        if last.state and last.state.has_ended and not last.result:
            cause = last.error or " ".join(last.reasons) or "Its output is not there."
            say(f"{last.state}: {last.name} (id {last.entry}), job {last.job}: {cause}")
    return [outcome.result for outcome in outcomes if outcome.result]
