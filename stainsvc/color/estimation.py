"""Finding the two stain vectors of (N, 3) tissue optical densities."""

import math

import numpy as np

from stainsvc.base.arrays import Floats, mix
from stainsvc.color.quantiles import percentile
from stainsvc.color.stains import EOSIN, HEMATOXYLIN, concentrations, hematoxylin_first, unit

_TEXTBOOK_HE = np.array([HEMATOXYLIN, EOSIN])
_OFF_PLANE = 8  # standard deviations along the plane's lesser axis; real tissue's mean lies within a few
_MAX_ITERATIONS = 500
_FOR_A_START = 10_000  # pixels


def macenko_stains(density: Floats, outliers: float = 1.0) -> Floats:
    """The near-extreme directions in the plane of most variance, but for the percent `outliers` at either end.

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
    extremes = percentile(np.arctan2(across, along), [outliers, 100 - outliers])
    stains = np.array([np.cos(extremes), np.sin(extremes)]).T @ plane
    return hematoxylin_first(unit(np.maximum(stains, 0)))


def _facing(plane: Floats, direction: Floats) -> Floats:
    """Turn a plane's two axes so that the first faces `direction`, and angles near it cannot wrap around."""
    cosine, sine = unit(plane @ direction)
    turned: Floats = np.array([[cosine, sine], [-sine, cosine]]) @ plane
    return turned


def vahadane_stains(
    density: Floats, sparsity: float = 0.1, start: Floats = _TEXTBOOK_HE, settled: float = 1e-5
) -> Floats:
    """Sparse non-negative factorization, by exact alternating steps from the stain matrix `start`.

    Vahadane et al., Structure-preserving color normalization and sparse stain separation for
    histological images, 2016. The fixed start makes the result deterministic. It ends once no entry of the
    matrix changes by `settled`.
    """
    if len(density) > 2 * _FOR_A_START:  # the first few lead most of the way, for a fraction of the work
        start = vahadane_stains(density[:_FOR_A_START], sparsity, start, 10 * settled)
    stains, ahead, run = start, start, 0
    density = density.astype(np.float32, order="F")  # which is ample, and takes half as long
    for _ in range(_MAX_ITERATIONS):
        moved = _improved(density, ahead, sparsity)
        step, stride, stains = moved - ahead, moved - stains, moved
        if np.abs(step).max() < settled:
            break
        # Plain steps creep along a shallow valley. Momentum, dropped once it overshoots, takes a fifth as many.
        run = run + 1 if np.vdot(step, stride) > 0 else 1
        ahead = np.maximum(stains + (run - 1) / (run + 2) * stride, 0)
    return hematoxylin_first(unit(stains))


def _improved(density: Floats, stains: Floats, sparsity: float) -> Floats:
    """The best concentrations for these stains, and then each stain in turn at its best for those."""
    amounts = concentrations(density, stains, sparsity).T
    rows, evidence, shared = stains.tolist(), (amounts @ density).tolist(), float(amounts[0] @ amounts[1])
    for row in (0, 1):
        if weight := float(amounts[row] @ amounts[row]):  # a stain that no pixel uses stays where it is
            best = [
                max(seen - shared * other, 0) / weight for seen, other in zip(evidence[row], rows[1 - row], strict=True)
            ]
            length = max(math.hypot(*best), 1)
            rows[row] = [each / length for each in best]
    return np.array(rows)
