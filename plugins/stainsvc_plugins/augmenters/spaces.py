"""Colour spaces that only augmenters use. Arrays or tensors, with channels last."""

import numpy as np

from stainsvc.base.arrays import Floats, at_least, like, mix, namespace
from stainsvc.color.density import from_density, to_density
from stainsvc.color.stains import DAB, EOSIN, HEMATOXYLIN

_FROM_HED = np.array([HEMATOXYLIN, EOSIN, DAB])
_TO_HED = np.linalg.inv(_FROM_HED)
_CHANNEL_TURNS = np.array([[1], [0], [2]]) / 3  # which bring red's, green's and blue's own hue to 0


def to_hed(rgb: Floats) -> Floats:
    """Levels to amounts of Ruifrok's hematoxylin, eosin and DAB, in natural-log density on white."""
    return mix(to_density(rgb), _TO_HED)


def from_hed(amounts: Floats) -> Floats:
    return from_density(mix(amounts, _FROM_HED))


def to_hsv(rgb: Floats) -> Floats:
    """Levels to hue, saturation and value, each 0..1. Hue is 0 at green, so that no stain lies where it wraps."""
    xp = namespace(rgb)
    red, green, blue = rgb[..., 0], rgb[..., 1], rgb[..., 2]
    value = xp.amax(rgb, axis=-1)
    chroma = value - xp.amin(rgb, axis=-1)
    scale = 1 / at_least(chroma, 1e-6)
    sixths = xp.where(blue == value, 2 + (red - green) * scale, (blue - red) * scale)
    sixths = xp.where(red == value, 4 + (green - blue) * scale, sixths)
    hsv: Floats = xp.stack([_turn(sixths / 6), chroma / at_least(value, 1e-6), value / 255], axis=-2).mT
    return hsv


def from_hsv(hsv: Floats) -> Floats:
    """Any hue wraps around, and saturation and value are clipped."""
    hue, saturation, value = hsv[..., 0:1], hsv[..., 1:2].clip(0, 1), hsv[..., 2:3].clip(0, 1)
    from_opposite = _turn((hue.mT + like(hsv, _CHANNEL_TURNS)).mT) - 0.5
    levels: Floats = 255 * value * (1 - saturation * (2 - 6 * abs(from_opposite)).clip(0, 1))
    return levels


def _turn(hue: Floats) -> Floats:
    wrapped: Floats = hue - namespace(hue).floor(hue)  # several times faster than the remainder
    return wrapped
