"""A slide as one scan saw it. Paths are text, since making 100,000 Path objects takes longer than listing them."""

import os
from pathlib import Path
from typing import NamedTuple, TypeAlias

import xxhash

from stainsvc.catalog.location import Location
from stainsvc.slides.sources import stamp_of

FileState: TypeAlias = tuple[int, int, int]
"""Size, modification time and status change time (ctime), which no writer can set back."""

MISSING: FileState = (-1, -1, -1)


def state_of(path: str | Path) -> FileState:
    try:
        state = os.stat(path)  # noqa: PTH116 - on Windows, what a listing says of an open file is stale
    except (OSError, ValueError):
        return MISSING
    return state.st_size, state.st_mtime_ns, state.st_ctime_ns


class Found(NamedTuple):
    path: str
    relative: str
    """To the watched folder, with forward slashes."""
    location: Location
    files: tuple[str, ...]
    states: tuple[FileState, ...]
    series: str | None = None
    """The name of its outputs, if it is a DICOM series."""

    @property
    def stamp(self) -> str:
        return stamp_of([state[:2] for state in self.states])

    @property
    def ctimes(self) -> str:
        return xxhash.xxh3_64_hexdigest(repr([state[2] for state in self.states]).encode())

    def is_unchanged(self) -> bool:
        return tuple(map(state_of, self.files)) == self.states
