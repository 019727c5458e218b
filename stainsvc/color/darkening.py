"""Seeing to it that more stain never comes out lighter.

Estimated stains are mixtures of the real ones. Adding real eosin therefore reads as some less hematoxylin,
and a map that pulls the two far apart, in hue or in gain, can make that brighten the pixel.
"""

from collections.abc import Callable, Sequence

import numpy as np

from stainsvc.base.arrays import Floats, Triple, mix
from stainsvc.color.colormap import ColorMap
from stainsvc.color.density import from_density
from stainsvc.color.lab import to_lab
from stainsvc.color.stains import unmixing

_STEPS = 24  # concentrations of each stain
_AMOUNTS = np.indices((_STEPS, _STEPS)).reshape(2, -1).T * (2.5 / (_STEPS - 1))  # up to the densest nuclei
_SHARE_STEP = 0.1
_SHARES = [_SHARE_STEP * step for step in range(10, -1, -1)]
_UNSEEN = 0.25, 0.1  # levels, at shares of 0 and 1; were they equal, a change that hardly helps would be all or nothing


def shortfall(real: Floats, source: Floats, wanted: Floats, residual_gain: float) -> Floats:
    """What to add to the `wanted` stains for more of either `real` stain to let through no more light of any colour."""
    lacking: Floats = np.zeros_like(wanted)
    for amounts in (real @ unmixing(source), np.diag((real * source).sum(axis=1))):  # in a mixture, and alone
        restained = amounts @ wanted + residual_gain * (real - amounts @ source)
        lacking = np.maximum(lacking, -restained / np.maximum(amounts.diagonal(), 0.1)[:, np.newaxis])
    return lacking


def boldest_share(build: Callable[[float], ColorMap], glass: Triple, stain_matrices: Sequence[Floats]) -> float:
    """The largest share of a change, from 0 to 1, at which no stain visibly brightens `build(share)`; or else the best.

    It is interpolated between those tried, so that a slightly different sample cannot make the result jump.
    """
    excess: list[float] = []
    for share in _SHARES:
        candidate, unseen = build(share), float(np.interp(share, (0, 1), _UNSEEN))
        excess.append(max(lightening(candidate, glass, stains) for stains in stain_matrices) - unseen)
        if excess[-1] <= 0:
            room = 0 if len(excess) == 1 else excess[-1] / (excess[-1] - excess[-2])
            return share + _SHARE_STEP * room**2  # squared, to leave a margin for the mixtures between those tried
    return _SHARES[excess.index(min(excess))]


def lightening(colormap: ColorMap, glass: Triple, stains: Floats) -> float:
    """The most, in levels, by which adding either stain to a mixture raises the result's mean level or its L*."""
    mapped = colormap.map_colors(from_density(mix(_AMOUNTS, stains), glass)).clip(0, 255)
    brightness = np.array([mapped.sum(axis=1) / 3, 2.55 * to_lab(mapped)[:, 0]]).reshape(2, _STEPS, _STEPS)
    return float(max((brightness - np.minimum.accumulate(brightness, axis)).max() for axis in (1, 2)))
