"""Notes of results that were made without a service, so that they can be added later, or again."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import ValidationError

from stainsvc.base.errors import InputError
from stainsvc.base.files import write_atomically
from stainsvc.base.json_files import read_limited
from stainsvc.qupath.copies import Copy

FOLDER = ".stainsvc_qupath"
"""In an output folder, and in a project that results were added to."""

_MAX_BYTES = 1_000_000
_REMEDY = "Delete it, and run `stainsvc qupath normalize` again."


class Note(Copy):
    entry_id: int | None = None
    """That it was last given in the project."""


def leave_note(folder: Path, copy: Copy, entry_id: int | None = None) -> None:
    """It replaces that of an earlier result in the same place."""
    name = hashlib.sha256(os.fsencode(f"{copy.source_key} {copy.output}")).hexdigest()[:24]
    note = Note.model_validate(dict(copy) | {"entry_id": entry_id})
    write_atomically(folder / FOLDER / f"{name}.json", note.model_dump_json(indent=1).encode())


def noted_results(folders: Sequence[Path]) -> list[Copy]:
    """Those that are still there, by the newest note of each. Raises InputError."""
    newest = {(note.source_key, note.output): note for note in read_notes(folders)}
    return [Copy(**dict(note)) for note in newest.values() if os.path.lexists(note.output)]


def read_notes(folders: Sequence[Path]) -> Iterator[Note]:
    """Those of some folders and of the folders right under them, oldest first. Raises InputError."""
    files = [file for folder in folders for under in ("", "*/") for file in folder.glob(f"{under}{FOLDER}/*.json")]
    for file in sorted(files, key=lambda file: file.stat().st_mtime_ns):
        try:
            yield Note.model_validate_json(read_limited(file, _MAX_BYTES, _REMEDY))
        except ValidationError as error:
            raise InputError(file, "is damaged, or from a newer stainsvc", _REMEDY) from error
