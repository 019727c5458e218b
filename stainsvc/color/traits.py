"""A slide's staining in three numbers, by which slides can be compared."""

import numpy as np

from stainsvc.base.arrays import Floats

USUAL_SPREAD = np.array([0.1, 0.03, 0.3])
"""The standard deviation of each trait among one lab's slides. The first varies with the share of nuclei."""

TRAIT_WORDS = (("pinker", "bluer"), ("more violet", "browner"), ("paler", "darker"))
"""For less and for more of each."""


def traits(density: Floats) -> Floats:
    """Of (..., 3) mean tissue OD: half the logs of red over green and of blue over green, and the log of green."""
    red, green, blue = np.moveaxis(np.log(np.maximum(density, 0.01)), -1, 0)
    return np.stack([(red - green) / 2, (blue - green) / 2, green], axis=-1)
