"""sRGB to CIELAB (D65) and back, on (N, 3) arrays or tensors. Float32 stays float32."""

from functools import lru_cache

import numpy as np

from stainsvc.base.arrays import Floats, Pixels, as_floats, at_least, mix, namespace

# Linear RGB rows to XYZ, each column divided by the white point, so that white is exactly L* 100, a* = b* = 0.
_TO_XYZ = np.array([[0.412453, 0.212671, 0.019334], [0.357580, 0.715160, 0.119193], [0.180423, 0.072169, 0.950227]])
_TO_XYZ /= _TO_XYZ.sum(axis=0)
_FROM_XYZ = np.linalg.inv(_TO_XYZ)
_TO_LAB = np.array([[0.0, 500.0, 0.0], [116.0, -500.0, 200.0], [0.0, 0.0, -200.0]])
_FROM_LAB = np.linalg.inv(_TO_LAB)
_KNEE = 6 / 29  # where CIELAB's cube root gives way to a straight line


def to_lab(rgb: Pixels | Floats) -> Floats:
    """Levels, 0..255 or somewhat above, to L* (0..100), a* and b*."""
    xyz = mix(_decode(as_floats(rgb)), _TO_XYZ)
    rooted = _bend(_cube_root(xyz), xyz, _KNEE**3, 1 / (3 * _KNEE**2), 4 / 29)
    lab: Floats = mix(rooted, _TO_LAB)
    lab[..., 0] -= 16
    return lab


def from_lab(lab: Floats, ceiling: float = 255) -> Floats:
    """L*, a*, b* to levels. A colour outside 0..`ceiling` loses saturation until it fits, and keeps its L*."""
    xp = namespace(lab)
    rooted = mix(lab, _FROM_LAB) + 16 / 116
    xyz = _bend(rooted * rooted * rooted, rooted, _KNEE, 3 * _KNEE**2, -3 * _KNEE**2 * 4 / 29)
    top = _decoded_level(ceiling)
    grey = xyz[..., 1:2].clip(0, top)
    tint = mix(xyz, _FROM_XYZ) - grey
    above, below = xp.amax(tint, axis=-1, keepdims=True), -xp.amin(tint, axis=-1, keepdims=True)
    room = xp.minimum((top - grey) / at_least(above, 1e-12), grey / at_least(below, 1e-12))
    linear = at_least(grey + tint * room.clip(0, 1), 1e-12)
    return _bend(_power(linear, 1 / 2.4) * (255 * 1.055) - 255 * 0.055, linear, 0.0031308, 255 * 12.92)


def _decode(levels: Floats) -> Floats:
    """sRGB's curve, from levels to linear light, in which white is 1."""
    curve = _power(at_least(levels, 1) * (1 / 255 / 1.055) + 0.055 / 1.055, 2.4)
    return _bend(curve, levels, 255 * 0.04045, 1 / 255 / 12.92)


@lru_cache(maxsize=64)
def _decoded_level(level: float) -> float:
    return float(_decode(np.array([level], float))[0])


def _bend(curve: Floats, values: Floats, knee: float, slope: float, start: float = 0) -> Floats:
    """`curve`, but a straight line where `values` are no more than `knee`."""
    bent: Floats = namespace(curve).where(values > knee, curve, values * slope + start)
    return bent


def _power(positive: Floats, exponent: float) -> Floats:
    """A third quicker than `**`."""
    xp = namespace(positive)
    power: Floats = xp.exp(xp.log(positive) * exponent)
    return power


def _cube_root(values: Floats) -> Floats:
    """torch has none, and NumPy's is five times as fast as a power."""
    root: Floats = np.cbrt(values) if isinstance(values, np.ndarray) else at_least(values, 1e-12) ** (1 / 3)
    return root
