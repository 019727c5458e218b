"""Transforms that need a pixel's neighbours, and running them over a slide without seams.

Tiles lie on one grid that starts at the slide's corner. So a pixel comes from the same tiles, with the same
weights, whichever region is asked for and whoever asks.
"""

import threading
from abc import abstractmethod
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from stainsvc.base.arrays import Pixels, unpacked, without_alpha
from stainsvc.base.errors import PluginError, UsageError
from stainsvc.color.transform import Transform
from stainsvc.methods.tile_copying import add_weighted, cut_tile, paste, rounded
from stainsvc.slides.geometry import Region, Size, ceil_div

_LARGEST_TILE = 8192  # pixels a side
_CACHED_PIXELS = 80_000_000  # of finished tiles, which neighbouring regions share
_CACHED_TILES = 12  # for each thread at least, so that none loses the tiles that it is in the middle of


@dataclass(frozen=True)
class Tiling:
    """All in pixels."""

    size: int = 512
    """A tile's side, its halo included; up to 8192."""
    overlap: int = 128
    """How far neighbours overlap, inside their halos. They are blended across it."""
    halo: int = 0
    """The border that a tile is given as context, and that is then cut off."""
    alignment: int = 1
    """Every tile's sides, and the distances between tiles, are multiples of it."""

    def __post_init__(self) -> None:
        if not 1 <= self.alignment <= self.size <= _LARGEST_TILE:
            raise UsageError(f"A tile's size must be from its alignment, which is at least 1, to {_LARGEST_TILE}.")
        fits = 0 <= self.overlap <= self.stride and self.halo >= 0 and self.stride > 0
        if not fits or self.size % self.alignment or self.stride % self.alignment:
            raise UsageError(
                f"Tiles of {self.size} pixels cannot have an overlap of {self.overlap} and a halo of {self.halo}: "
                f"their size and the step between them must be multiples of {self.alignment}, "
                "and that step no less than the overlap."
            )

    @property
    def stride(self) -> int:
        return self.size - self.overlap - 2 * self.halo


class TileTransform(Transform):
    """A subclass gives its `tiling` and writes `map_tiles`. It is then called on images of any size."""

    device: str = Field("auto", exclude=True)
    """Where to compute, for one that has a choice. It is not part of the result, and is not stored."""

    @property
    @abstractmethod
    def tiling(self) -> Tiling: ...

    @abstractmethod
    def map_tiles(self, tiles: Pixels) -> Pixels:
        """Map (N, H, W, 3) uint8 tiles to new ones. Each result must depend on its own tile alone.

        Tiles at a slide's far edges are smaller than `tiling.size`. Called from several threads at once.
        What it returns within the halo is never used.
        """

    def on(self, device: str) -> Self:
        return self if device == self.device else self.model_copy(update={"device": device})

    def _map_pixels(self, rgb: Pixels) -> Pixels:
        if rgb.ndim == 2:
            raise UsageError(f"{type(self).__name__} needs pictures, HWC or NHWC, not a list of colours.")
        mapped = np.empty_like(rgb)
        for index in np.ndindex(rgb.shape[:-3] if rgb.size else 0):
            mapped[index] = self._map_picture(rgb[index])
        return mapped

    def _map_picture(self, rgb: Pixels) -> Pixels:
        whole, mapped = Region(0, 0, rgb.shape[1], rgb.shape[0]), np.empty_like(rgb)
        blender = Blender(self, lambda region: rgb[region.slices], (whole.width, whole.height))
        for piece in whole.pieces((1024, 1024)):
            mapped[piece.slices] = without_alpha(blender.read(piece))
        return mapped


class _Span(NamedTuple):
    """One tile along one axis, without its halo."""

    start: int
    stop: int
    is_last: bool


_Tile = tuple[_Span, _Span]  # rows, then columns
_Results = Iterable[tuple[_Tile, Future[Pixels]]]


