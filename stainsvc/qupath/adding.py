"""Adding results to a project that QuPath does not have open.

QuPath takes no lock. A window that is open after all erases these entries when it next saves, and then goes on
numbering its own from where it was. Ours lie so far ahead that it does not reach their data folders.
"""

import os
import secrets
import shutil
import stat
import sys
import uuid
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from filelock import FileLock

from stainsvc.base.errors import OutputError
from stainsvc.base.files import cannot_write, flush_folder, rename, write_flushed
from stainsvc.qupath import notes
from stainsvc.qupath.copies import PENDING, Copy, not_yet_in
from stainsvc.qupath.history import History
from stainsvc.qupath.project import Entry, Project
from stainsvc.qupath.splicing import with_entries

ID_GAP = 100_000
_DATA = "data.qpdata"
_LOCK_SECONDS = 60


@dataclass(frozen=True)
class Added:
    entries: dict[int, Copy] = field(default_factory=dict)
    """By their new ids."""
    with_objects: int = 0
    backup: Path | None = None


def add_copies(project: Project, copies: Iterable[Copy], *, copy_objects: bool = False) -> Added:
    """All that are not there yet, or none. Raises OutputError, also if the file has changed since it was loaded."""
    if not (new := not_yet_in(project, copies)):
        return Added()
    folder, file = project.folder, project.file.resolve()
    try:
        file.open("r+b").close()  # a rename would replace even a file that was made read-only
        (folder / notes.FOLDER).mkdir(exist_ok=True)
        with FileLock(folder / notes.FOLDER / "lock", timeout=_LOCK_SECONDS, mode=0o666), ExitStack() as undo:
            _check_unchanged(project, file)
            history = History.of(project)
            numbered = _numbered(project, new, history.entry_ids)
            sources = {entry.key: entry for entry in project.entries}
            images = []
            for entry_id, copy in numbered.items():
                data = folder / "data" / str(entry_id)
                if copy_objects and not data.exists():
                    undo.callback(shutil.rmtree, data, ignore_errors=True)
                    _copy_objects(data.with_name(str(copy.source)), data)
                images.append(_stored_entry(entry_id, copy, sources[copy.source_key], (data / _DATA).exists()))
                notes.leave_note(folder, copy)
            # Those that stay erased are forgotten, or they would count as seen once `lastID` has passed them.
            History(entry_ids=history.seen_in(project) | {c.id: number for number, c in numbered.items()}).save(project)
            backup = _replace(project, file, with_entries(project.content, images), undo)
            undo.pop_all()
    except OSError as error:
        raise cannot_write(project.file, error) from error
    return Added(numbered, sum(image["metadata"][PENDING] == "stains" for image in images), backup)


def _numbered(project: Project, copies: list[Copy], earlier: dict[str, int]) -> dict[int, Copy]:
    """One that was erased gets its id back, and with it any data, unless QuPath has come near that id since."""
    orphans = [int(data.name) for data in project.folder.glob("data/*") if data.name.isdecimal()]
    fresh = max(project.last_id, *orphans, *earlier.values(), 0) + ID_GAP
    numbered = {}
    for number, copy in enumerate(copies):
        entry_id = earlier.get(copy.id, 0)
        numbered[entry_id if entry_id > project.last_id + ID_GAP // 2 else fresh + number] = copy
    return numbered


def _copy_objects(source: Path, target: Path) -> None:
    for name in (_DATA, "summary.json"):
        if (source / name).is_file():
            target.mkdir(exist_ok=True)
            write_flushed(target / name, (source / name).read_bytes())


def _stored_entry(entry_id: int, copy: Copy, source: Entry, has_objects: bool) -> dict[str, Any]:
    return {
        "serverBuilder": copy.builder,
        "entryID": entry_id,
        "randomizedName": str(uuid.uuid4()),
        "imageName": copy.name,
        "metadata": source.metadata | copy.metadata | {PENDING: "stains" if has_objects else "objects"},
        **{key: source.stored[key] for key in ("description", "tags") if key in source.stored},
    }


def _replace(project: Project, file: Path, content: bytes, undo: ExitStack) -> Path:
    """Returns the backup. QuPath's own .backup and .tmp are left alone."""
    backup = file.with_name(f"{file.name}.stainsvc-{datetime.now(UTC):%Y%m%dT%H%M%S%fZ}.backup")
    draft = file.with_name(f".{secrets.token_hex(8)}.partial")
    for path, data in ((backup, project.content), (draft, content)):
        undo.callback(path.unlink, missing_ok=True)
        write_flushed(path, data)
        _give_same_access(file, path)
    _check_unchanged(project, file)
    rename(draft, file)
    flush_folder(file.parent)
    return backup


def _give_same_access(original: Path, path: Path) -> None:
    """Or those who share the project could be locked out of it. Some shares allow neither change."""
    state = original.stat()
    with suppress(OSError):
        path.chmod(stat.S_IMODE(state.st_mode))
        if sys.platform != "win32":
            os.chown(path, state.st_uid if os.geteuid() == 0 else -1, state.st_gid)


def _check_unchanged(project: Project, file: Path) -> None:
    if file.read_bytes() != project.content:
        remedy = "Run the script in QuPath, or close the project and run `stainsvc qupath sync`."
        raise OutputError(file, "changed meanwhile, so QuPath may have it open, and nothing was added", remedy)
