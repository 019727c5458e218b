"""Percentiles by sorting. NumPy's own spends longer on preparing than on a few thousand values."""

import numpy as np
from numpy.typing import ArrayLike

from stainsvc.base.arrays import Floats


def percentile(values: Floats, percent: ArrayLike) -> Floats:
    """As `np.percentile(values, percent, axis=0)`, for at least one value and no NaN."""
    ordered, last = np.sort(values.T), len(values) - 1
    place = np.multiply(percent, last / 100)
    below = place.astype(np.intp)
    lower, upper = ordered[..., below], ordered[..., np.minimum(below + 1, last)]
    between: Floats = (lower + (upper - lower) * (place - below)).T
    return between
