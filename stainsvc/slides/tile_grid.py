"""The tiles in which scans are aligned and scored."""

import numpy as np

from stainsvc.base.arrays import Floats
from stainsvc.slides.geometry import Region, Size

TILE_SIDE = 256


def tiles_at(places: Floats, size: Size, most: int) -> list[Region]:
    """Of an even grid of about `TILE_SIDE`, the tiles that hold any of (N, 2) x and y, row by row.

    If there are more than `most`, a seeded choice.
    """
    extent = np.array(size)
    counts = np.maximum(np.rint(extent / TILE_SIDE), 1).astype(int)
    cells = np.unique(np.clip(places * counts // extent, 0, counts - 1).astype(int) @ (1, counts[0]))
    rows, columns = np.divmod(np.sort(np.random.RandomState(0).permutation(cells)[:most]), counts[0])
    chosen = np.column_stack([columns, rows])
    corners, ends = chosen * extent // counts, (chosen + 1) * extent // counts
    return [Region(*each) for each in np.hstack([corners, ends - corners]).tolist()]
