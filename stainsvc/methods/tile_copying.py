"""Compiled loops that move pixels into and out of tiles.

Each is one pass and one call. With a GPU, these copies and the turns at the interpreter lock set the pace.
"""

import numpy as np
from numpy.typing import NDArray

from stainsvc.base.arrays import OPAQUE, Packed, Pixels, packed
from stainsvc.base.compiled import kernel
from stainsvc.slides.geometry import Region


def cut_tile(picture: Pixels, wanted: Region, tile: Pixels) -> None:
    """Fill a contiguous RGB tile from RGB or contiguous RGBA, which is mirrored beyond its edges."""
    present = wanted.overlap(Region(0, 0, picture.shape[1], picture.shape[0]))
    if present != wanted:
        picture = np.pad(picture[present.slices], [*present.margins_in(wanted), (0, 0)], "reflect")
        wanted = wanted.within(wanted)
    if picture.shape[2] == 3:
        tile[:] = picture[wanted.slices]
    else:
        _drop_alpha(packed(picture), wanted.y, wanted.x, tile)


@kernel
def _drop_alpha(words: Packed, top: int, left: int, tile: Pixels) -> None:
    height, width, _ = tile.shape
    for y in range(height):
        row, levels = words[top + y, left:], tile[y].ravel()
        for x in range(width):
            levels[3 * x], levels[3 * x + 1], levels[3 * x + 2] = row[x], row[x] >> 8, row[x] >> 16


@kernel
def paste(
    words: Packed, top: int, left: int, tile: Pixels, tile_top: int, tile_left: int, height: int, width: int
) -> None:
    """Copy part of an RGB tile, and make it opaque."""
    for y in range(height):
        row, levels = words[top + y, left:], tile[tile_top + y].ravel()[3 * tile_left :]
        for x in range(width):
            row[x] = levels[3 * x] | levels[3 * x + 1] << 8 | levels[3 * x + 2] << 16 | OPAQUE


@kernel
def add_weighted(
    total: NDArray[np.float32],
    top: int,
    left: int,
    tile: Pixels,
    tile_top: int,
    tile_left: int,
    row_weights: NDArray[np.float32],
    column_weights: NDArray[np.float32],
) -> None:
    weights = np.repeat(column_weights, 3)
    for row in range(row_weights.size):
        sums, levels = total[top + row].ravel()[3 * left :], tile[tile_top + row].ravel()[3 * tile_left :]
        for index in range(weights.size):
            sums[index] += row_weights[row] * weights[index] * np.float32(levels[index])


@kernel
def rounded(total: NDArray[np.float32]) -> Pixels:
    rgba = np.empty((total.shape[0], total.shape[1], 4), np.uint8)
    sums, levels = total.ravel(), rgba.ravel()
    for pixel in range(sums.size // 3):
        for channel in range(3):
            levels[4 * pixel + channel] = np.uint8(sums[3 * pixel + channel] + np.float32(0.5))
        levels[4 * pixel + 3] = 255
    return rgba
