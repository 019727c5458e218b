"""The blocks of points that show something other than glass, and how they lie beside each other."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stainsvc.base.arrays import Floats, Mask, Triple
from stainsvc.slides.points import BLOCK_SIDE, Points

STAINED = 0.12
"""The OD, in any channel, from which a point is not glass. Noise and uneven lighting stay below it."""

_MIN_POINTS = 4  # stained ones, for a block to be judged at all
_LARGEST_NUCLEUS = 64  # pixels, at 40x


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

    @cached_property
    def color(self) -> Floats:
        """(B, 3) mean OD."""
        return self.mean(self.density).T

    def mean(self, values: NDArray[Any]) -> Floats:
        """Over each block's stained points."""
        mean: Floats = (values * self.stained).sum(axis=-1, dtype=np.float32) / self.stained.sum(axis=-1)
        return mean

    def spread(self, values: NDArray[Any]) -> NDArray[Any]:
        """The largest of (..., B) non-negative values among each block and its eight neighbours."""
        grid = np.zeros((*values.shape[:-1], *self.where.shape), values.dtype)
        grid[..., self.where] = values
        for view in (grid, grid.swapaxes(-1, -2)):
            view[..., 1:, :] = np.maximum(view[..., 1:, :], view[..., :-1, :])
            view[..., :-1, :] = np.maximum(view[..., 1:, :], view[..., :-1, :])
        return grid[..., self.where]

    def extensive(self, marked: Mask) -> Mask:
        """The marked blocks that are part of something longer than a nucleus."""
        if not marked.any():
            return marked
        steps = math.ceil(_LARGEST_NUCLEUS / self.side)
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
    where = stained.sum(axis=-1) >= _MIN_POINTS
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
