"""What every reader provides."""

from abc import ABC, abstractmethod
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stainsvc.base.arrays import Pixels, with_alpha
from stainsvc.base.errors import InputError
from stainsvc.color.profiles import is_rgb_profile
from stainsvc.slides.geometry import Region, Size
from stainsvc.slides.pixel_size import PixelSize
from stainsvc.slides.readers.tiles import TileGrid

ALL_PARTS = "Copy the slide again with all its files."
AS_RGB = "Export it as an 8-bit RGB tiled TIFF or OME-TIFF."
COPY_AGAIN = "If it was still being copied, wait and run again; otherwise copy or export it again."

_MOST_MAGNIFICATION = 1000


class ColorModelError(InputError):
    """A reader does not know how this file stores its colours. Another may."""


@dataclass(frozen=True, kw_only=True)
class SlideInfo:
    """All that is taken from a source's metadata. Nothing else can reach an output."""

    format: str
    levels: tuple[Size, ...]
    """Largest first."""
    tile_size: Size = (256, 256)
    """Of level 0. Reads along this grid are cheapest."""
    pixel_size: PixelSize | None = None
    magnification: float | None = None
    profile: bytes | None = field(default=None, repr=False)
    """An ICC profile. It describes the stored values and is not applied to them."""
    bounds: Region | None = None
    """The scanned part of level 0, where the format states one."""
    focal_planes: int = 1
    """How many the file has. One is read."""
    reduced: bool = False
    """Level 0 says that it was scaled down from a finer one, which is not there."""
    plain: bool = False
    """A picture or patch rather than a whole slide."""
    truncation: str | None = None
    """Where the file is cut short, if it is."""

    def __post_init__(self) -> None:
        """Drops what is of no use, but says nothing against the pixels."""
        if not 0 < (self.magnification or 0) <= _MOST_MAGNIFICATION:
            object.__setattr__(self, "magnification", None)
        if self.profile is not None and not is_rgb_profile(self.profile):
            object.__setattr__(self, "profile", None)


class Reader(ABC):
    """Reads one format. Any error from `read` counts as damage in that region."""

    info: SlideInfo

    @abstractmethod
    def read(self, region: Region, level: int = 0) -> Pixels:
        """A new contiguous RGBA array for a region inside `level`, in that level's pixels. Thread-safe."""

    def close(self) -> None:  # noqa: B027 - most readers hold nothing open
        """Release files. Not safe while another thread reads."""


class TiledReader(Reader):
    """A subclass sets a grid for each level, and what it holds open for them."""

    _grids: list[TileGrid]
    _opened: ExitStack | None = None

    def read(self, region: Region, level: int = 0) -> Pixels:
        return self._grids[level].read(region)

    def close(self) -> None:
        for grid in self._grids:
            grid.close()
        if self._opened:
            self._opened.close()


def is_picture(dtype: np.dtype[Any] | None, channels: int) -> bool:
    """Whether `to_rgba` takes such pixels."""
    return dtype is not None and dtype.kind == "u" and dtype.itemsize <= 2 and 1 <= channels <= 4


def to_rgba(pixels: NDArray[Any]) -> Pixels:
    """(H, W, channels) grey or RGB, with or without alpha, of 8 or 16 bits, as a new 8-bit RGBA array."""
    if pixels.dtype.itemsize == 2:
        pixels = ((pixels.astype(np.uint32) + 128) // 257).astype(np.uint8)
    channels = pixels.shape[-1]
    if channels == 4:
        return np.array(pixels, order="C")
    rgba = with_alpha(pixels if channels == 3 else np.broadcast_to(pixels[..., :1], (*pixels.shape[:-1], 3)))
    if channels == 2:
        rgba[..., 3] = pixels[..., 1]
    return rgba
