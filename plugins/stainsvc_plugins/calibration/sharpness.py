"""A small filter that gives one scanner's pictures the sharpness of another's.

It is the same in every direction, so it moves nothing, and it leaves flat colours, such as glass, as they are.
It mixes the channels, since scanners often blur hue more than brightness.
"""

import numpy as np
from numpy.typing import NDArray

from stainsvc.base.arrays import Floats, Pixels
from stainsvc.base.compiled import kernel
from stainsvc.base.records import Array
from stainsvc.color.cubic import CubicMap, robust_equations
from stainsvc.methods.tiling import TileTransform, Tiling

REACH = 2  # pixels
RINGS = np.array([(0, 1), (1, 1), (0, 2), (1, 2), (2, 2)])
"""Each offset stands for the eight that mirroring and transposing make of it."""

_MOST_CHANGE = 0.45  # of the grey detail in a window; with more, quality control would find structure lost


class FilteredMap(TileTransform):
    colors: CubicMap
    filter: Array
    """(3 * len(RINGS), 3): what `ring_contrasts` are multiplied by, to be added to the mapped colour."""

    @property
    def tiling(self) -> Tiling:
        return Tiling(size=512 + 2 * REACH, overlap=0, halo=REACH)

    def map_tiles(self, tiles: Pixels) -> Pixels:
        mapped, weights = self.colors(tiles), self.filter.astype(np.float32).reshape(len(RINGS), 3, 3)
        for tile in mapped:
            _filter_in_place(tile, RINGS, weights)
        return mapped


def ring_contrasts(windows: Floats) -> Floats:
    """For (N, side, side, 3) windows, (N, 3 * len(RINGS)): how each ring's mean differs from the middle pixel."""
    contrasts = []
    for near, far in RINGS.tolist():
        ring = np.array([(a * y, b * x) for y, x in ((near, far), (far, near)) for a in (-1, 1) for b in (-1, 1)])
        contrasts.append(windows[:, *(REACH + ring.T)].mean(axis=1) - windows[:, REACH, REACH])
    return np.hstack(contrasts)


def fit_filter(windows: Floats, wanted: Floats) -> tuple[Floats, float]:
    """The filter that takes the middles of `windows` towards (N, 3) `wanted`, and what share of the way it may go."""
    contrasts = ring_contrasts(windows)
    weights = np.linalg.solve(*robust_equations(contrasts, wanted - windows[:, REACH, REACH]))
    change, detail = (contrasts @ weights).mean(axis=1).std(), np.sqrt(windows.mean(axis=-1).var(axis=(1, 2)).mean())
    share = min(1.0, float(_MOST_CHANGE * detail / max(change, 1e-9)))
    return share * weights, share


@kernel
def _filter_in_place(tile: Pixels, rings: NDArray[np.int64], weights: NDArray[np.float32]) -> None:
    """Leaves a border of `REACH` as it is."""
    height, width = tile.shape[0], tile.shape[1] - 2 * REACH
    planes = np.ascontiguousarray(tile.transpose(2, 0, 1))
    contrast, total = np.empty(width, np.float32), np.empty((3, width), np.float32)
    for y in range(REACH, height - REACH):
        total[:] = 0.5
        for channel in range(3):
            plane = planes[channel]
            middle = plane[y, REACH:]
            for ring in range(len(rings)):
                near, far = rings[ring]
                a, b = plane[y - near, REACH - far :], plane[y - near, REACH + far :]
                c, d = plane[y + near, REACH - far :], plane[y + near, REACH + far :]
                e, f = plane[y - far, REACH - near :], plane[y - far, REACH + near :]
                g, h = plane[y + far, REACH - near :], plane[y + far, REACH + near :]
                for x in range(width):
                    around = np.int32(a[x] + b[x] + c[x] + d[x] + e[x] + f[x] + g[x] + h[x])
                    contrast[x] = np.float32(around) * np.float32(0.125) - np.float32(middle[x])
                for out in range(3):
                    weight, sums = weights[ring, channel, out], total[out]
                    for x in range(width):
                        sums[x] += weight * contrast[x]
        for channel in range(3):
            middle, sums, row = planes[channel, y, REACH:], total[channel], tile[y, REACH:, channel]
            for x in range(width):
                row[x] = np.uint8(min(max(np.float32(middle[x]) + sums[x], np.float32(0)), np.float32(255)))
