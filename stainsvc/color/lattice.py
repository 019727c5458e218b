"""Any smooth colour map, as a table of corrections that is interpolated."""

import itertools

import numpy as np
from numpy.typing import NDArray

from stainsvc.base.arrays import Floats, mix
from stainsvc.base.records import Array
from stainsvc.color.relative import RelativeMap
from stainsvc.color.transport import fit_matrix

_STEPS = 14  # from black to glass
NODES = _STEPS + 3
"""Along each channel. The last two are brighter than glass."""

_STIFFNESS = 2e-5  # the weight of each squared second difference, if all pixels together weigh 1
_PULL = 1e-7  # the weight of each squared correction; far from all pixels, it dies away
_GLASS = np.ravel_multi_index((_STEPS,) * 3, (NODES,) * 3)


class LatticeMap(RelativeMap):
    """A map that is linear in optical density, plus corrections."""

    matrix: Array
    """(3, 3), as a TransportMap's."""
    corrections: Array
    """(NODES, NODES, NODES, 3) by red, green and blue, in the glass's light. That of glass is 0."""

    def map_light(self, light: Floats) -> Floats:
        nodes, weights = _corners(light)
        corrections = np.einsum("nk,nkc->nc", weights, self.corrections.reshape(-1, 3)[nodes])
        mapped: Floats = _linear(light, self.matrix) + corrections
        return mapped


def fit_lattice(before: Floats, after: Floats) -> dict[str, Floats]:
    """The `matrix` and `corrections` that take (N, 3) light `before` closest to `after`, and bend little."""
    from scipy import sparse  # which is slow to import, and not needed to apply a map
    from scipy.sparse.linalg import cg

    matrix = fit_matrix(-np.log(before), after, np.eye(3))
    nodes, weights = _corners(before)
    blend = sparse.csr_array((weights.ravel(), nodes.ravel(), 8 * np.arange(len(before) + 1)), (len(before), NODES**3))
    bend = sparse.csr_array(np.diff(np.eye(NODES), 2, axis=0))
    along = bend.T @ bend
    system = blend.T @ blend / len(before) + _STIFFNESS * sparse.kronsum(sparse.kronsum(along, along), along)
    free = np.arange(NODES**3) != _GLASS
    system = sparse.csr_array(system + _PULL * sparse.eye_array(NODES**3))[free][:, free]
    moments, scale = (
        blend.T @ (after - _linear(before, matrix)) / len(before),
        sparse.diags_array(1 / system.diagonal()),
    )
    corrections = np.zeros((NODES**3, 3), np.float32)
    corrections[free] = np.column_stack([cg(system, each, rtol=1e-6, M=scale)[0] for each in moments[free].T])
    return {"matrix": matrix, "corrections": corrections.reshape(NODES, NODES, NODES, 3)}


def _linear(light: Floats, matrix: Floats) -> Floats:
    """Capped, since no smooth correction could undo how it grows for colours unlike any stain."""
    return np.minimum(np.exp(mix(np.log(light), matrix)), (NODES - 1) / _STEPS)


def _corners(light: Floats) -> tuple[NDArray[np.intp], Floats]:
    """(N, 8) nodes around each colour, and their trilinear weights."""
    position = np.clip(light * _STEPS, 0, NODES - 1)
    lowest = np.minimum(position.astype(np.intp), NODES - 2)
    red, green, blue = np.stack([1 - (position - lowest), position - lowest]).transpose(2, 1, 0)
    weights = red[:, :, None, None] * green[:, None, :, None] * blue[:, None, None, :]
    strides = np.array([NODES**2, NODES, 1])
    offsets = np.array(list(itertools.product((0, 1), repeat=3))) @ strides
    return (lowest @ strides)[:, np.newaxis] + offsets, weights.reshape(-1, 8)
