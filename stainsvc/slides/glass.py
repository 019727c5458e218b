"""Finding the colour of bare glass, which is the light that every stain is measured against.

Weak evidence counts by degrees, so that a pen stroke, which hides some of it, cannot tip the colour.
"""

import math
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
_HALO = 0.4  # of the detail at a point, by which sharpening may make it outshine glass
_FAR_BRIGHTER = 20  # levels beyond halos, at which what looked like glass counts for nothing
_SATURATED = 253
USUAL_GLASS = 240.0
_LEVELS, _NEARBY = np.arange(256.0), np.bartlett(2 * BAND + 1)


class Glass(NamedTuple):
    color: Triple
    points: Mask
    """Those that show it. With none, the colour is a guess: neutral, or drawn toward the little that shows."""
    doubtful: Triple | None
    """An even pink that was taken for stain, but may be tinted glass."""


def find_glass(points: Points) -> Glass:
    brightest, darkest = points.rgb.max(axis=-1), points.rgb.min(axis=-1)
    light = points.scanned & (darkest >= _DARKEST_GLASS)
    flat = light & (points.coarse <= _FLAT)
    is_open = count_points(flat) > 0.9 * flat.shape[-1]
    is_open[is_open] = np.ptp(darkest[is_open], axis=-1) <= 4 * BAND
    narrow = light & (points.fine <= _FLAT // 2)  # at low power, a gap in tissue is only a few pixels wide
    gaps = (flat | narrow) & has_tint_up_to(GAP_TINT, brightest, darkest)

    tinted, belief, doubtful = _tinted_glass(points, flat, is_open, darkest)
    color, shown = _estimate(points, gaps, tinted, is_open, brightest, darkest)
    if 0 < belief < 1:
        untinted, _ = _estimate(points, gaps, np.zeros_like(tinted), is_open, brightest, darkest)
        color = belief * color + (1 - belief) * untinted
    if shown.any() and abs(points.rgb[..., color.argmin()][shown].mean() - color.min()) > BAND / 3:
        shown[:] = False  # the colour is a blend that they do not show, and they would come out tinted
    return Glass(as_triple(color.round(1)), shown, doubtful)


def tint(color: Triple | Floats) -> float:
    """How far the darkest channel is below the brightest, from 0 to 1."""
    return float(1 - min(color) / max(color))


def has_tint_up_to(most: float, brightest: Pixels, darkest: Pixels) -> Mask:
    """For many pixels at once, from the levels of their brightest and darkest channels."""
    return brightest - darkest <= np.float32(most) * brightest


def _estimate(
    points: Points, gaps: Mask, tinted: Mask, is_open: Mask, brightest: Pixels, darkest: Pixels
) -> tuple[Floats, Mask]:
    """The colour of the glass among neutral `gaps` and `tinted` points, and the points that surely show it."""
    candidates, lit, none = tinted | gaps, points.scanned, np.zeros_like(gaps)
    if (white := candidates & (darkest >= _SATURATED)).any():
        grey = candidates & ~white & is_open[..., np.newaxis]
        lit = lit & ~(_white_fill(points, white, grey, brightest, darkest) | _white_rim(white, candidates))
        candidates &= lit
    if not candidates.any():
        return _assumed(brightest[lit]), none
    levels = darkest[candidates]
    weights = _brightest_peak(levels)
    color, level = weights @ unpacked(points.words[candidates])[:, :3], float(weights @ levels)
    # Nothing outshines glass but the halos that sharpening puts on edges; if much does, this is pale tissue.
    limit, many = max(level, float((darkest * tinted).max())) + BAND, len(levels) // 4 + 1
    brighter = lit & ~candidates & (darkest > int(limit))
    above = np.sort(darkest[brighter] - limit - _HALO * points.coarse[brighter])[::-1]
    excess, plenty = above[many : 2 * many].clip(0).sum() / many, len(levels) / _fewest(lit)
    if plenty >= 1 and not excess:
        return color, candidates & (np.abs(darkest.astype(np.int16) - round(level)) <= BAND)
    trust = min(_degree(plenty, 0.1, 0.4), max(1 - excess / _FAR_BRIGHTER, 0))
    return trust * color + (1 - trust) * _assumed(brightest[lit]), none


def _degree(value: float, none: float, full: float) -> float:
    """From 0 at `none` to 1 at `full`, in equal steps for equal ratios."""
    return min(max(math.log(value / none + 1e-9, full / none), 0), 1)


def _assumed(brightest: Pixels) -> Floats:
    """Neutral, at the 99.5th percentile if that is bright. A mean around it does not step by whole levels."""
    top = np.sort(brightest, kind="stable")[int(0.9925 * len(brightest)) : int(0.9975 * len(brightest)) + 1]
    return np.full(3, max(USUAL_GLASS, top.mean() if len(top) else 0))


def _brightest_peak(levels: Pixels) -> Floats:
    """Weights, adding up to 1, for the values around the brightest level at which a fair share of them gather."""
    counts = np.bincount(levels, minlength=256).astype(float)
    crowd = np.convolve(counts, _NEARBY, "same") + 1e-9
    uphill = np.convolve(counts * _LEVELS, _NEARBY, "same") / crowd
    for _ in range(4):  # 16 steps of mean shift
        uphill = np.interp(uphill, _LEVELS, uphill)
    # From white down, a peak starts to count at 14% of the highest, and at 28% leaves nothing to darker ones.
    reached = np.interp(np.maximum.accumulate(crowd[::-1])[::-1] / crowd.max(), (0.14, 0.28), (0, 1))
    reached[:-1] -= reached[1:]
    starts = reached.nonzero()[0]
    windows = np.interp(np.abs(_LEVELS - uphill[starts, np.newaxis]), (BAND, BAND + 1), (1, 0))
    weights: Floats = (reached[starts] / (windows @ counts)) @ windows
    return weights.take(levels)


def _tinted_glass(points: Points, flat: Mask, is_open: Mask, darkest: Pixels) -> tuple[Mask, float, Triple | None]:
    """Those of the `flat` points that are glass with a colour cast, how surely from 0 to 1, and a pink in doubt.

    Uneven light changes the brightness of glass but not its hue, whereas pale tissue shades from hue to hue.
    """
    is_wide = np.count_nonzero(is_open) > 0.15 * np.count_nonzero(count_points(points.scanned))
    flat = flat & (darkest < _SATURATED) if is_wide else flat  # white may be fill
    none, colors = np.zeros_like(flat), unpacked(points.words[flat])
    if len(colors) < _fewest(points.scanned):
        return none, 0, None
    few = colors[:: 1 + len(colors) // 4000, :3]
    # Lightness goes by green, which every stain absorbs, unless the rest is darker, as in green ink.
    color = _brightest_peak(np.minimum(few[:, 1], few[:, 0] // 2 + few[:, 2] // 2)) @ few
    if tint(color) < GAP_TINT / 2:
        return none, 0, None
    red, blue = (colors[:, channel] * np.float32(color[1] / color[channel]) / colors[:, 1] for channel in (0, 2))
    distance = np.maximum(np.abs(red - 1), np.abs(blue - 1))
    glass = none.copy()
    glass[flat] = same = distance < _SAME_HUE
    count, similar = int(np.count_nonzero(same)), int(np.count_nonzero(distance < 3 * _SAME_HUE))
    belief = _degree(count / max(similar, 1), 0.5, 0.65)
    is_mild, doubtful = tint(color) <= STRONG_TINT, None
    if belief and not (is_wide and is_mild):
        top = int(np.sort(darkest[glass], kind="stable")[int(0.99 * count)])
        belief *= _degree(np.count_nonzero(points.scanned & (darkest > top + 2 * BAND)) / count, 0.08, 0.02)
        if color.argmin() == 1:  # an even pink between cells, or in a small pool, may be cytoplasm or fluid
            in_the_open = np.count_nonzero(glass[is_open])
            extent = _degree(in_the_open / np.count_nonzero(points.scanned), 0.01, 0.03)
            openness = min(_degree(in_the_open / count, 0.2, 0.5), extent)
            openness = openness if is_mild else float(is_wide and in_the_open > 0.7 * count)
            if belief > 0.7 and belief * openness < 0.9 and tint(color) > GAP_TINT:
                doubtful = as_triple(color.round())
            belief *= openness
    return glass if belief else none, belief, doubtful


def _fewest(among: Mask) -> float:
    return max(16, 0.001 * np.count_nonzero(among))


def _white_fill(points: Points, white: Mask, grey: Mask, brightest: Pixels, darkest: Pixels) -> Mask:
    """Pure white that a scanner wrote where it did not scan: it lies beside open `grey` glass, away from tissue."""
    levels, enough = darkest[grey], 0.005 * np.count_nonzero(points.scanned)
    if len(levels) >= enough:
        weights = _brightest_peak(levels)
        level, top = round(float(weights @ levels)), round(float(weights @ brightest[grey]))
        by_tissue = (count_points(points.scanned & (darkest < 0.8 * level)) >= 8)[..., np.newaxis]
        # Pale ink on white glass is grey too, but no gap in the tissue has its colour.
        like_grey = points.scanned & (np.abs(darkest.astype(np.int16) - level) <= BAND // 2) & (brightest <= top + BAND)
        is_greyer = np.count_nonzero((levels >= level - BAND) & (levels < _SATURATED - BAND)) >= enough
        if is_greyer and np.count_nonzero(white & by_tissue) <= np.count_nonzero(like_grey & by_tissue):
            return points.scanned & (darkest > min(level + BAND, 254))
    return np.zeros_like(white)


def _white_rim(white: Mask, candidates: Mask) -> Mask:
    """A picture's edge, if it alone is pure white and the gaps inside are greyer: registration pads like that."""
    inside = np.s_[:, 2:-2, 2:-2]
    grey = np.count_nonzero(candidates[inside] & ~white[inside])
    is_rim = len(white) == 1 and grey >= 16 and np.count_nonzero(white[inside]) < 0.02 * min(grey, white.sum())
    rim = np.full_like(white, is_rim)
    rim[inside] = False
    return rim
