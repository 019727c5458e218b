"""Thinning full-resolution pixels to a lattice of points that can be analysed quickly.

Points come in blocks of 8 x 8. A block is the unit in which ink, folds and blur are judged.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from stainsvc.base.arrays import OPAQUE, Mask, Packed, Pixels, packed, unpacked

BLOCK_SIDE = 8  # points
FINE_REACH = 2  # pixels
COARSE_REACH = 3 * FINE_REACH
MARGIN = COARSE_REACH
"""Pixels needed around a lattice to measure detail at its edge."""

_POINTS_IN_WHOLE = 300_000


@dataclass(frozen=True, eq=False)
class Points:
    """Per-point arrays have the shape (windows, block rows, block columns, 64)."""

    words: Packed
    fine: NDArray[np.uint8]
    """How far a point's grey level is from that of its neighbours `FINE_REACH` away."""
    coarse: NDArray[np.uint8]
    """The same at `COARSE_REACH`. Both are 0 on an even slope, such as the soft edge of a pen stroke."""
    corners: NDArray[np.int64]
    """(windows, 2): x and y of each window's first point, in the slide."""
    stride: int
    """Pixels from one point to the next."""

    @cached_property
    def rgb(self) -> Pixels:
        """(..., 64, 3), with each channel contiguous."""
        return np.moveaxis(np.moveaxis(unpacked(self.words), -1, 0)[:3].copy(), 0, -1)

    @cached_property
    def scanned(self) -> Mask:
        return self.words >= OPAQUE

    def without(self, blocks: Mask) -> "Points":
        """As if those blocks had not been scanned."""
        return replace(self, words=self.words * ~blocks[..., np.newaxis])

    def block_corners(self) -> NDArray[np.int64]:
        """(windows, block rows, block columns, 2): x and y in the slide."""
        rows, columns = np.indices(self.words.shape[1:3]) * (BLOCK_SIDE * self.stride)
        return self.corners[:, np.newaxis, np.newaxis] + np.stack([columns, rows], axis=-1)


def pick_points(rgba: Pixels, corner: tuple[int, int], stride: int) -> Points:
    """One window of points from pixels that include `MARGIN` on each side, filled up to whole blocks."""
    words = packed(rgba)
    height, width = (length - 2 * MARGIN for length in words.shape)

    def lattice(down: int = 0, right: int = 0) -> Packed:
        top, left = MARGIN + down, MARGIN + right
        return np.ascontiguousarray(words[top : top + height : stride, left : left + width : stride])

    centre = lattice()
    twice = 2 * _brightness(centre)

    def detail(reach: int) -> NDArray[np.uint8]:
        across = np.abs(_brightness(lattice(0, -reach)) + _brightness(lattice(0, reach)) - twice)
        down = np.abs(_brightness(lattice(-reach, 0)) + _brightness(lattice(reach, 0)) - twice)
        return np.asarray((across + down + 6) // 12, np.uint8)

    fine, coarse = _in_blocks(detail(FINE_REACH)), _in_blocks(detail(COARSE_REACH))
    return Points(_in_blocks(centre), fine, coarse, np.array([corner]), stride)


def pick_all_over(rgba: Pixels, stride: int | None = None) -> Points:
    """A whole picture as one window. Without a `stride`, with as many points as a sample needs."""
    area = rgba.shape[0] * rgba.shape[1]
    stride = stride or max(math.ceil(math.sqrt(area / _POINTS_IN_WHOLE)), 2 if area >= 256 * 256 else 1)
    return pick_points(unpacked(np.pad(packed(rgba), MARGIN, mode="reflect")), (0, 0), stride)


def join_points(windows: Sequence[Points]) -> Points:
    """Windows of one shape and stride, as one set."""
    return Points(
        np.concatenate([window.words for window in windows]),
        np.concatenate([window.fine for window in windows]),
        np.concatenate([window.coarse for window in windows]),
        np.concatenate([window.corners for window in windows]),
        windows[0].stride,
    )


def count_points(marked: Mask) -> NDArray[np.uint8]:
    """How many are marked in each block. A block's marks make one word, which is far quicker than summing them."""
    counts: NDArray[np.uint8] = np.bitwise_count(np.packbits(marked).view(np.uint64)).reshape(marked.shape[:-1])
    return counts


def widened(marked: Mask, reach: int = 1) -> Mask:
    """The (windows, rows, columns) blocks that lie within `reach` of a marked one."""
    padded = np.pad(marked, [(0, 0), (reach, reach), (reach, reach)])
    return np.asarray(sliding_window_view(padded, (2 * reach + 1,) * 2, (1, 2)).any(axis=(-2, -1)))


def _brightness(words: Packed) -> NDArray[np.int16]:
    rgba = unpacked(words)
    total: NDArray[np.int16] = rgba[..., 0].astype(np.int16) + rgba[..., 1] + rgba[..., 2]
    return total


def _in_blocks(lattice: NDArray[Any]) -> NDArray[Any]:
    padding = [(0, -length % BLOCK_SIDE) for length in lattice.shape]
    if any(after for _, after in padding):
        lattice = np.pad(lattice, padding)  # with zeros, which are transparent
    rows, columns = (length // BLOCK_SIDE for length in lattice.shape)
    blocks = lattice.reshape(rows, BLOCK_SIDE, columns, BLOCK_SIDE).swapaxes(1, 2)
    return blocks.reshape(1, rows, columns, BLOCK_SIDE**2)
