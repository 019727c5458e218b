"""A project's file, read without Java."""

import hashlib
import json
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any, Self

from stainsvc.base.choices import Format
from stainsvc.base.errors import InputError, UsageError
from stainsvc.base.json_files import MISSHAPEN, describe_misshapen, parse_json, read_limited
from stainsvc.qupath.builders import Shown, interpret
from stainsvc.qupath.uris import path_in
from stainsvc.slides.file_types import is_file, is_folder

SUFFIX = ".qpproj"
MAX_FILE_BYTES = 200_000_000
SOURCE = "stainsvc.source"
"""The key in the metadata of our own entries, whose value is the id of the entry that they were made from."""

_REMEDY = "Give a QuPath project's folder, or its .qpproj file."
_READS_ZARR_FROM = (0, 6)


@dataclass(frozen=True, eq=False, kw_only=True)
class Entry:
    id: int
    name: str
    metadata: dict[str, str]
    shown: Shown
    project_created: int
    stored: dict[str, Any] = field(repr=False)

    @property
    def is_ours(self) -> bool:
        return SOURCE in self.metadata

    @cached_property
    def key(self) -> str:
        """Survives moving the project or its images, but not another image getting this id."""
        file, framing = self.shown.file, self.shown.framing
        facts = (self.project_created, self.id, file and file.name, framing.bounds, framing.name_suffix)
        return hashlib.sha256(ascii(facts).encode()).hexdigest()[:24]


@dataclass(frozen=True, eq=False)
class Project:
    path: Path | None
    """None for one that was sent to the service."""
    stored: dict[str, Any] = field(repr=False)
    entries: list[Entry] = field(repr=False)
    content: bytes = field(default=b"", repr=False)

    @classmethod
    def load(cls, given: Path) -> Self:
        """From its folder or its file. Raises InputError."""
        path = find_file(given)
        content = read_limited(path, MAX_FILE_BYTES, _REMEDY)
        stored = parse_json(content, path, f"Open it in QuPath, or restore {path.name}.backup.")
        if not json.detect_encoding(content).startswith("utf-8"):
            raise InputError(path, "is not in UTF-8, so QuPath cannot open it", "Save it as UTF-8.")
        return cls(path.absolute(), stored, _entries_in(stored, path), content)

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        return cls(None, stored, _entries_in(stored, "project"))

    @property
    def file(self) -> Path:
        if self.path is None:
            raise ValueError("a project that was sent has no file")
        return self.path

    @property
    def folder(self) -> Path:
        return self.file.parent

    @cached_property
    def last_id(self) -> int:
        return max([int(self.stored.get("lastID", 0)), *(entry.id for entry in self.entries)])

    @property
    def saved_in(self) -> PurePath | None:
        """Its folder when it was last saved, on that desktop."""
        file = path_in(str(self.stored.get("uri")))
        return file and file.parent

    def output_format(self, asked: Format | None, place: str) -> Format:
        """For results whose paths start with `place`. Raises UsageError for one that its QuPath could not use."""
        version = str(self.stored.get("version", "of an unknown version"))
        reads_zarr = tuple(map(int, re.findall(r"[0-9]{1,9}", version)[:2])) >= _READS_ZARR_FROM
        if asked is Format.PNG:
            raise UsageError("QuPath would get neither a pyramid nor a pixel size from a PNG. Use tiff or zarr.")
        if asked is Format.ZARR and not reads_zarr:
            raise UsageError(f"The project is from QuPath {version}, which cannot open Zarr. Use tiff, or QuPath 0.6.")
        if asked is Format.ZARR and ".zarr" in place:
            raise UsageError(f"QuPath cannot open a Zarr with '.zarr' earlier in its path: {place}. Use tiff.")
        return asked or (Format.ZARR if reads_zarr and ".zarr" not in place else Format.TIFF)


def find_file(given: Path) -> Path:
    if not is_folder(given):
        return given
    if is_file(usual := given / f"project{SUFFIX}"):
        return usual
    files = sorted(file for file in given.glob(f"*{SUFFIX}") if not file.name.startswith("."))
    if len(files) != 1:
        raise InputError(given, f"holds {len(files) or 'no'} {SUFFIX} files", _REMEDY)
    return files[0]


def _entries_in(stored: Any, path: Path | str) -> list[Entry]:
    try:
        created = int(stored["createTimestamp"])
        entries = [
            Entry(
                id=int(image["entryID"]),
                name=str(image.get("imageName", "")),
                metadata={key: value for key, value in (image.get("metadata") or {}).items() if isinstance(value, str)},
                shown=interpret(image.get("serverBuilder")),
                project_created=created,
                stored=image,
            )
            for image in stored.get("images", [])
        ]
        int(stored.get("lastID", 0))
    except MISSHAPEN as error:
        cause = f"is not a project of QuPath 0.3 or later ({describe_misshapen(error)})"
        raise InputError(path, cause, _REMEDY) from error
    return entries
