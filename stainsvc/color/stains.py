"""Stain vectors and concentrations.

A stain matrix is (2, 3): unit rows of optical density, hematoxylin first, then eosin or DAB.
"""

import math

import numpy as np

from stainsvc.base.arrays import Floats, at_least, like, mix, namespace

SPARSITY = 0.01
"""The L1 penalty on concentrations. It also makes the faintest noise on glass count as no stain."""


def unit(vectors: Floats) -> Floats:
    """Scale along the last axis to length 1. A zero vector stays zero."""
    scaled: Floats = vectors / np.maximum(np.sqrt((vectors * vectors).sum(axis=-1, keepdims=True)), 1e-12)
    return scaled


# Ruifrok and Johnston, Quantification of histochemical staining by color deconvolution, 2001.
HEMATOXYLIN, EOSIN, DAB = unit(np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]]))


def angle_between(first: Floats, second: Floats) -> float:
    """In degrees."""
    return math.degrees(math.acos(min(max(float(unit(first) @ unit(second)), -1), 1)))


def hematoxylin_first(stains: Floats) -> Floats:
    """Order two unit stain vectors. Hematoxylin absorbs more red than eosin and DAB do."""
    return stains if stains[0, 0] >= stains[1, 0] else stains[::-1]


def spread_apart(stains: Floats, degrees: float, density: Floats | None = None) -> Floats:
    """Turn two stain vectors away from each other until they are at least `degrees` apart.

    Each turns as far, but given (N, 3) `density`, the one that is scarcer there turns further: it is the less sure.
    """
    if (lacking := degrees - angle_between(stains[0], stains[1])) <= 0:
        return stains
    weights = np.ones(2) if density is None else concentrations(density, stains).mean(axis=0) ** 2 + 1e-12
    angles = np.radians((degrees - lacking) / 2 + lacking * weights[::-1] / weights.sum())  # from the middle
    middle = unit(stains.sum(axis=0))
    apart = stains[0] - stains[1] + 1e-6 * (HEMATOXYLIN - EOSIN)  # some direction, even for equal vectors
    apart = unit(apart - (apart @ middle) * middle)
    return unit(np.maximum(middle + np.outer(np.tan(angles) * [1, -1], apart), 0))


def concentrations(density: Floats, stains: Floats, sparsity: float = SPARSITY) -> Floats:
    """The (N, 2) c >= 0 that minimizes |density - c stains|^2 / 2 + sparsity * sum(c), solved exactly.

    `density` may be a tensor, and both may have a batch axis in front.
    """
    gram = stains @ stains.mT
    pull = mix(density, stains.mT) - sparsity
    lengths = gram.diagonal(axis1=-2, axis2=-1)[..., np.newaxis, :]  # squared
    # Where one stain would go negative it is 0, and the other explains the pixel alone, which takes less of it.
    both, alone = mix(pull, _inverse(gram)), pull * like(pull, 1 / np.maximum(lengths, 1e-12))
    return at_least(namespace(pull).minimum(both, alone), 0)


def unmixing(stains: Floats) -> Floats:
    """The (3, 2) pseudo-inverse, which takes densities to concentrations that may be negative."""
    return stains.T @ _inverse(stains @ stains.T)


def _inverse(gram: Floats) -> Floats:
    """The pseudo-inverse of 2 x 2 Gram matrices. NumPy's takes as long as solving thousands of pixels."""
    if gram.ndim > 2:
        return np.array([_inverse(each) for each in gram])
    (first, overlap), (_, second) = gram.tolist()
    determinant, trace = first * second - overlap**2, first + second
    if determinant <= 1e-15 * trace**2:  # the same stain twice, or one of length 0
        return np.asarray(gram / max(trace**2, 1e-24))
    inverse: Floats = np.array([[second, -overlap], [-overlap, first]]) / determinant
    return inverse
