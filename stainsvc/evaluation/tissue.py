"""Which pixels are measured. They are chosen before normalizing, so they are the same for every method."""

import numpy as np
from numpy.typing import NDArray

from stainsvc.base.arrays import Pixels, Triple
from stainsvc.color.density import to_density
from stainsvc.slides.blocks import STAINED

_LOOKED_AT = 30_000


def tissue_places(pixels: Pixels, glass: Triple) -> NDArray[np.intp]:
    """Seeded indices of stained ones among (N, 3) pixels; at least one."""
    places = np.random.RandomState(0).randint(len(pixels), size=_LOOKED_AT)
    strength = to_density(pixels[places], glass).max(axis=1)
    stained: NDArray[np.intp] = places[strength >= min(STAINED, strength.max())]
    return stained
