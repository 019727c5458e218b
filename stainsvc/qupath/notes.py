"""Notes of results, so that they can be added later, or again, without a service."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from stainsvc.base.errors import InputError
from stainsvc.base.files import write_atomically
from stainsvc.base.json_files import read_limited
from stainsvc.qupath.copies import RESULT, Copy
from stainsvc.qupath.project import MAX_FILE_BYTES, Project
from stainsvc.qupath.uris import uri_of

FOLDER = ".stainsvc_qupath"
"""In an output folder, and in a project that results were added to."""

_SUFFIX = ".result.json"
_REMEDY = "Delete it, and run `stainsvc qupath normalize` again."
_Record = TypeVar("_Record", bound=BaseModel)


def leave_note(folder: Path, copy: Copy) -> None:
    """It replaces that of an earlier result in the same place."""
    name = hashlib.sha256(f"{copy.source_key} {copy.output}".encode()).hexdigest()[:24]
    write_atomically(folder / FOLDER / f"{name}{_SUFFIX}", copy.model_dump_json(indent=1).encode())


def noted_results(project: Project, folders: Sequence[Path]) -> Iterator[Copy]:
    """Those that it lacks, noted in these folders or right under them, whose outputs are intact. Raises InputError."""
    present = {entry.metadata.get(RESULT) for entry in project.entries}
    notes = f"{FOLDER}/[!.]*{_SUFFIX}"  # on a share, macOS puts a hidden file beside each
    files = (file for folder in folders for file in (*folder.glob(notes), *folder.glob(f"*/{notes}")))
    for file, copy in sorted(((file, read_record(Copy, file)) for file in files), key=lambda pair: pair[1].source):
        if copy.id in present:
            continue
        moved = Path(os.path.abspath(file.parents[1] / Path(copy.output).name))  # noqa: PTH100 - links keep their names
        if copy.describes(Path(copy.output)):
            yield copy
        elif copy.describes(moved):
            yield copy.model_copy(update={"output": str(moved)}).at(uri_of(moved))


def read_record(kind: type[_Record], file: Path) -> _Record:
    try:
        return kind.model_validate_json(read_limited(file, MAX_FILE_BYTES, _REMEDY))
    except ValidationError as error:
        raise InputError(file, "is damaged, or from a newer stainsvc", _REMEDY) from error
