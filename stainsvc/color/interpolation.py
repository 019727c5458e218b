"""Applying a colour map that will be used only once, by interpolating between a thousand or so of its colours.

Tissue fills a thin sheet of the colour cube, so only the corners of the cells that a patch touches are evaluated.
"""

import numpy as np
from numpy.typing import NDArray

from stainsvc.base.arrays import Pixels
from stainsvc.base.compiled import kernel
from stainsvc.color.colormap import ColorMap
from stainsvc.color.lookup import checked_levels

# Closer towards black, where optical density is steep, and around glass, where methods fade out. Every gap
# divides 16, so each level lies at a whole number of 16ths of its cell. White has a cell of its own.
_KNOTS = np.array([0, 1, 3, 7, 15, 23, 31, 39, *range(47, 208, 16), 215, 223, 231, 239, 243, 247, 251, 255, 255])
_SIDE = 32  # room for the knots of one axis
_STEPS = np.array([_SIDE**2, _SIDE, 1])  # between nodes, along red, green and blue
_CORNERS = tuple((_STEPS @ np.indices((2, 2, 2)).reshape(3, -1)).tolist())  # of a cell, from its darkest
_DIAGONAL = _CORNERS[-1]


def _keys() -> NDArray[np.uint32]:
    """(3, 256), whose sum for a pixel is its cell's darkest node, above 12 bits for its place in the cell."""
    levels = np.arange(256)
    cells = np.searchsorted(_KNOTS[:-1], levels, "right") - 1
    sixteenths = 16 * (levels - _KNOTS[cells]) // np.maximum(np.diff(_KNOTS), 1)[cells]
    return np.asarray((np.outer(_STEPS, cells) << 12) + np.outer([256, 16, 1], sixteenths), np.uint32)


def _paths() -> NDArray[np.uint16]:
    """(4096, 6) for each place in a cell: the weights of the corners of its tetrahedron, and where the middle two are.

    It leads from the darkest corner to the lightest, first along the axis on which the place is furthest.
    """
    places = np.indices((16, 16, 16)).reshape(3, -1).T
    weights = -np.diff(-np.sort(-places), prepend=16, append=0)
    return np.column_stack([weights, _STEPS[np.argsort(-places)[:, :2]].cumsum(axis=1)]).astype(np.uint16, order="C")


def _corners(paths: NDArray[np.uint16]) -> NDArray[np.uint8]:
    """(4096,) for each place in a cell, a bit for each of `_CORNERS` that has weight there."""
    nodes = np.pad(paths[:, 4:], [(0, 0), (1, 1)], constant_values=(0, _DIAGONAL))
    return np.asarray(((paths[:, :4] > 0) << np.searchsorted(_CORNERS, nodes)).sum(axis=1), np.uint8)


_KEYS, _PATHS = _keys(), _paths()
_NEEDS = _corners(_PATHS)


def interpolate(color_map: ColorMap, rgb: Pixels) -> Pixels:
    """Nearly `color_map(rgb)`. docs/on-the-fly.md gives the error."""
    levels = np.ascontiguousarray(rgb).reshape(-1)
    levels.flags.writeable = False  # of this view, so that numba compiles for one kind of array
    keys, nodes, colors = _locate(levels, _KEYS, _NEEDS, _KNOTS)
    values = np.asfortranarray(checked_levels(color_map.map_colors, colors.T), np.float32)
    return _blend(keys, _PATHS, nodes, values.T).reshape(rgb.shape)


@kernel
def _locate(
    levels: Pixels, key_parts: NDArray[np.uint32], needs: NDArray[np.uint8], knots: NDArray[np.int_]
) -> tuple[NDArray[np.uint32], NDArray[np.int32], NDArray[np.float32]]:
    """Each pixel's key, the nodes that some pixel needs, and their (3, N) colours."""
    keys, cells = np.empty(levels.size // 3, np.uint32), np.zeros(knots.size * _SIDE**2, np.uint8)
    red, green, blue = key_parts[0], key_parts[1], key_parts[2]
    for pixel in range(keys.size):
        keys[pixel] = key = red[levels[3 * pixel]] + green[levels[3 * pixel + 1]] + blue[levels[3 * pixel + 2]]
        cells[np.uint32(key >> 12)] |= needs[np.uint16(key & 0xFFF)]
    used = np.zeros_like(cells)
    for bit, corner in enumerate(_CORNERS):
        shifted, mask = used[corner:], np.uint8(1 << bit)
        for cell in range(shifted.size):
            shifted[cell] |= cells[cell] & mask
    nodes, count = np.empty(min(used.size, 4 * keys.size) + 1, np.int32), 0
    for candidate in range(used.size):
        nodes[np.uint32(count)] = candidate
        count += used[candidate] != 0
    nodes = nodes[:count]
    colors = np.empty((3, nodes.size), np.float32)
    for index, node in enumerate(nodes):
        colors[0, index] = knots[node // _SIDE**2]
        colors[1, index] = knots[node // _SIDE % _SIDE]
        colors[2, index] = knots[node % _SIDE]
    return keys, nodes, colors


@kernel
def _blend(
    keys: NDArray[np.uint32], paths: NDArray[np.uint16], nodes: NDArray[np.int32], values: NDArray[np.float32]
) -> Pixels:
    """Weighs all three channels at once, in the 16-bit lanes of one word. A corner without weight may hold anything."""
    table, steps = np.empty(_SIDE**3, np.uint64), paths.ravel()
    for index, node in enumerate(nodes):
        word = 0
        for channel in range(3):  # in 16ths, and half a level up, so that the sum's high byte is the rounded level
            word |= int(16 * min(max(values[channel, index], 0), 255) + 8.5) << 16 * channel
        table[node] = word
    mapped = np.empty(3 * keys.size, np.uint8)
    for pixel in range(keys.size):
        node, at = np.uint32(keys[pixel] >> 12), np.uint16(keys[pixel] & 0xFFF) * 6
        total = table[node] * steps[at] + table[node + steps[at + 4]] * steps[at + 1]
        total += table[node + steps[at + 5]] * steps[at + 2] + table[node + _DIAGONAL] * steps[at + 3]
        mapped[3 * pixel], mapped[3 * pixel + 1], mapped[3 * pixel + 2] = total >> 8, total >> 24, total >> 40
    return mapped
