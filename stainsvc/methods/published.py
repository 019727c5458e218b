"""Tissue pixels made up to have the numbers that a paper or a library gives for its reference image."""

from contextlib import suppress

import numpy as np

from stainsvc.base.arrays import Pixels, Triple, as_triple, to_levels
from stainsvc.base.errors import UsageError
from stainsvc.color.density import from_density
from stainsvc.color.lab import from_lab, to_lab
from stainsvc.color.stains import angle_between, unit

_COUNT = 50_000
_DENSEST = 10  # a vector has any length, but larger numbers are levels of RGB
_LEAST_ANGLE = 5  # degrees
_NEAR_ENOUGH = 1.0  # CIELAB units


def pixels_with_stains(stains: tuple[Triple, Triple], concentrations: tuple[float, float], glass: Triple) -> Pixels:
    """With the mix of nuclei, cytoplasm and stroma of typical tissue. Raises UsageError for impossible numbers."""
    vectors = np.array(stains, float)
    if not (vectors.min() >= 0 and vectors.max() <= _DENSEST and vectors.any(axis=1).all()):
        raise UsageError(f"A stain vector is the optical density of red, green and blue, each from 0 to {_DENSEST}.")
    if angle_between(*vectors) < _LEAST_ANGLE or unit(vectors[0])[0] < unit(vectors[1])[0]:
        raise UsageError("Hematoxylin absorbs clearly more red than the second stain. Check the order of the two.")
    if not all(0.05 <= each <= 6 for each in concentrations):
        raise UsageError("Concentrations are in natural-log optical density, from 0.05 to 6. Most are 1 to 2.")
    random = np.random.RandomState(0)
    share = np.clip(1.08 * random.beta(1.35, 1.75, _COUNT) - 0.045, 0, 1)  # of hematoxylin
    total = (0.62 + 1.0 * share**2) * random.gamma(5.0, 1 / 5.0, _COUNT) + 0.14
    amounts = np.column_stack([share, 1 - share]) * total[:, np.newaxis]
    amounts *= concentrations / np.percentile(amounts, 99, axis=0)
    return to_levels(from_density(amounts @ unit(vectors), glass))


def pixels_with_moments(like: Pixels, mean: Triple, deviation: Triple, glass: Triple) -> Pixels:
    """`like`, moved and stretched in CIELAB. Raises UsageError for numbers that no tissue has."""
    if not (0 < mean[0] < 100 and np.abs(mean[1:]).max() < 90 and all(0 < each < 100 for each in deviation)):
        raise UsageError(
            "L* is 0 to 100, a* and b* lie around 0, and deviations are 0 to 100. "
            "For OpenCV's 8-bit Lab, whose a and b lie around 128, add --opencv."
        )
    lab = to_lab(like)
    for _ in range(12):  # each round makes up for what the last lost by being kept inside the gamut
        pixels = to_levels(np.minimum(from_lab((lab - lab.mean(axis=0)) / lab.std(axis=0) * deviation + mean), glass))
        lab = to_lab(pixels)
        if not lab.std(axis=0).all():
            break
    if not np.abs([lab.mean(axis=0) - mean, lab.std(axis=0) - deviation]).max() <= _NEAR_ENOUGH:
        raise UsageError("No tissue on this glass can have those means and deviations. Check them, or raise --glass.")
    return pixels


def from_opencv(mean: Triple, deviation: Triple) -> tuple[Triple, Triple]:
    """OpenCV stores L* times 2.55, and a* and b* plus 128."""
    return (mean[0] / 2.55, mean[1] - 128, mean[2] - 128), (deviation[0] / 2.55, deviation[1], deviation[2])


def glass_levels(glass: float | Triple) -> Triple:
    """Raises UsageError unless it is one level or three."""
    with suppress(TypeError, ValueError):
        levels = np.broadcast_to(np.array(glass, float), 3)
        if levels.min() >= 1 and levels.max() <= 255:
            return as_triple(levels)
    raise UsageError("The glass is one level, or three for red, green and blue, from 1 to 255.")
