"""Finding the colour of bare glass, which is the light that every stain is measured against."""

from typing import NamedTuple

import numpy as np

from stainsvc.base.arrays import Floats, Mask, Pixels, Triple, as_triple, unpacked
from stainsvc.slides.points import Points, count_points

STRONG_TINT = 0.16
"""A `tint` from which a smooth background may as well be colloid or fluid as glass."""

_DARKEST_GLASS = 120  # levels
_FLAT = 8  # the most detail, in levels, that sensor noise and compression leave on glass
GAP_TINT = 0.06  # up to which even a small gap in tissue counts as glass
_SAME_HUE = 0.03  # in the ratios of red and blue to green
BAND = 6  # levels either side of the commonest brightness
_SATURATED = 253
USUAL_GLASS = 240.0


class Glass(NamedTuple):
    color: Triple
    points: Mask
    """Those that show it. With none, the colour is assumed neutral."""
    doubtful: Triple | None
    """An even pink that was taken for stain, but may be tinted glass."""


def find_glass(points: Points) -> Glass:
    brightest, darkest = points.rgb.max(axis=-1), points.rgb.min(axis=-1)
    flat = points.scanned & (points.coarse <= _FLAT) & (darkest >= _DARKEST_GLASS)
    is_open = count_points(flat) > 0.9 * flat.shape[-1]
    is_open[is_open] = np.ptp(darkest[is_open], axis=-1) <= 4 * BAND
    tinted, doubtful = _tinted_glass(points, flat, is_open, darkest)
    candidates = tinted | (flat & has_tint_up_to(GAP_TINT, brightest, darkest))

    white = candidates & (darkest >= _SATURATED)
    fill = _white_fill(points, white, candidates & is_open[..., np.newaxis], darkest) | _white_rim(white, candidates)
    candidates &= ~fill
    lit = points.scanned & ~fill
    if np.count_nonzero(candidates) >= _fewest(lit):
        level = _brightest_peak(darkest[candidates])
        brighter = lit & ~candidates & (darkest > max(level, int((darkest * tinted).max())) + 3 * BAND)
        # Nothing is brighter than glass; if much is, this is pale tissue.
        if np.count_nonzero(brighter) < 0.25 * np.count_nonzero(candidates):
            shown = candidates & (np.abs(darkest.astype(np.int16) - level) <= BAND)
            color = np.array([points.rgb[..., channel][shown].mean() for channel in range(3)])
            return Glass(as_triple(color.round(1)), shown, doubtful)
    assumed = max(USUAL_GLASS, float(np.percentile(brightest[lit], 99.5).round(1))) if lit.any() else USUAL_GLASS
    return Glass((assumed, assumed, assumed), np.zeros_like(lit), doubtful)


def tint(color: Triple | Floats) -> float:
    """How far the darkest channel is below the brightest, from 0 to 1."""
    return float(1 - min(color) / max(color))


def has_tint_up_to(most: float, brightest: Pixels, darkest: Pixels) -> Mask:
    """For many pixels at once, from the levels of their brightest and darkest channels."""
    return brightest - darkest <= np.float32(most) * brightest


def _brightest_peak(levels: Pixels) -> int:
    """The brightest level around which a fair share of the values gather."""
    crowd = np.convolve(np.bincount(levels, minlength=256), np.bartlett(2 * BAND + 1), mode="same")
    level = int(np.flatnonzero(crowd >= 0.2 * crowd.max())[-1])
    while crowd[level - 1] > crowd[level]:
        level -= 1
    return level


def _tinted_glass(points: Points, flat: Mask, is_open: Mask, darkest: Pixels) -> tuple[Mask, Triple | None]:
    """Those of the `flat` points that are glass with a colour cast; or none, and the colour that may be.

    Uneven light changes the brightness of glass but not its hue, whereas pale tissue shades from hue to hue.
    """
    is_wide = np.count_nonzero(is_open) > 0.15 * np.count_nonzero(count_points(points.scanned))
    flat = flat & (darkest < _SATURATED) if is_wide else flat  # white may be fill
    none, colors = np.zeros_like(flat), unpacked(points.words[flat])
    if len(colors) < _fewest(points.scanned):
        return none, None
    few = colors[:: 1 + len(colors) // 4000, :3]
    # Lightness goes by green, which every stain absorbs.
    color = few[np.abs(few[:, 1].astype(np.int16) - _brightest_peak(few[:, 1])) <= BAND].mean(axis=0)
    if tint(color) < GAP_TINT / 2:
        return none, None
    red, blue = (colors[:, channel] * np.float32(color[1] / color[channel]) / colors[:, 1] for channel in (0, 2))
    distance = np.maximum(np.abs(red - 1), np.abs(blue - 1))
    glass = none.copy()
    glass[flat] = same = distance < _SAME_HUE
    count = np.count_nonzero(same)
    if count <= 0.6 * np.count_nonzero(distance < 3 * _SAME_HUE):
        return none, None
    is_mild = tint(color) <= STRONG_TINT
    if is_wide and is_mild:
        return glass, None
    brighter = points.scanned & (points.rgb[..., 1] > np.percentile(colors[same, 1], 99) + 2 * BAND)
    if np.count_nonzero(brighter) >= 0.02 * count:
        return none, None
    # An even pink between cells is more likely to be cytoplasm or fluid.
    in_the_open = np.count_nonzero(glass[is_open]) / count
    if color.argmin() == 1 and not (in_the_open > 0.5 if is_mild else is_wide and in_the_open > 0.7):
        return none, as_triple(color.round()) if tint(color) > GAP_TINT else None
    return glass, None


def _fewest(among: Mask) -> float:
    return max(16, 0.001 * np.count_nonzero(among))


def _white_fill(points: Points, white: Mask, open_glass: Mask, darkest: Pixels) -> Mask:
    """Pure white that a scanner wrote where it did not scan: it lies beside greyer glass, away from tissue."""
    grey = open_glass & (darkest < _SATURATED - BAND)
    if np.count_nonzero(grey) >= 0.005 * np.count_nonzero(points.scanned) > 0 and white.any():
        level = _brightest_peak(darkest[grey])
        by_tissue = (count_points(points.scanned & (darkest < 0.8 * level)) >= 8)[..., np.newaxis]
        like_grey = points.scanned & (np.abs(darkest.astype(np.int16) - level) <= BAND // 2)
        if np.count_nonzero(white & by_tissue) <= np.count_nonzero(like_grey & by_tissue):
            return points.scanned & (darkest > level + BAND)
    return np.zeros_like(white)


def _white_rim(white: Mask, candidates: Mask) -> Mask:
    """A picture's edge, if it alone is pure white and the gaps inside are greyer: registration pads like that."""
    inside = np.s_[:, 2:-2, 2:-2]
    grey = np.count_nonzero(candidates[inside] & ~white[inside])
    is_rim = len(white) == 1 and grey >= 16 and np.count_nonzero(white[inside]) < 0.02 * min(grey, white.sum())
    rim = np.full_like(white, is_rim)
    rim[inside] = False
    return rim
