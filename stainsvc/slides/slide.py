"""An open slide: the same few calls for every format."""

import os
from pathlib import Path, PurePosixPath
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from stainsvc.base.arrays import Pixels
from stainsvc.base.errors import DamageError, InputError, StainsvcError, describe
from stainsvc.slides.formats import open_reader
from stainsvc.slides.framing import Framing, Step, Window
from stainsvc.slides.geometry import Region
from stainsvc.slides.limits import check_image_size, check_is_no_sliver, check_slide_size
from stainsvc.slides.readers.plain import ArrayReader
from stainsvc.slides.readers.reader import Reader
from stainsvc.slides.readers.series import SeriesReader
from stainsvc.slides.sources import Source, source_at

SlideLike: TypeAlias = str | os.PathLike[str] | Source | NDArray[Any]

_TURNS: tuple[tuple[Step, ...], ...] = ((), (90,), (180,), (270,))
_ADD_AGAIN = "If the file was replaced, add it to the QuPath project again; otherwise export the image from QuPath."


class Slide:
    """Level 0 of a source, cropped to its bounds and then framed. Coordinates count from the corner of what shows."""

    def __init__(
        self, reader: Reader, source: Source, framing: Framing, *, crop: bool, mpp: float | None, fill_damage: bool
    ) -> None:
        self.path = path = source.path
        self.name = source.name
        self.info = info = reader.info
        whole = Region(0, 0, *info.levels[0])
        scanned = info.bounds.overlap(whole) if crop and info.bounds and info.bounds.overlap(whole).area else whole
        self.window = window = _window_of(path, framing, scanned if framing.bounds else whole)
        self.crop = window.crop
        """The part of the source's level 0 that this slide shows."""
        self.region = window.shown
        self.first_tile = window.from_source(Region(0, 0, *info.tile_size))
        """Of the source. Reads along the grid that repeats it are cheapest."""
        own = (mpp, mpp) if mpp else info.pixel_size
        own = (own[1], own[0]) if own and window.turns % 2 else own
        self.pixel_size = framing.pixel_size or own
        is_cropped = window.crop != scanned
        effect = Framing(
            series=framing.series if isinstance(reader, SeriesReader) and not reader.is_largest else None,
            bounds=not is_cropped,
            steps=((window.crop,) if is_cropped else ()) + _TURNS[window.turns],
            pixel_size=None if self.pixel_size == own else self.pixel_size,
        )
        self.framing = None if effect == Framing() else effect
        """What the framing changed, in one form for all that show the same. None if nothing."""
        self.damage: set[Region] = set()
        """The source's tiles, in its own coordinates, that could not be read and were left transparent."""
        self._reader = reader
        self._fill_damage = fill_damage
        (check_image_size if info.plain else check_slide_size)(path, (self.crop.width, self.crop.height))
        if not info.plain:
            check_is_no_sliver(path, (self.crop.width, self.crop.height))
        if info.truncation and not fill_damage:
            raise DamageError(path, f"is truncated: {info.truncation}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._reader.close()

    def read(self, region: Region) -> Pixels:
        """A new RGBA array for a region inside the slide. Thread-safe. Raises DamageError, naming the tile."""
        return self.window.turn(self.read_stored(self.window.to_source(region)))

    def read_stored(self, stored: Region, level: int = 0) -> Pixels:
        """As `read`, but in a level's own pixels, and not framed. Above level 0, damage is left transparent."""
        try:
            return self._reader.read(stored, level)
        except (StainsvcError, MemoryError):
            raise
        except Exception:  # noqa: BLE001 - met again below, where it can be pinned to a tile
            return np.zeros((stored.height, stored.width, 4), np.uint8) if level else self._read_tile_by_tile(stored)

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
            return self.window.turn(self._reader.read(region, level))
        except Exception:  # noqa: BLE001 - results come from level 0 alone, and `read` reports damage there
            return None


def _window_of(path: Path, framing: Framing, start: Region) -> Window:
    if framing.size and framing.size != start[2:]:
        cause = "is read as {} x {} pixels, but QuPath has {} x {}".format(*start[2:], *framing.size)
        raise InputError(path, f"{cause}, so annotations would not line up", _ADD_AGAIN)
    window = Window(start)
    for step in framing.steps:
        if isinstance(step, Region) and not (step.area and step.overlap(window.shown) == step):
            raise InputError(path, f"the crop at {step} does not lie inside the image", _ADD_AGAIN)
        window = window.then(step)
    return window


def open_slide(
    source: SlideLike,
    *,
    crop: bool = True,
    mpp: float | None = None,
    fill_damage: bool = False,
    framing: Framing | None = None,
) -> Slide:
    """Open a file or an array, for use in a `with` block.

    `mpp` overrides the file's pixel size, and a framing's overrides both. A source's own framing comes first.
    """
    reader: Reader
    if isinstance(source, str | os.PathLike):
        source = source_at(Path(source))
    if isinstance(source, Source):
        framing = source.framing or framing
        reader = open_reader(source, framing.series if framing else None)
    else:
        source, reader = Source(Path("array"), PurePosixPath("array"), ()), ArrayReader(np.asarray(source))
    try:
        return Slide(reader, source, framing or Framing(), crop=crop, mpp=mpp, fill_damage=fill_damage)
    except BaseException:
        reader.close()
        raise
