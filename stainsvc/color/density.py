"""Optical density (OD): the natural log of how much light a pixel absorbs, compared with bare glass.

Stains add in OD, and glass is 0 in every channel, so any map that keeps 0 keeps glass.
Both functions also take tensors, and keep to float32 if they are given that.
"""

import numpy as np

from stainsvc.base.arrays import Floats, Pixels, Triple, as_floats, at_least, like, namespace

WHITE: Triple = (255.0, 255.0, 255.0)


def to_density(rgb: Pixels | Floats, glass: Triple = WHITE) -> Floats:
    """(N, 3) levels to (N, 3) OD. Level 0 counts as 1; pixels brighter than glass are negative."""
    levels = at_least(as_floats(rgb), 1)
    density: Floats = like(levels, np.log(glass)) - namespace(levels).log(levels)
    return density


def from_density(density: Floats, glass: Triple = WHITE) -> Floats:
    """(N, 3) OD to (N, 3) levels, neither rounded nor clipped."""
    levels: Floats = namespace(density).exp(like(density, np.log(glass)) - density)
    return levels
