"""Optical density (OD): the natural log of how much light a pixel absorbs, compared with bare glass.

Stains add in OD, and glass is 0 in every channel, so any map that keeps 0 keeps glass.
"""

import numpy as np

from stainsvc.base.arrays import Floats, Pixels, Triple

WHITE: Triple = (255.0, 255.0, 255.0)


def to_density(rgb: Pixels | Floats, glass: Triple = WHITE) -> Floats:
    """(N, 3) levels to (N, 3) OD. Level 0 counts as 1; pixels brighter than glass are negative."""
    levels = np.maximum(np.asfortranarray(rgb), 1, dtype=np.float64)
    density: Floats = np.log(glass) - np.log(levels, out=levels)
    return density


def from_density(density: Floats, glass: Triple = WHITE) -> Floats:
    """(N, 3) OD to (N, 3) levels, neither rounded nor clipped."""
    levels: Floats = np.exp(np.log(glass) - density)
    return levels
