"""Finding the two stain vectors of (N, 3) tissue optical densities."""

import numpy as np

from stainsvc.base.arrays import Floats, mix
from stainsvc.color.stains import EOSIN, HEMATOXYLIN, concentrations, hematoxylin_first, unit

_TEXTBOOK_HE = np.array([HEMATOXYLIN, EOSIN])
_OFF_PLANE = 8  # standard deviations along the plane's lesser axis; real tissue's mean lies within a few
_MAX_ITERATIONS = 500
_SETTLED = 1e-5  # the largest change in any entry of the stain matrix


def macenko_stains(density: Floats, percentile: float = 1.0) -> Floats:
    """The near-extreme directions in the plane of most variance.

    Macenko et al., A method for normalizing histology slides for quantitative analysis, 2009.
    """
    mean = density.mean(axis=0)
    centred = density - mean
    variances, vectors = np.linalg.eigh(centred.T @ centred / len(density))
    if (vectors[:, 0] @ mean) ** 2 > _OFF_PLANE**2 * variances[1]:
        # Two flat colours vary along a line only, so noise chose the plane. Take the one that holds them both.
        _, vectors = np.linalg.eigh(density.T @ density)
    plane = _facing(vectors[:, 1:].T, mean)
    along, across = mix(density, plane.T).T
    extremes = np.percentile(np.arctan2(across, along), [percentile, 100 - percentile])
    stains = np.column_stack([np.cos(extremes), np.sin(extremes)]) @ plane
    return hematoxylin_first(unit(np.maximum(stains, 0)))


def _facing(plane: Floats, direction: Floats) -> Floats:
    """Turn a plane's two axes so that the first faces `direction`, and angles near it cannot wrap around."""
    cosine, sine = unit(plane @ direction)
    turned: Floats = np.array([[cosine, sine], [-sine, cosine]]) @ plane
    return turned


def vahadane_stains(density: Floats, sparsity: float = 0.1, start: Floats = _TEXTBOOK_HE) -> Floats:
    """Sparse non-negative factorization, by exact alternating steps from the stain matrix `start`.

    Vahadane et al., Structure-preserving color normalization and sparse stain separation for
    histological images, 2016. The fixed start makes the result deterministic.
    """
    stains = start.copy()
    for _ in range(_MAX_ITERATIONS):
        amounts = concentrations(density, stains, sparsity)
        overlap, evidence = amounts.T @ amounts, amounts.T @ density
        before = stains.copy()
        for row in np.flatnonzero(overlap.diagonal()):  # a stain that no pixel uses stays where it is
            step = (evidence[row] - overlap[row] @ stains) / overlap[row, row]
            moved = np.maximum(stains[row] + step, 0)
            stains[row] = moved / max(1.0, float(np.linalg.norm(moved)))
        if np.abs(stains - before).max() < _SETTLED:
            break
    return hematoxylin_first(unit(stains))
