"""What every output format provides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple

from stainsvc.base.arrays import Pixels
from stainsvc.outputs.pyramid import Chunk, Pyramid
from stainsvc.slides.pixel_size import PixelSize


@dataclass(frozen=True, kw_only=True)
class OutputInfo:
    """Everything that an output says about itself."""

    pyramid: Pyramid
    pixel_size: PixelSize | None
    magnification: float | None
    profile: bytes | None
    provenance: str
    """JSON."""
    quality: int | None
    """Of JPEG, in formats that offer it; None is lossless."""


class EncodedTile(NamedTuple):
    level: int
    position: int
    """Among that level's tiles, row by row."""
    data: bytes


class Writer(ABC):
    """Builds one output at a path that does not exist yet."""

    suffix: ClassVar[str]

    def __init__(self, path: Path, info: OutputInfo) -> None:
        self._path = path
        self._info = info

    @abstractmethod
    def write(self, chunk: Chunk, rgba: Pixels) -> list[EncodedTile]:
        """Take one chunk, from any thread. Returns whatever must still go through `append`."""

    def append(self, tiles: list[EncodedTile]) -> None:  # noqa: B027 - only for formats that are one file
        """Called from one thread, in an order that is the same at any thread count."""

    def flush(self) -> None:  # noqa: B027 - only for formats whose `write` stores chunks itself
        """In place of `finish`, for a writer that was given only part of the chunks: leave them for `adopt`."""

    def adopt(self, other: Path) -> None:  # noqa: B027
        """Take in the chunks that a writer for the same output flushed at another path, which stays as it is."""

    @abstractmethod
    def finish(self, apex: Pixels) -> None:
        """Complete the output and flush it to disk. `apex` is the last chunk of the pyramid's top level."""

    def close(self) -> None:  # noqa: B027 - only for formats that hold something open
        """Release files and threads, finished or not."""

    @staticmethod
    @abstractmethod
    def read_provenance(path: Path) -> str:
        """What an earlier output recorded. May raise anything for a file that is not one of ours."""
