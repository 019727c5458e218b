"""Finding pen strokes by their shape, which gives away even those in the tissue's own colours.

All along a stroke, the tissue differs from that on both sides of it, and in the same way: in colour, or in having
less texture. Averaged along a line, that difference stays, while those of nuclei and fibres cancel.

A fold is such a band in the tissue's own hue, and gains boldness for being long and far denser than its sides.

A vessel or a bundle of collagen is such a band too, so no threshold parts them from faint ink. Each band therefore gets
a boldness, from which `labels` decides by degrees.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from stainsvc.base.arrays import Floats, Mask, Pixels, Triple, unpacked
from stainsvc.color.stains import unit
from stainsvc.slides.blocks import QUARTER, Blocks, find_blocks, stained_points
from stainsvc.slides.geometry import Region
from stainsvc.slides.points import BLOCK_SIDE, Points, count_points, pick_all_over

_FEWEST_BLOCKS = 20  # a side; a smaller picture shows too little of a stroke's length
_SMALLEST_SIDE = 320  # pixels; in a smaller one a line is so short that two nuclei make a band
_LONGEST = 16  # cells along a line
_FLANK = 2  # cells from a line to either side of it
_MOST_CONTRAST = 3.3  # of one cell, so that a few vivid ones make no line
_USUAL_STEP = 14  # squared contrast; in four dimensions, chance exceeds it in under 1% of the steps
_LEAST_STAINED = 0.25  # of a cell's points, for it to have a colour
_FILLED = 0.7  # of a mosaic of windows: enough for a line to be followed, with few overlaps
_SOLID = 0.7  # the stained share of 3 x 3 blocks
_LACY = 0.85  # the share of 5 x 5 blocks that show anything
_MOSTLY = 0.3, 0.7  # of the stained points: from where strands are doubted, and from where wholly
_FOLD_LENGTH = 64  # half blocks; shorter bands of dense tissue are common
_FOLD_DENSITY, _FOLD_TURN = (1.3, 1.6), (3, 6)  # times its sides' OD, and degrees from their hue
_LESS_TISSUE = math.cos(math.radians(15))

FAINT = 0.6
"""The boldness below which a band is not reported."""
BOLD = 1.3
"""The boldness from which it is taken for a stroke."""


class _Scale(NamedTuple):
    side: int
    """Of a cell, in half blocks."""
    directions: int
    contrasts: dict[int, float]
    """For lines of so many cells, the contrast that is a boldness of 1. Short ones fit into a wide stroke's bends."""
    dullness: float = 0.3
    """The most by which a band gains boldness for having less texture, as under ink, or loses it for having more."""


_SCALES = (
    _Scale(1, 16, {16: 2.3}, dullness=0),  # a thin stroke is all edge, which adds texture
    _Scale(2, 12, {8: 2.6, 16: 2.0}),
    _Scale(4, 12, {8: 2.5, 16: 1.9}),
)


