"""Seeing to it that more stain never comes out lighter.

Estimated stains are mixtures of the real ones. Adding real eosin therefore reads as some less hematoxylin,
and a map that pulls the two far apart, in hue or in gain, can make that brighten the pixel.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from stainsvc.base.arrays import Floats, Triple, mix
from stainsvc.color.colormap import ColorMap
from stainsvc.color.density import from_density
from stainsvc.color.lab import to_lab

M = TypeVar("M", bound=ColorMap)

_STEPS = 24  # concentrations of each stain
_AMOUNTS = np.indices((_STEPS, _STEPS)).reshape(2, -1).T * (2.5 / (_STEPS - 1))  # up to the densest nuclei
_SHARES = np.linspace(1, 0, 11).tolist()
_UNSEEN = 0.35  # levels


def boldest_darkening(build: Callable[[float], M], glass: Triple, stain_matrices: Sequence[Floats]) -> M:
    """The first of `build(1)`, `build(0.9)`, ... `build(0)` that no stain brightens, or else the nearest to it."""
    tried = []
    for share in _SHARES:
        candidate = build(share)
        tried.append((max(lightening(candidate, glass, stains) for stains in stain_matrices), candidate))
        if tried[-1][0] < _UNSEEN:
            break
    return min(tried, key=lambda each: each[0])[1]


def lightening(colormap: ColorMap, glass: Triple, stains: Floats) -> float:
    """The most, in levels, by which adding either stain to a mixture raises the result's mean level or its L*."""
    mapped = colormap.map_colors(from_density(mix(_AMOUNTS, stains), glass)).clip(0, 255)
    brightness = np.array([mapped.sum(axis=1) / 3, 2.55 * to_lab(mapped)[:, 0]]).reshape(2, _STEPS, _STEPS)
    return float(max((brightness - np.minimum.accumulate(brightness, axis)).max() for axis in (1, 2)))