class Blender:
    """A slide as a TileTransform leaves it. Thread-safe, and its memory does not depend on the slide's size.

    `read_source` gives RGB, or contiguous and opaque RGBA, for a region inside `size`. `inspect` is shown each tile's
    region with its pixels before and after, at least once. `threads` is how many will read at a time.
    """

    def __init__(
        self,
        transform: TileTransform,
        read_source: Callable[[Region], Pixels],
        size: Size,
        inspect: Callable[[Region, Pixels, Pixels], None] | None = None,
        threads: int = 1,
    ) -> None:
        self._transform, self._tiling = transform, transform.tiling
        self._read_source, self._whole, self._inspect = read_source, Region(0, 0, *size), inspect
        self._tiles: OrderedDict[_Tile, Future[Pixels]] = OrderedDict()
        self._most_tiles = max(_CACHED_PIXELS // self._tiling.size**2, _CACHED_TILES * threads)
        self._lock = threading.Lock()

    def read(self, region: Region) -> Pixels:
        """Opaque RGBA."""
        tiles = self._tiles_under(region)
        results = zip(tiles, self._results(tiles), strict=True)
        return self._blended(region, results) if self._tiling.overlap else _joined(region, results)

    def read_ahead(self, region: Region) -> None:
        """Compute the tiles under a region in one batch, for reads of its pieces that are about to follow."""
        self._results(self._tiles_under(region))

    def _tiles_under(self, region: Region) -> list[_Tile]:
        rows = self._spans(region.y, region.height, self._whole.height)
        columns = self._spans(region.x, region.width, self._whole.width)
        return [(row, column) for row in rows for column in columns]

    def _blended(self, region: Region, results: _Results) -> Pixels:
        total = np.zeros((region.height, region.width, 3), np.float32)
        for (row, column), result in results:
            area = _area(row, column)
            shared = area.overlap(region)
            (down, across), at = shared.within(area).slices, shared.within(region)
            weights = self._weights(row)[down], self._weights(column)[across]
            add_weighted(total, at.y, at.x, result.result(), down.start, across.start, *weights)
        return rounded(total)

    def _spans(self, start: int, length: int, whole: int) -> list[_Span]:
        stride, overlap = self._tiling.stride, self._tiling.overlap
        last = max(ceil_div(whole - overlap, stride) - 1, 0)
        numbers = range(min(max(start - overlap, 0) // stride, last), min((start + length - 1) // stride, last) + 1)
        return [_Span(each * stride, min((each + 1) * stride + overlap, whole), each == last) for each in numbers]

    def _weights(self, span: _Span) -> NDArray[np.float32]:
        """Each tile weighs as much as its distance from its own edge, which makes a linear cross-fade."""
        overlap = self._tiling.overlap
        weights, fade_in = np.ones(span.stop - span.start, np.float32), (np.arange(overlap) + 0.5) / max(overlap, 1)
        if span.start:
            weights[:overlap] = fade_in
        if not span.is_last:
            weights[len(weights) - overlap :] = fade_in[::-1]
        return weights

    def _results(self, tiles: Sequence[_Tile]) -> list[Future[Pixels]]:
        """Computes those that no other thread has started on, before anyone waits for the others."""
        with self._lock:
            mine: dict[_Tile, Future[Pixels]] = {tile: Future() for tile in tiles if tile not in self._tiles}
            self._tiles.update(mine)
            for tile in tiles:
                self._tiles.move_to_end(tile)
            results = [self._tiles[tile] for tile in tiles]
            while len(self._tiles) > self._most_tiles:
                self._tiles.popitem(last=False)
        try:
            self._compute(mine)
        except BaseException as error:
            for result in mine.values():
                if not result.done():
                    result.set_exception(error)
            raise
        return results

    def _compute(self, results: dict[_Tile, Future[Pixels]]) -> None:
        batches: dict[Size, list[_Tile]] = defaultdict(list)
        for tile in results:
            batches[self._with_halo(tile)[2:]].append(tile)
        for batch in batches.values():
            before = self._read_together([self._with_halo(tile) for tile in batch])
            after = np.asarray(self._transform.map_tiles(before))
            if after.shape != before.shape or after.dtype != np.uint8:
                raise PluginError(
                    f"{type(self._transform).__name__}.map_tiles must return uint8 tiles of the shape that it was "
                    "given. Report this to the plugin's author, or choose another method."
                )
            for tile, source, mapped in zip(batch, before, after, strict=True):
                area = _area(*tile)
                inner = area.within(self._with_halo(tile)).slices
                results[tile].set_result(np.ascontiguousarray(mapped[inner]))
                if self._inspect:
                    self._inspect(area, source[inner], mapped[inner])

    def _with_halo(self, tile: _Tile) -> Region:
        area, halo, alignment = _area(*tile), self._tiling.halo, self._tiling.alignment
        width, height = (ceil_div(length + 2 * halo, alignment) * alignment for length in area[2:])
        return Region(area.x - halo, area.y - halo, width, height)

    def _read_together(self, regions: Sequence[Region]) -> Pixels:
        """Neighbours of one size, stacked, and mirrored beyond the slide's edges. What they share is read once."""
        corners = np.array([region[:2] for region in regions])
        around = Region(*corners.min(axis=0).tolist(), *(np.ptp(corners, axis=0) + regions[0][2:]).tolist())
        picture = self._read_source(around := around.overlap(self._whole))
        tiles = np.empty((len(regions), regions[0].height, regions[0].width, 3), np.uint8)
        for region, tile in zip(regions, tiles, strict=True):
            cut_tile(picture, region.within(around), tile)
        return tiles


def _area(row: _Span, column: _Span) -> Region:
    return Region(column.start, row.start, column.stop - column.start, row.stop - row.start)


def _joined(region: Region, results: _Results) -> Pixels:
    words = np.empty((region.height, region.width), np.uint32)
    for tile, result in results:
        shared = _area(*tile).overlap(region)
        at, part = shared.within(region), shared.within(_area(*tile))
        paste(words, at.y, at.x, result.result(), part.y, part.x, part.height, part.width)
    return unpacked(words)
