"""sRGB to CIELAB (D65) and back, on (N, 3) arrays or tensors. Float32 stays float32."""

import numpy as np

from stainsvc.base.arrays import Floats, Pixels, as_floats, like, mix, namespace

# Linear RGB rows to XYZ, each column divided by the white point, so that white is exactly L* 100, a* = b* = 0.
_TO_XYZ = np.array([[0.412453, 0.212671, 0.019334], [0.357580, 0.715160, 0.119193], [0.180423, 0.072169, 0.950227]])
_TO_XYZ /= _TO_XYZ.sum(axis=0)
_FROM_XYZ = np.linalg.inv(_TO_XYZ)
_TO_LAB = np.array([[0.0, 500.0, 0.0], [116.0, -500.0, 200.0], [0.0, 0.0, -200.0]])
_FROM_LAB = np.linalg.inv(_TO_LAB)
_LAB_OFFSET = np.array([16.0, 0.0, 0.0])
_KNEE = 6 / 29  # where CIELAB's cube root gives way to a straight line


def to_lab(rgb: Pixels | Floats) -> Floats:
    """Levels, 0..255 or somewhat above, to L* (0..100), a* and b*."""
    xp = namespace(rgb)
    xyz = mix(_decode(as_floats(rgb) / 255), _TO_XYZ)
    rooted = xp.where(xyz > _KNEE**3, xyz.clip(min=_KNEE**3) ** (1 / 3), xyz / (3 * _KNEE**2) + 4 / 29)
    lab: Floats = mix(rooted, _TO_LAB) - like(xyz, _LAB_OFFSET)
    return lab


def from_lab(lab: Floats, ceiling: float = 255) -> Floats:
    """L*, a*, b* to levels. A colour outside 0..`ceiling` loses saturation until it fits, and keeps its L*."""
    xp = namespace(lab)
    rooted = mix(lab + like(lab, _LAB_OFFSET), _FROM_LAB)
    xyz = xp.where(rooted > _KNEE, rooted * rooted * rooted, 3 * _KNEE**2 * (rooted - 4 / 29))
    top = float(_decode(np.array(ceiling / 255)))
    grey = xyz[..., 1:2].clip(0, top)
    tint = mix(xyz, _FROM_XYZ) - grey
    room = xp.where(tint > 0, top - grey, grey) / abs(tint).clip(min=1e-12)
    linear = (grey + tint * xp.amin(room, axis=-1, keepdims=True).clip(max=1)).clip(min=0)
    levels: Floats = 255 * xp.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear)
    return levels


def _decode(encoded: Floats) -> Floats:
    """sRGB's curve, from stored values (0..1) to linear light."""
    linear: Floats = namespace(encoded).where(encoded > 0.04045, ((encoded + 0.055) / 1.055) ** 2.4, encoded / 12.92)
    return linear
