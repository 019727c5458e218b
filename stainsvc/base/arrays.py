"""Names for the kinds of array that cross package borders."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Pixels: TypeAlias = NDArray[np.uint8]
"""Stored colour values, channels last: RGB, or RGBA where alpha 0 marks what was never scanned."""

Packed: TypeAlias = NDArray[np.uint32]
"""RGBA pixels as one little-endian word each: red is the lowest byte, alpha the highest."""

Floats: TypeAlias = NDArray[np.floating]
Mask: TypeAlias = NDArray[np.bool_]
Triple: TypeAlias = tuple[float, float, float]

OPAQUE = np.uint32(0xFF000000)


def packed(rgba: Pixels) -> Packed:
    """View (..., 4) pixels as (...) words. Shares memory."""
    return rgba.view(np.uint32)[..., 0]


def unpacked(words: Packed) -> Pixels:
    """View (...) words as (..., 4) pixels. Shares memory."""
    return words[..., np.newaxis].view(np.uint8)


def with_alpha(rgb: Pixels) -> Pixels:
    """An opaque RGBA copy of (..., 3) pixels."""
    rgba = np.full((*rgb.shape[:-1], 4), 255, np.uint8)
    for channel in range(3):  # several times faster than one assignment with an inner loop of three
        rgba[..., channel] = rgb[..., channel]
    return rgba


def without_alpha(rgba: Pixels) -> Pixels:
    """A contiguous RGB copy."""
    rgb = np.empty((*rgba.shape[:-1], 3), np.uint8)
    for channel in range(3):
        rgb[..., channel] = rgba[..., channel]
    return rgb


def to_levels(values: Floats) -> Pixels:
    """Round and clip to 0..255."""
    return np.rint(np.clip(values, 0, 255)).astype(np.uint8)


def over_glass(rgba: Pixels, glass: Triple) -> Pixels:
    """RGB, with glass showing through wherever the pixels are transparent."""
    if rgba[..., 3].min(initial=255) == 255:
        return without_alpha(rgba)
    alpha = rgba[..., 3:] / 255
    return to_levels(rgba[..., :3] * alpha + np.array(glass) * (1 - alpha))


def as_triple(values: Floats) -> Triple:
    first, second, third = values.tolist()
    return first, second, third


def mix(rows: Floats, matrix: Floats) -> Floats:
    """`rows @ matrix`, with each column of the result contiguous.

    NumPy is several times faster on (N, 3) arrays laid out that way, and keeps the layout.
    """
    return (matrix.T.astype(rows.dtype) @ rows.T).T
