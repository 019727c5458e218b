"""A slide as a viewer asks for it: small tiles at every power of two, from whatever levels its file has."""

import math
import threading
from contextlib import suppress

import numpy as np
import simplejpeg
from PIL import Image

from stainsvc.base.arrays import Floats, Pixels, Triple, over_glass
from stainsvc.base.errors import NotFoundError, StainsvcError
from stainsvc.slides.geometry import Region, Size, ceil_div
from stainsvc.slides.slide import Slide

TILE = 256  # pixels a side

_MOST_READ = 1100**2  # pixels for one tile, which take 10 to 40 ms
_MOST_KEPT = 256_000_000  # pixels of one zoom, which are about 80 MB as JPEG
_NEARLY = 1.02  # a level is seldom exactly a power of two smaller


class Zooms:
    """Zoom `times` is a picture of `size` halved so many times. Thread-safe.

    `factors` are that picture's pixels for each of the slide's, if the slide was resampled from it.
    A zoom is *far* if the file has no level near it. Its tiles are made from those of the next finer zoom,
    once, by `build`. Until then they are cut from `draft`, a small picture of the whole.
    """

    def __init__(
        self, slide: Slide, glass: Triple, draft: Pixels, size: Size, factors: tuple[float, float] = (1, 1)
    ) -> None:
        self._slide, self._glass, self._draft = slide, glass, Image.fromarray(draft)
        self._size, self._factors = size, factors
        self._downsamples = [_downsample(slide.info.levels[0], level) for level in slide.info.levels]
        self.top = max(math.ceil(math.log2(max(size) / TILE)), 0)
        """The first zoom that is one tile."""
        self._far = [times for times in range(1, self.top + 1) if self._pixels_read(times) > _MOST_READ]
        self._to_keep = [times for times in self._far if self._whole(times).area <= _MOST_KEPT]
        self._to_build = sum(len(self._positions(times)) for times in self._to_keep)
        self._kept: dict[tuple[int, int, int], bytes] = {}
        self._stopped = threading.Event()

    @property
    def progress(self) -> float:
        """Of `build`, from 0 to 1."""
        return len(self._kept) / self._to_build if self._to_build and not self._stopped.is_set() else 1

    def build(self) -> None:
        """Reads the level under each far zoom once, which takes seconds for each gigapixel of it."""
        with suppress(StainsvcError):  # whoever asks for that tile is then told why
            for times in reversed(self._to_keep):
                for column, row in self._positions(times):
                    self._made(times, column, row, may_stop=True)
        self.stop()

    def stop(self) -> None:
        self._stopped.set()

    def region(self, times: int, column: int, row: int) -> Region:
        """Of a tile, in its zoom's pixels. Raises NotFoundError if there is no such tile."""
        if 0 <= times <= self.top:
            region = Region(column * TILE, row * TILE, TILE, TILE).overlap(self._whole(times))
            if region.area:
                return region
        raise NotFoundError("The slide has no such tile.")

    def tile(self, times: int, column: int, row: int) -> Pixels:
        """RGB, with glass wherever nothing was scanned or can be read."""
        region = self.region(times, column, row)
        if times in self._to_keep and (times, column, row) not in self._kept and not self._stopped.is_set():
            scale = np.divide(self._draft.size, self._whole(times)[2:])
            return _resized(self._draft, scale * region[:2], scale * region[2:], region[2:])
        return self._made(times, column, row)

    def _made(self, times: int, column: int, row: int, *, may_stop: bool = False) -> Pixels:
        if may_stop and self._stopped.is_set():
            raise StainsvcError("Nobody looks at the slide any more.")
        region = self.region(times, column, row)
        if times not in self._far:
            return self._read(times, region)
        if kept := self._kept.get((times, column, row)):
            return np.asarray(simplejpeg.decode_jpeg(kept))
        under = Region(*(2 * length for length in region)).overlap(self._whole(times - 1))
        finer = np.empty((under.height, under.width, 3), np.uint8)
        for piece in under.pieces((TILE, TILE)):
            rgb = self._made(times - 1, piece.x // TILE, piece.y // TILE, may_stop=may_stop)
            finer[piece.within(under).slices] = rgb
        rgb = np.asarray(Image.fromarray(finer).reduce(2))
        if times in self._to_keep:
            self._kept[times, column, row] = simplejpeg.encode_jpeg(rgb, 92, "RGB", "444")
        return rgb

    def _read(self, times: int, region: Region) -> Pixels:
        window, level = self._slide.window, self._level_for(times)
        shown = Region(*(np.multiply(region, 1 << times) / (self._factors * 2)).tolist())
        corner, extent, wanted = _in_level(window.to_source(shown), self._downsamples[level])
        present = wanted.overlap(_in_level(window.crop, self._downsamples[level])[2])
        present = present.overlap(Region(0, 0, *self._slide.info.levels[level]))
        if not present.area:  # a last row or column, which the file's level has rounded away
            return np.full((region.height, region.width, 3), self._glass, np.uint8)
        rgb = over_glass(self._slide.read_stored(present, level), self._glass)
        if present != wanted:
            rgb = np.pad(rgb, [*present.margins_in(wanted), (0, 0)], "edge")
        size = (region.height, region.width) if window.turns % 2 else region[2:]
        rgb = _resized(Image.fromarray(rgb), corner - wanted[:2], extent, size)
        return np.ascontiguousarray(np.rot90(rgb, -window.turns))

    def _level_for(self, times: int) -> int:
        """The smallest that has enough detail."""
        enough = (1 << times) / max(self._factors) * _NEARLY
        return max((level for level, each in enumerate(self._downsamples) if max(each) <= enough), default=0)

    def _pixels_read(self, times: int) -> float:
        under = math.prod(min(TILE << times, length) for length in self._size)
        return under / math.prod(self._factors) / math.prod(self._downsamples[self._level_for(times)])

    def _whole(self, times: int) -> Region:
        return Region(0, 0, *(ceil_div(length, 1 << times) for length in self._size))

    def _positions(self, times: int) -> list[tuple[int, int]]:
        return [(tile.x // TILE, tile.y // TILE) for tile in self._whole(times).tiles((TILE, TILE))]


def _downsample(full: Size, level: Size) -> tuple[float, float]:
    """A whole number, if the level's size is that many times smaller but for rounding."""
    whole = round(max(full) / max(level))
    if all(abs(length / whole - reduced) < 1 for length, reduced in zip(full, level, strict=True)):
        return whole, whole
    return full[0] / level[0], full[1] / level[1]


def _in_level(region: Region, downsample: tuple[float, float]) -> tuple[Floats, Floats, Region]:
    """The exact corner and extent there of a region of level 0, and the whole pixels that it touches."""
    corner, extent = np.divide(region, downsample * 2).reshape(2, 2)
    start, stop = np.floor(corner).astype(int), np.ceil(corner + extent).astype(int)
    return corner, extent, Region(*start.tolist(), *(stop - start).tolist())


def _resized(image: Image.Image, corner: Floats, extent: Floats, size: Size) -> Pixels:
    is_whole = not np.any(np.append(corner, extent / size) % 1)
    method = Image.Resampling.BOX if is_whole else Image.Resampling.BILINEAR
    left, top = corner.tolist()
    right, bottom = np.minimum(corner + extent, image.size).tolist()
    return np.asarray(image.resize(size, method, (left, top, right, bottom)))
