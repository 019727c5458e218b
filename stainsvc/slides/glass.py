"""Finding the colour of bare glass, which is the light that every stain is measured against."""

import numpy as np

from stainsvc.base.arrays import Floats, Mask, Pixels, Triple, as_triple
from stainsvc.slides.points import Points

_DARKEST_GLASS = 120  # levels
_FLAT = 8  # the most detail, in levels, that sensor noise and compression leave on glass
_OPEN_TINT = 0.16  # how far channels may differ, relative to the brightest, in a wide expanse of glass...
_GAP_TINT = 0.06  # ...and in a gap, which pale tissue or fluid may pass for
_BAND = 6  # levels either side of the commonest brightness
_SATURATED = 253
_USUAL_GLASS = 240.0


def find_glass(points: Points) -> tuple[Triple, Mask]:
    """The glass colour, and the points that show it. With no such points, the colour is assumed neutral."""
    brightest, darkest = points.rgb.max(axis=-1), points.rgb.min(axis=-1)
    tint = (brightest - darkest) / np.maximum(brightest, 1).astype(np.float32)
    flat = points.scanned & (points.coarse <= _FLAT) & (darkest >= _DARKEST_GLASS)
    even = np.ptp(darkest, axis=-1) <= 4 * _BAND
    is_open = (even & (flat.mean(axis=-1) > 0.9))[..., np.newaxis]
    candidates = flat & (tint <= _GAP_TINT)
    if np.count_nonzero(is_open) > 0.15 * np.count_nonzero(points.scanned.any(axis=-1)):
        tinted = flat & is_open & (tint <= _OPEN_TINT)
        if tinted.any() and _stands_apart(_brightest_peak(darkest[tinted]), darkest[points.scanned]):
            candidates |= tinted

    fill = _white_fill(points, candidates & (darkest >= _SATURATED), candidates & is_open, darkest)
    candidates &= ~fill
    lit = points.scanned & ~fill
    if np.count_nonzero(candidates) >= max(16, 0.001 * np.count_nonzero(lit)):
        level = _brightest_peak(darkest[candidates])
        # Nothing is brighter than glass; if much is, this is pale tissue.
        if np.count_nonzero(lit & (darkest > level + 3 * _BAND)) < 0.25 * np.count_nonzero(candidates):
            shown = candidates & (np.abs(darkest.astype(np.int16) - level) <= _BAND)
            return as_triple(np.array([points.rgb[..., channel][shown].mean() for channel in range(3)]).round(1)), shown
    assumed = max(_USUAL_GLASS, float(np.percentile(brightest[lit], 99.5).round(1))) if lit.any() else _USUAL_GLASS
    return (assumed, assumed, assumed), np.zeros_like(lit)


def _crowd(levels: Pixels) -> Floats:
    """A histogram over the 256 levels, smoothed over sensor noise."""
    return np.convolve(np.bincount(levels, minlength=256), np.bartlett(2 * _BAND + 1), mode="same")


def _brightest_peak(levels: Pixels) -> int:
    """The brightest level around which a fair share of the values gather."""
    crowd = _crowd(levels)
    level = int(np.flatnonzero(crowd >= 0.2 * crowd.max())[-1])
    while crowd[level - 1] > crowd[level]:
        level -= 1
    return level


def _stands_apart(level: int, levels: Pixels) -> bool:
    """Few points are somewhat darker than glass, however uneven its light. Pale tissue shades into the rest."""
    crowd = _crowd(levels)
    return bool(crowd[level - 5 * _BAND : level].min() < 0.25 * crowd[level])


def _white_fill(points: Points, white: Mask, open_glass: Mask, darkest: Pixels) -> Mask:
    """Pure white that a scanner wrote where it did not scan: it lies beside greyer glass, away from tissue."""
    grey = open_glass & (darkest < _SATURATED - _BAND)
    if np.count_nonzero(grey) >= 0.005 * np.count_nonzero(points.scanned) > 0 and white.any():
        level = _brightest_peak(darkest[grey])
        by_tissue = (np.count_nonzero(points.scanned & (darkest < 0.8 * level), axis=-1) >= 8)[..., np.newaxis]
        like_grey = points.scanned & (np.abs(darkest.astype(np.int16) - level) <= _BAND // 2)
        if np.count_nonzero(white & by_tissue) <= np.count_nonzero(like_grey & by_tissue):
            return points.scanned & (darkest > level + _BAND)
    return np.zeros_like(white)
