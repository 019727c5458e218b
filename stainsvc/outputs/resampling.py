"""Changing the pixel size, one region at a time and without seams."""

import math
from collections.abc import Callable

import numpy as np
from PIL import Image

from stainsvc.base.arrays import Pixels, packed, unpacked
from stainsvc.slides.geometry import Region, Size

_SOURCE_SIDE = 2048  # about the most that is read at once
# Source pixels. A centre exactly between two gives ties, which the float32 of Pillow's box would round differently
# in each piece. This shift is far above that noise and far below what shows.
_NUDGE = 1 / 1024


def resampled_size(size: Size, factors: tuple[float, float]) -> Size:
    return max(1, round(size[0] / factors[0])), max(1, round(size[1] / factors[1]))


def read_resampled(
    read: Callable[[Region], Pixels], source: Region, factors: tuple[float, float], region: Region
) -> Pixels:
    """Opaque RGBA for `region` of a picture whose pixels are exactly `factors` times those of `source`."""
    rgba = np.empty((region.height, region.width, 4), np.uint8)
    side = max(1, int(_SOURCE_SIDE / max(factors)))
    for piece in region.pieces((side, side)):
        rgba[piece.within(region).slices] = _resample(read, source, factors, piece)
    return rgba


def _resample(read: Callable[[Region], Pixels], source: Region, factors: tuple[float, float], piece: Region) -> Pixels:
    if all(factor.is_integer() for factor in factors):
        method, reach, nudge = Image.Resampling.BOX, 0, 0.0  # the plain mean, as in the pyramid
    elif min(factors) >= 1:
        method, reach, nudge = Image.Resampling.HAMMING, math.ceil(max(factors)), _NUDGE  # a box would leave moiré
    else:
        method, reach, nudge = Image.Resampling.BICUBIC, 2 * math.ceil(max(factors)), _NUDGE
    left, top = piece.x * factors[0] + nudge, piece.y * factors[1] + nudge
    right, bottom = left + piece.width * factors[0], top + piece.height * factors[1]
    x, y = math.floor(left) - reach, math.floor(top) - reach
    wanted = Region(x, y, math.ceil(right) + reach - x, math.ceil(bottom) + reach - y)
    present = wanted.overlap(source)
    pixels = unpacked(np.pad(packed(read(present)), present.margins_in(wanted), "edge"))
    image = Image.frombuffer("RGBX", (wanted.width, wanted.height), pixels, "raw", "RGBX", 0, 1)
    return np.asarray(image.resize((piece.width, piece.height), method, (left - x, top - y, right - x, bottom - y)))
