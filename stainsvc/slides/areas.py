"""Unions of polygons with holes, and which points lie in them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from stainsvc.base.arrays import Floats, Mask
from stainsvc.slides.limits import MAX_SIDE

_AT_ONCE = 2_000_000  # points along edges
_ROW = 2 * MAX_SIDE  # wider than any row of pixels, so that row * _ROW + x sorts by both


@dataclass(frozen=True, eq=False)
class Area:
    edges: Floats
    """(N, 4) x and y of each edge's start and end. Outer rings all run one way, and holes the other."""

    @classmethod
    def of(cls, polygons: Sequence[Sequence[Floats]]) -> Self:
        """Each polygon is its outer ring, then its holes."""
        edges = [np.empty((0, 4))]
        for rings in polygons:
            for number, starts in enumerate(rings):
                ends = np.roll(starts, -1, axis=0)
                is_clockwise = starts[:, 0] @ ends[:, 1] > starts[:, 1] @ ends[:, 0]
                edges.append(np.hstack([starts, ends] if is_clockwise == (number == 0) else [ends, starts]))
        return cls(np.concatenate(edges))

    @property
    def edge_lengths(self) -> Floats:
        lengths: Floats = np.hypot(*(self.edges[:, 2:] - self.edges[:, :2]).T)
        return lengths

    def contains(self, pixels: NDArray[np.int64]) -> Mask:
        """Whether the centre of each of (N, 2) pixels is inside. Time grows with edges plus pixels, not their product.

        Along each row, the winding number changes by one wherever an edge crosses it.
        """
        rows, row_of = np.unique(pixels[:, 1] + 0.5, return_inverse=True)
        places = row_of * _ROW + pixels[:, 0] + 0.5
        order = np.argsort(places)
        places = places[order]
        x, y, end_x, end_y = self.edges.T
        first, last = np.searchsorted(rows, np.minimum(y, end_y)), np.searchsorted(rows, np.maximum(y, end_y))
        changes = np.zeros(len(places) + 1)
        for edge, step in _steps(last - first):
            row = first[edge] + step
            rise = end_y[edge] - y[edge]
            crossing = x[edge] + (rows[row] - y[edge]) / rise * (end_x[edge] - x[edge])
            before = np.searchsorted(places, row * _ROW + np.clip(crossing, 0, _ROW - 1))
            changes += np.bincount(before, np.sign(rise), len(changes))
        inside = np.empty(len(places), bool)
        inside[order] = changes.cumsum()[:-1] != 0
        return inside

    def trace(self, spacing: float) -> Iterator[Floats]:
        """Batches of (N, 2) points along every edge, at most `spacing` apart."""
        counts = (self.edge_lengths // spacing).astype(np.intp) + 1
        for edge, step in _steps(counts):
            starts, ends = self.edges[edge, :2], self.edges[edge, 2:]
            yield starts + (ends - starts) * (step / counts[edge])[:, np.newaxis]


def _steps(counts: NDArray[np.intp]) -> Iterator[tuple[NDArray[np.intp], NDArray[np.intp]]]:
    """Every edge's number with each step below its count, in batches of bounded size."""
    ends = counts.cumsum()
    total = int(counts.sum())
    for start in range(0, total, _AT_ONCE):
        numbers = np.arange(start, min(start + _AT_ONCE, total))
        edge = np.searchsorted(ends, numbers, side="right")
        yield edge, numbers - (ends - counts)[edge]
