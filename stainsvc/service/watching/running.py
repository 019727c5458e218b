"""Running a watcher for each folder and project in the settings."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from stainsvc.base.chores import repeating
from stainsvc.base.errors import UsageError
from stainsvc.catalog import watches
from stainsvc.catalog.database import storable
from stainsvc.service.config import WatchedFolder, WatchedProject
from stainsvc.service.context import Service
from stainsvc.service.watching.examiner import Examiner
from stainsvc.service.watching.projects import ProjectWatcher
from stainsvc.service.watching.watcher import Watcher


@contextmanager
def watching(service: Service) -> Iterator[None]:
    """Scan each folder and project on a thread until the block ends. Raises UsageError for a wrong order or rule."""
    named = _by_name([*service.config.watch, *service.config.projects])
    folders = {name: watched for name, watched in named.items() if isinstance(watched, WatchedFolder)}
    projects = {
        name: ProjectWatcher(service, watched, name)
        for name, watched in named.items()
        if isinstance(watched, WatchedProject)
    }
    examiners = {name: Examiner() for name in folders}
    watchers = {name: Watcher(service, folder, name, examiners[name].examine) for name, folder in folders.items()}
    with service.catalog.writing() as connection:
        watches.keep_only(connection, list(named))
    with ExitStack() as running:
        for name, watcher in watchers.items():
            watcher.create_folder()
            running.enter_context(repeating(f"watch-{name}", service.config.scan_seconds, watcher.scan_if_rested))
            running.callback(examiners[name].close)  # before its thread is waited for
        for name, project in projects.items():
            running.enter_context(repeating(f"watch-{name}", service.config.scan_seconds, project.scan_if_rested))
        yield


def _by_name(folders: Sequence[WatchedFolder | WatchedProject]) -> dict[str, WatchedFolder | WatchedProject]:
    """One without a name has that of its folder, or if another has that too, its whole path."""
    short = [
        each.name or (each.path.parent if isinstance(each, WatchedProject) else each.path).name for each in folders
    ]
    named: dict[str, WatchedFolder | WatchedProject] = {}
    for folder, name in zip(folders, short, strict=True):
        name = storable(name if folder.name or (name and short.count(name) == 1) else str(folder.path))
        if any(os.path.realpath(other.path) == os.path.realpath(folder.path) for other in named.values()):
            raise UsageError(f"{folder.path} is watched twice. Watch it once, with rules.")
        if name in named:
            raise UsageError(f"Two watched folders are named '{name}'. Rename one.")
        named[name] = folder
    return named
