"""Applying a colour map that will be used only once, by interpolating between a thousand or so of its colours.

Tissue fills a thin sheet of the colour cube, so only the corners of the cells that a patch touches are evaluated.
"""

import numpy as np
from numpy.typing import NDArray

from stainsvc.base.arrays import Pixels
from stainsvc.base.compiled import kernel
from stainsvc.color.colormap import ColorMap
from stainsvc.color.lookup import checked_levels

# Closer towards black, where optical density is steep, and around glass, where methods fade out.
_KNOTS = np.array([0, 1, 3, 7, 13, 21, 31, *range(43, 200, 13), 210, 219, 227, 234, 240, 245, 250, 255], np.float32)
_SIDE = 32  # room for the knots of one axis
_BLUE, _GREEN, _RED = 1, _SIDE, _SIDE**2  # steps between nodes
_CELLS = np.minimum(np.searchsorted(_KNOTS, np.arange(256), "right") - 1, len(_KNOTS) - 2).astype(np.uint32)
_SHARES = np.rint(256 * (np.arange(256) - _KNOTS[_CELLS]) / np.diff(_KNOTS)[_CELLS]).astype(np.uint32)

# A node's three levels share one word: 13 bits each, in 16ths and from -128, and 8 bits more for weighing them.
_LANE, _FLOOR = 21, 128


def interpolate(color_map: ColorMap, rgb: Pixels) -> Pixels:
    """Nearly `color_map(rgb)`. docs/on-the-fly.md gives the error."""
    levels = np.ascontiguousarray(rgb).reshape(-1)
    levels.flags.writeable = False  # of this view, so that numba compiles for one kind of array
    nodes, colors = _nodes_around(levels, _CELLS, _KNOTS)
    values = np.asfortranarray(checked_levels(color_map.map_colors, colors.T), np.float32)
    return _interpolate(levels, _CELLS, _SHARES, nodes, values.T).reshape(rgb.shape)


@kernel
def _nodes_around(
    levels: Pixels, cells: NDArray[np.uint32], knots: NDArray[np.float32]
) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """The numbers of the nodes that some pixel needs, and their (3, N) colours."""
    used = np.zeros(_SIDE**3, np.uint8)
    for pixel in range(levels.size // 3):
        red, green, blue = cells[levels[3 * pixel]], cells[levels[3 * pixel + 1]], cells[levels[3 * pixel + 2]]
        used[np.uint32(red * _RED + green * _GREEN + blue)] = 1
    for step in (_BLUE, _GREEN, _RED):
        before, after = used.copy(), used[step:]
        for node in range(after.size):
            after[node] |= before[node]
    nodes = np.flatnonzero(used)
    colors = np.empty((3, nodes.size), np.float32)
    for index, node in enumerate(nodes):
        colors[0, index] = knots[node // _RED]
        colors[1, index] = knots[node // _GREEN % _SIDE]
        colors[2, index] = knots[node % _SIDE]
    return nodes, colors


@kernel
def _interpolate(
    levels: Pixels,
    cells: NDArray[np.uint32],
    shares: NDArray[np.uint32],
    nodes: NDArray[np.intp],
    values: NDArray[np.float32],
) -> Pixels:
    """Tetrahedral: from a cell's darkest corner to its lightest, first along the axis where the pixel is furthest."""
    table = np.empty(_SIDE**3, np.int64)
    for index, node in enumerate(nodes):
        word = 0
        for channel in range(3):
            word |= int(16 * min(max(values[channel, index] + _FLOOR, 0), 511) + 0.5) << channel * _LANE
        table[node] = word
    mapped = np.empty(levels.size, np.uint8)
    for pixel in range(levels.size // 3):
        red, green, blue = levels[3 * pixel], levels[3 * pixel + 1], levels[3 * pixel + 2]
        corner = np.int64(cells[red]) * _RED + np.int64(cells[green]) * _GREEN + np.int64(cells[blue])
        # Each axis as one number, its share above its step, so that ordering them takes no branch.
        x, y, z = (
            np.int64(shares[red]) << 16 | _RED,
            np.int64(shares[green]) << 16 | _GREEN,
            np.int64(shares[blue]) << 16 | _BLUE,
        )
        first, last = max(x, y, z), min(x, y, z)
        most, middle, least = first >> 16, x + y + z - first - last >> 16, last >> 16
        far = corner + _RED + _GREEN + _BLUE
        total = table[np.uint32(corner)] * (256 - most) + table[np.uint32(corner + (first & 0xFFFF))] * (most - middle)
        total += table[np.uint32(far - (last & 0xFFFF))] * (middle - least) + table[np.uint32(far)] * least
        for channel in range(3):
            level = ((total >> channel * _LANE & (1 << _LANE) - 1) + (1 << 11) >> 12) - _FLOOR
            mapped[3 * pixel + channel] = min(max(level, 0), 255)
    return mapped
