"""sRGB to CIELAB (D65) and back, on (N, 3) arrays or tensors, or channel by channel. Float32 stays float32."""

from functools import lru_cache
from typing import TypeAlias

import numpy as np

from stainsvc.base.arrays import Floats, Pixels, Triple, as_floats, as_triple
from stainsvc.base.formulas import (
    Channel,
    channels_of,
    clipped,
    cube_root,
    formula,
    larger,
    power,
    rows_of,
    smaller,
    where,
)

Channels: TypeAlias = tuple[Channel, Channel, Channel]

# Linear RGB to XYZ, each row divided by the white point, so that white is exactly L* 100, a* = b* = 0.
_PRIMARIES = np.array([[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]])
_PRIMARIES /= _PRIMARIES.sum(axis=1, keepdims=True)
_TO_X, _TO_Y, _TO_Z = map(as_triple, _PRIMARIES)
_TO_RED, _TO_GREEN, _TO_BLUE = map(as_triple, np.linalg.inv(_PRIMARIES))
_KNEE = 6 / 29  # where CIELAB's cube root gives way to a straight line
_TOE = 3 * _KNEE**2  # that line's slope


def to_lab(rgb: Pixels | Floats) -> Floats:
    """Levels, 0..255 or somewhat above, to L* (0..100), a* and b*."""
    lab: Floats = rows_of(lab_of_light(*channels_of(light_of(as_floats(rgb)))))
    return lab


def from_lab(lab: Floats, ceiling: float = 255) -> Floats:
    """L*, a*, b* to levels. A colour outside 0..`ceiling` loses saturation until it fits, and keeps its L*."""
    levels: Floats = level_of(rows_of(light_of_lab(*channels_of(lab), light_of_level(ceiling))))
    return levels


@formula
def light_of(levels: Channel) -> Channel:
    """sRGB's curve, from levels to linear light, in which white is 1."""
    curve = power(levels * (1 / 255 / 1.055) + 0.055 / 1.055, 2.4)
    return where(levels > 255 * 0.04045, curve, levels * (1 / 255 / 12.92))


@lru_cache(maxsize=64)
def light_of_level(level: float) -> float:
    return float(light_of(np.array([level], float))[0])


@formula
def level_of(light: Channel) -> Channel:
    curve = power(light, 1 / 2.4) * (255 * 1.055) - 255 * 0.055
    return where(light > 0.0031308, curve, clipped(light, 0, 1) * (255 * 12.92))


@formula
def lab_of_light(red: Channel, green: Channel, blue: Channel) -> Channels:
    x = _root(_weighted(red, green, blue, _TO_X))
    y = _root(_weighted(red, green, blue, _TO_Y))
    z = _root(_weighted(red, green, blue, _TO_Z))
    return 116 * y - 16, 500 * (x - y), 200 * (y - z)


@formula
def light_of_lab(lightness: Channel, a: Channel, b: Channel, top: float) -> Channels:
    """With each channel from 0 to `top`."""
    rooted = (lightness + 16) * (1 / 116)
    x, y, z = _cube(rooted + a * (1 / 500)), _cube(rooted), _cube(rooted - b * (1 / 200))
    grey = clipped(y, 0, top)
    red = _weighted(x, y, z, _TO_RED) - grey
    green = _weighted(x, y, z, _TO_GREEN) - grey
    blue = _weighted(x, y, z, _TO_BLUE) - grey
    above = clipped(larger(larger(red, green), blue), 1e-12, 1e12)
    below = clipped(-smaller(smaller(red, green), blue), 1e-12, 1e12)
    room = clipped(smaller((top - grey) / above, grey / below), 0, 1)
    return grey + red * room, grey + green * room, grey + blue * room


@formula
def _weighted(first: Channel, second: Channel, third: Channel, weights: Triple) -> Channel:
    of_first, of_second, of_third = weights
    return first * of_first + second * of_second + third * of_third


@formula
def _root(value: Channel) -> Channel:
    return where(value > _KNEE * _KNEE * _KNEE, cube_root(value), value * (1 / _TOE) + 4 / 29)


@formula
def _cube(root: Channel) -> Channel:
    return where(root > _KNEE, root * root * root, (root - 4 / 29) * _TOE)
