"""Moving one lab's colours onto another's by the shortest way, without pairs."""

import numpy as np

from stainsvc.base.arrays import Floats, Triple, mix
from stainsvc.base.records import Array
from stainsvc.color.colormap import ColorMap
from stainsvc.color.density import from_density, to_density
from stainsvc.color.tissue import TissueColors

_NOISE = 1e-4  # OD squared; what a direction that no stain takes is given, so that it is not blown up


class TransportMap(ColorMap):
    """Linear in optical density, and so takes one glass exactly to the other."""

    source_glass: Triple
    target_glass: Triple
    matrix: Array
    """(3, 3), for rows of OD."""

    def map_colors(self, rgb: Floats) -> Floats:
        return from_density(mix(to_density(rgb, self.source_glass), self.matrix), self.target_glass)


def learn_transport(source: TissueColors, target: TissueColors) -> dict[str, Floats]:
    """The fields of a TransportMap but for the two glasses, which is what a model keeps as its weights."""
    return {"matrix": monge_matrix(source.measurable, target.measurable)}


def monge_matrix(source: Floats, target: Floats) -> Floats:
    """The (3, 3) matrix that gives (N, 3) `source` the uncentred second moments of `target`, and moves it least."""
    before, after = (rows.T @ rows / len(rows) + _NOISE * np.eye(3) for rows in (source, target))
    root, inverse_root = _power(before, 0.5), _power(before, -0.5)
    return inverse_root @ _power(root @ after @ root, 0.5) @ inverse_root


def _power(symmetric: Floats, exponent: float) -> Floats:
    values, vectors = np.linalg.eigh(symmetric)
    raised: Floats = vectors * values**exponent @ vectors.T
    return raised