class StrokeMap:
    """The strokes on a large slide: those in its overview, or else in its windows pushed together."""

    def __init__(self, region: Region, overview: Pixels | None, windows: Points, glass: Triple) -> None:
        self._shrink = 1.0
        if overview is None:
            self._shrink = min(1.0, math.sqrt(windows.words.size * windows.stride**2 / region.area / _FILLED))
            picture, self._scale = self._mosaic(windows), np.full(2, 1 / windows.stride)
        else:
            picture, self._scale = overview, np.divide(overview.shape[1::-1], (region.width, region.height))
        points = pick_all_over(picture)
        blocks = find_blocks(points, stained_points(points, glass), glass)
        self._boldness = np.zeros(blocks.where[0].shape, np.float32)
        self._boldness[blocks.where[0]] = band_boldness(blocks)
        self._scale /= blocks.side

    def over(self, windows: Points) -> Floats:
        """The `band_boldness` over each of their blocks."""
        centres = ((self._block_corners(windows) + BLOCK_SIDE * windows.stride / 2) * self._scale).astype(int)
        centres = np.minimum(centres, np.subtract(self._boldness.shape[::-1], 1))  # a window may overhang
        boldness: Floats = self._boldness[centres[..., 1], centres[..., 0]]
        return boldness

    def _block_corners(self, windows: Points) -> NDArray[np.int64]:
        """In pixels, once each window has moved as a whole towards the slide's corner."""
        moves = (windows.corners * (1 - self._shrink)).astype(np.int64)
        return windows.block_corners() - moves[:, np.newaxis, np.newaxis]

    def _mosaic(self, windows: Points) -> Pixels:
        """RGBA with a pixel for each point."""
        x, y = np.moveaxis(self._block_corners(windows) // windows.stride, -1, 0)[..., np.newaxis]
        words = np.zeros((y.max() + BLOCK_SIDE, x.max() + BLOCK_SIDE), windows.words.dtype)
        down, right = np.divmod(np.arange(BLOCK_SIDE**2), BLOCK_SIDE)
        words[y + down, x + right] = windows.words
        return unpacked(words)


def band_boldness(blocks: Blocks) -> Floats:
    """For each block, of the boldest straight band through it, or 0. Windows are too small to show any."""
    if not _can_show_strokes(blocks):
        return np.zeros(len(blocks.stained), np.float32)
    _, rows, columns = blocks.where.shape
    texture = np.log(blocks.coarse + np.float32(2))  # a veil multiplies detail; 2 levels are noise
    in_quarter = np.eye(4, dtype=np.float32)[QUARTER] * 4 / len(QUARTER)
    quarters = np.zeros((5, rows + rows % 2, columns + columns % 2, 4), np.float32)
    down, right = np.nonzero(blocks.where[0])
    quarters[:3, down, right] = (blocks.density * blocks.stained) @ in_quarter
    quarters[3, down, right] = (texture * blocks.stained) @ in_quarter
    quarters[4, down, right] = blocks.stained @ in_quarter
    cells = quarters.reshape(*quarters.shape[:3], 2, 2).swapaxes(2, 3).reshape(5, 2 * quarters.shape[1], -1)
    found, is_usual = np.zeros(cells.shape[1:], np.float32), np.ones(quarters.shape[1:3], bool)
    is_usual[down, right] = blocks.yardstick
    usual = is_usual.repeat(2, axis=0).repeat(2, axis=1).astype(np.float32)
    for scale in _SCALES:
        ridges = _ridges(_pooled(cells * (found < BOLD), scale.side), _pooled(usual, scale.side) == 1, scale)
        found = np.maximum(found, ridges.repeat(scale.side, axis=0).repeat(scale.side, axis=1))
    boldness: Floats = np.max([found[2 * down + y, 2 * right + x] for y, x in np.ndindex(2, 2)], axis=0)
    return boldness


def strand_boldness(blocks: Blocks, bands: Floats) -> Floats:
    """For each block: up to 1 amid bare glass, where a thin stroke has no tissue to stand out from.

    It falls to `FAINT` as such strands come to be most of what there is, as in fat or a smear. Without eosin,
    nuclei on what looks like glass are the rule, so it is 0.
    """
    if not (_can_show_strokes(blocks) and blocks.looks_like_he(blocks.yardstick & ~blocks.spread(bands >= BOLD))):
        return np.zeros(len(blocks.stained), np.float32)
    where, points = blocks.where[0], count_points(blocks.stained)
    stained = np.zeros(where.shape, np.float32)
    stained[where] = points / BLOCK_SIDE**2

    def mean_around(grid: Floats | Mask, side: int) -> Floats:
        return np.asarray(sliding_window_view(np.pad(grid, side // 2, "edge"), (side, side))[where].mean(axis=(1, 2)))

    in_tissue = blocks.spread(mean_around(stained, 3) > _SOLID) | (mean_around(where, 5) > _LACY)
    solid = np.average(in_tissue, weights=points * blocks.yardstick)
    boldness: Floats = ~in_tissue * np.interp(solid, _MOSTLY, (FAINT, 1))
    return boldness


def _can_show_strokes(blocks: Blocks) -> bool:
    return not blocks.is_windowed and min(blocks.where.shape[1:]) >= max(_FEWEST_BLOCKS, _SMALLEST_SIDE / blocks.side)


def _pooled(grid: Floats, side: int) -> Floats:
    """The mean of each square."""
    return np.asarray(sum(grid[..., y::side, x::side] for y, x in np.ndindex(side, side)) / side**2)


def _ridges(cells: Floats, usual: Mask, scale: _Scale) -> Floats:
    """The boldness at each cell. `cells` is (5, H, W): summed ODs, summed texture, and the share stained."""
    margin = _LONGEST // 2
    width = cells.shape[2] + 2 * margin
    # With the rows end to end, a move in any direction is a slice.
    flat = np.pad(cells, [(0, 0), (margin, margin), (margin, margin)]).reshape(5, -1)
    shown, color = flat[4] >= _LEAST_STAINED, flat[:4] / np.maximum(flat[4], _LEAST_STAINED)
    usual = np.pad(usual, margin).ravel()
    tissue, found = unit(flat[:3] @ usual), np.zeros_like(flat[4])
    spread = _usual_spread(color, shown & usual, width)
    color, texture = np.linalg.inv(spread).astype(np.float32) @ color, unit(spread[3])
    for angle in np.arange(scale.directions) * np.pi / scale.directions:
        down, right = math.sin(angle), math.cos(angle)
        across = abs(round(_FLANK * right) * width - round(_FLANK * down))
        count = (shown[across:] & shown[:-across]).astype(np.float32)
        single = color[:, across:] - color[:, :-across]
        single *= count / np.maximum(1, np.sqrt(_dot(single, single)) / _MOST_CONTRAST)
        summed, line = single, np.array([0])
        while len(line) < _LONGEST:  # each hop doubles the length that is summed
            reach = len(line) / max(down, abs(right))
            hop = abs(round(reach * down) * width + round(reach * right))  # a slice looks forward
            summed, count = summed[:, hop:] + summed[:, :-hop], count[hop:] + count[:-hop]
            line = np.append(line, line + hop)
            if len(line) not in scale.contrasts:
                continue
            step = summed / np.maximum(count, 0.75 * len(line))
            onto, off, size = step[:, :-across], step[:, across:], _dot(step, step)
            contrast = np.minimum(-_dot(onto, off), np.minimum(size[across:], size[:-across]))  # squared
            starts = np.flatnonzero(contrast > (FAINT * scale.contrasts[len(line)] / (1 + scale.dullness)) ** 2)
            duller = (unit(off[:, starts].T) - unit(onto[:, starts].T)) @ texture / 2
            boldness = np.sqrt(contrast[starts]) / scale.contrasts[len(line)] * (1 + scale.dullness * duller)
            on_line = np.add.outer(starts, line)
            if scale.side * len(line) >= _FOLD_LENGTH:
                boldness *= 1 + _likeness_to_fold(flat, on_line, across)
            kept = (boldness > FAINT) & (unit((spread[:3] @ off[:, starts]).T) @ tissue < _LESS_TISSUE)
            starts, boldness, on_line = starts[kept], boldness[kept, np.newaxis], on_line[kept]
            # A line can run on beyond the end of a stroke, so each of its cells must agree with it.
            crossing = single.take(on_line + across, axis=1) - single.take(on_line, axis=1)
            agrees = np.einsum("ijk,ij->jk", crossing, off[:, starts]) > 0.7 * size[starts, np.newaxis]
            np.maximum.at(found, across + on_line.ravel(), (boldness * agrees).ravel())
    ridges: Floats = found.reshape(-1, width)[margin:-margin, margin:-margin]
    return ridges


def _likeness_to_fold(cells: Floats, lines: NDArray[np.intp], across: int) -> Floats:
    """From 0 to 1, for the band that lies `across` from each line of cells: it has the hue of its sides, but denser."""
    before, band, after = (cells.take(lines + side * across, axis=1).sum(axis=-1) for side in range(3))
    before, band, after = ((each[:3] / np.maximum(each[4], 1e-3)).T for each in (before, band, after))
    denser = band.sum(axis=1) / np.maximum(np.maximum(before.sum(axis=1), after.sum(axis=1)), 1e-3)
    turn = np.degrees(np.linalg.norm(unit(band) - unit(before + after), axis=1))
    likeness: Floats = np.interp(denser, _FOLD_DENSITY, (0, 1)) * np.interp(turn, _FOLD_TURN, (1, 0))
    return likeness


def _usual_spread(color: Floats, shown: Mask, width: int) -> Floats:
    """A root of the covariance of the steps between nearby cells, less the largest. It is the unit of contrast.

    They are left out by their size, not as a fixed share, so that a stroke's steps do not inflate it.
    """
    pairs = [(np.flatnonzero(shown[apart:] & shown[:-apart])[::3], apart) for apart in (_FLANK, _FLANK * width)]
    steps = usual = np.hstack([color[:, first + apart] - color[:, first] for first, apart in pairs])
    for _ in range(5):
        spread: Floats = np.linalg.cholesky(usual @ usual.T / max(usual.shape[1], 1) + 1e-5 * np.eye(4))
        scaled = np.linalg.inv(spread) @ steps
        usual = steps.compress(_dot(scaled, scaled) <= _USUAL_STEP, axis=1)
    return spread


def _dot(first: Floats, second: Floats) -> Floats:
    products: Floats = np.einsum("ij,ij->j", first, second)
    return products
