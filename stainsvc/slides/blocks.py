"""The blocks of points that show something other than glass, and how they lie beside each other."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stainsvc.base.arrays import Floats, Mask, Triple
from stainsvc.color.tissue import shows_eosin, without_palest
from stainsvc.slides.points import BLOCK_SIDE, Points, count_points

STAINED = 0.12
"""The OD, in any channel, from which a point is not glass. Noise and uneven lighting stay below it."""
QUARTER = np.arange(4).reshape(2, 2).repeat(BLOCK_SIDE // 2, axis=0).repeat(BLOCK_SIDE // 2, axis=1).ravel()
"""Which quarter of its block each of the 64 points is in."""

_MIN_POINTS = 4  # stained ones, for a block to be judged at all
_LARGEST_NUCLEUS = 64  # pixels, at 40x
_FEWEST_TEXTURED = 20  # blocks; with fewer, the tissue itself is smooth
_SMOOTH, _FLAT = 0.03, 0.008  # coarse detail relative to the light absorbed; tissue has 0.1 and more


@dataclass(frozen=True, eq=False, kw_only=True)
class Blocks:
    """The B blocks that show something. Per-point arrays are (B, 64)."""

    where: Mask
    """Their places in the grid of (windows, rows, columns)."""
    side: int
    """Pixels."""
    stained: Mask
    density: Floats
    """(3, B, 64)."""
    absorbed: Floats
    """Grey levels below glass."""
    fine: NDArray[np.uint8]
    coarse: NDArray[np.uint8]

    @property
    def is_windowed(self) -> bool:
        return len(self.where) > 1

    @cached_property
    def color(self) -> Floats:
        """(B, 3) mean OD."""
        return self.mean(self.density).T

    @cached_property
    def detail(self) -> Floats:
        """(B,) mean `coarse`."""
        return self.mean(self.coarse)

    @cached_property
    def smooth(self) -> Mask:
        """(B,): those with little texture overall, or none at all in some part."""
        slight = self.coarse <= _SMOOTH * self.absorbed + 0.5
        none = (self.coarse <= _FLAT * self.absorbed + 0.5) & (self.fine <= 1)
        return (self.mean(slight) > 0.6) | (self.mean(none) > 0.2)

    @cached_property
    def yardstick(self) -> Mask:
        """(B,): those that show what is usual here.

        Beside a broad flat area, such as a pen's ring around a biopsy or a black margin, any tissue would look striped.
        """
        textured = ~self.spread(self.extensive(self.smooth))
        return textured if np.count_nonzero(textured) >= _FEWEST_TEXTURED else np.ones_like(textured)

    @cached_property
    def _counts(self) -> Floats:
        return count_points(self.stained).astype(np.float32)

    @cached_property
    def _neighbours(self) -> NDArray[np.intp]:
        """(3, 3, B): the numbers of the blocks around each, with its own where there is none."""
        own = np.arange(len(self.stained))
        grid = np.full(np.add(self.where.shape, (0, 2, 2)), -1)
        grid[:, 1:-1, 1:-1][self.where] = own
        around = np.add.outer(np.array([-1, 0, 1]) * (self.where.shape[-1] + 2), [-1, 0, 1])
        numbers = grid.take(np.add.outer(around, np.flatnonzero(grid >= 0)))
        return np.where(numbers < 0, own, numbers)

    def mean(self, values: NDArray[Any]) -> Floats:
        """Over each block's stained points."""
        if values.dtype == bool:
            return count_points(values & self.stained) / self._counts
        mean: Floats = np.einsum("...ij,ij->...i", values, self.stained, dtype=np.float32) / self._counts
        return mean

    def looks_like_he(self, among: Mask) -> bool:
        """Whether these blocks absorb green most, and not just because their hematoxylin is purple."""
        if np.count_nonzero(self.color[among].argmax(axis=1) == 1) <= np.count_nonzero(among) / 2:
            return False
        points = np.flatnonzero(self.stained & among[:, np.newaxis])
        density = self.density.reshape(3, -1).take(points[:: 1 + len(points) // 2000], axis=1).T
        return shows_eosin(without_palest(density))

    def spread(self, values: NDArray[Any]) -> NDArray[Any]:
        """The largest of (..., B) values among each block and its eight neighbours."""
        largest: NDArray[Any] = values.take(self._neighbours, axis=-1).max(axis=(-3, -2))
        return largest

    def near(self, marked: Mask) -> Mask:
        """(B, 64): the points in a marked block, or within half a block of one."""
        around = marked.take(self._neighbours)
        quarters = np.stack([around[y : y + 2, x : x + 2].any(axis=(0, 1)) for y, x in np.ndindex(2, 2)], axis=-1)
        return quarters.take(QUARTER, axis=-1)

    def joined(self, seeds: Mask, through: Mask, steps: int) -> Mask:
        """The `seeds`, and the blocks that up to so many steps over blocks of `through` lead to."""
        for _ in range(steps):
            reached = self.spread(seeds) & through & ~seeds
            if not reached.any():
                break
            seeds = seeds | reached
        return seeds

    def extensive(self, marked: Mask, least: int = 1) -> Mask:
        """The marked blocks that are part of something longer than a nucleus, and than `least` blocks."""
        if not marked.any():
            return marked
        steps = max(math.ceil(_LARGEST_NUCLEUS / self.side), least)
        _, rows, columns = np.nonzero(self.where)
        far = max(self.where.shape[1:])
        edges = np.stack([rows + 1, far - rows, columns + 1, far - columns]).astype(np.int32) * marked
        for _ in range(steps):  # each block learns how far its neighbours, and theirs, extend
            edges = self.spread(edges) * marked
        span: Mask = np.maximum(edges[0] + edges[1], edges[2] + edges[3]) - far > steps
        return span


def stained_points(points: Points, glass: Triple) -> Mask:
    lightest = np.ceil(np.multiply(glass, math.exp(-STAINED))).astype(np.uint8)
    stained: Mask = points.scanned & (points.rgb < lightest).any(axis=-1)
    return stained


def find_blocks(points: Points, stained: Mask, glass: Triple) -> Blocks:
    where = count_points(stained) >= _MIN_POINTS
    by_level = np.log(np.divide.outer(glass, np.maximum(np.arange(256), 1))).astype(np.float32)
    levels = [points.rgb[..., channel][where] for channel in range(3)]
    scanned = points.scanned[where]
    return Blocks(
        where=where,
        side=BLOCK_SIDE * points.stride,
        stained=stained[where],
        density=np.stack([table.take(level) for table, level in zip(by_level, levels, strict=True)]) * scanned,
        absorbed=(np.float32(sum(glass)) - levels[0] - levels[1] - levels[2]) / 3,
        fine=points.fine[where],
        coarse=points.coarse[where],
    )
