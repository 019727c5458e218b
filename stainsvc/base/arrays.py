"""Names for the kinds of array that cross package borders."""

import sys
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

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


def copy_rgb(source: Pixels | Floats, target: Pixels | Floats) -> None:
    """The first three channels, one by one: several times faster than one assignment with an inner loop of three."""
    for channel in range(3):
        target[..., channel] = source[..., channel]


def with_alpha(rgb: Pixels) -> Pixels:
    """An opaque RGBA copy of (..., 3) pixels."""
    rgba = np.full((*rgb.shape[:-1], 4), 255, np.uint8)
    copy_rgb(rgb, rgba)
    return rgba


def without_alpha(rgba: Pixels) -> Pixels:
    """A contiguous RGB copy."""
    rgb = np.empty((*rgba.shape[:-1], 3), np.uint8)
    copy_rgb(rgba, rgb)
    return rgb


def flat_levels(rgb: Pixels) -> Pixels:
    """For a kernel: contiguous, and a read-only view, so that numba compiles for one kind of array only."""
    levels = np.ascontiguousarray(rgb).reshape(-1)
    levels.flags.writeable = False
    return levels


@cache
def reuse_freed_memory() -> None:
    """glibc keeps freed blocks for reuse only up to the largest size that it has seen freed, at most 32 MB.

    Until then, each temporary array goes back to the system and is faulted in again, which can triple a patch's time.
    """
    np.empty(30_000_000, np.uint8)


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


def is_tensor(value: object) -> bool:
    """Without importing torch: whoever has a tensor has done that."""
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def namespace(array: object) -> Any:
    """NumPy, or torch for a tensor. A formula that keeps to what both spell alike serves both."""
    return np if isinstance(array, np.ndarray) or not is_tensor(array) else sys.modules["torch"]


def like(array: Floats, values: ArrayLike) -> Floats:
    """`values` with the type, precision and device of `array`."""
    converted: Floats = namespace(array).asarray(np.array(values), dtype=array.dtype, device=array.device)
    return converted


def at_least(values: Floats, floor: float) -> Floats:
    """Of an array or a tensor. NumPy clips between two numbers twice as fast as it takes a maximum with one."""
    return values.clip(floor, np.inf)


def as_floats(rgb: Pixels | Floats) -> Floats:
    """Tensors and float32 stay as they are, and all else becomes float64. Each channel of an array is contiguous."""
    if is_tensor(rgb):
        return rgb  # type: ignore[return-value]
    array = np.asarray(rgb)
    return np.asarray(array, np.float32 if array.dtype == np.float32 else np.float64, order="F")


def mix(rows: Floats, matrix: Floats) -> Floats:
    """`rows @ matrix`, with each column of the result contiguous.

    NumPy is several times faster on (N, 3) arrays laid out that way, and keeps the layout.
    `rows` may be a tensor, and both may have a batch axis in front.
    """
    if rows.ndim == 1:
        return rows @ like(rows, matrix)
    return (like(rows, matrix).mT @ rows.mT).mT
