"""An open slide: the same few calls for every format."""

import os
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stainsvc.base.arrays import Pixels
from stainsvc.base.errors import DamageError, StainsvcError, describe
from stainsvc.slides.formats import open_reader
from stainsvc.slides.geometry import Region
from stainsvc.slides.limits import check_image_size, check_slide_size
from stainsvc.slides.readers.plain import ArrayReader
from stainsvc.slides.readers.reader import Reader
from stainsvc.slides.sources import Source, source_at

SlideLike: TypeAlias = str | os.PathLike[str] | Source | NDArray[Any]


class Slide:
    """Level 0 of a source, cropped to its bounds. Coordinates count from the corner of that crop."""

    def __init__(self, reader: Reader, path: Path, *, crop: bool, mpp: float | None, fill_damage: bool) -> None:
        self.path = path
        self.info = info = reader.info
        self.pixel_size = (mpp, mpp) if mpp else info.pixel_size
        whole = Region(0, 0, *info.levels[0])
        self.crop = info.bounds.overlap(whole) if crop and info.bounds and info.bounds.overlap(whole).area else whole
        """The part of the source's level 0 that this slide shows."""
        self.region = Region(0, 0, self.crop.width, self.crop.height)
        self.damage: set[Region] = set()
        """The source's tiles, in its own coordinates, that could not be read and were left transparent."""
        self._reader = reader
        self._fill_damage = fill_damage
        (check_image_size if info.plain else check_slide_size)(path, (self.crop.width, self.crop.height))
        if info.truncation and not fill_damage:
            raise DamageError(path, f"is truncated: {info.truncation}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._reader.close()

    def read(self, region: Region) -> Pixels:
        """A new RGBA array for a region inside the slide. Thread-safe. Raises DamageError, naming the tile."""
        stored = region.shifted(self.crop.x, self.crop.y)
        try:
            return self._reader.read(stored)
        except (StainsvcError, MemoryError):
            raise
        except Exception:  # noqa: BLE001 - met again below, where it can be pinned to a tile
            return self._read_tile_by_tile(stored)

    def _read_tile_by_tile(self, stored: Region) -> Pixels:
        rgba = np.zeros((stored.height, stored.width, 4), np.uint8)
        for whole_tile in stored.tiles(self.info.tile_size):
            piece, tile = whole_tile.overlap(stored), whole_tile.overlap(self.crop)
            try:
                rgba[piece.within(stored).slices] = self._reader.read(piece)
            except Exception as error:
                cause = f"cannot read the pixels at {tile} ({describe(error)})"
                if isinstance(error, OSError) and error.errno:  # the disk or network failed, not the file
                    raise DamageError(self.path, cause, "Check the storage, then run again.") from error
                if not self._fill_damage:
                    raise DamageError(self.path, cause) from error
                self.damage.add(tile)
        return rgba

    def read_smallest_level(self, max_pixels: int) -> Pixels | None:
        """The crop at the source's lowest resolution; None if that is larger than `max_pixels` or damaged."""
        level = len(self.info.levels) - 1
        width, height = self.info.levels[level]
        scale = width / self.info.levels[0][0]
        x, y, crop_width, crop_height = (length * scale for length in self.crop)
        region = Region(int(x), int(y), round(crop_width), round(crop_height)).overlap(Region(0, 0, width, height))
        if not 0 < region.area <= max_pixels:
            return None
        try:
            return self._reader.read(region, level)
        except Exception:  # noqa: BLE001 - results come from level 0 alone, and `read` reports damage there
            return None


def open_slide(source: SlideLike, *, crop: bool = True, mpp: float | None = None, fill_damage: bool = False) -> Slide:
    """Open a file or an array, for use in a `with` block. `mpp` overrides the file's pixel size."""
    reader: Reader
    if isinstance(source, str | os.PathLike):
        source = source_at(Path(source))
    if isinstance(source, Source):
        path, reader = source.path, open_reader(source)
    else:
        path, reader = Path("array"), ArrayReader(np.asarray(source))
    try:
        return Slide(reader, path, crop=crop, mpp=mpp, fill_damage=fill_damage)
    except BaseException:
        reader.close()
        raise
