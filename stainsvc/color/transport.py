"""Moving one lab's colours onto another's by the shortest way, without pairs."""

import numpy as np

from stainsvc.base.arrays import Floats, mix
from stainsvc.base.records import Array
from stainsvc.color.relative import RelativeMap
from stainsvc.color.tissue import TissueColors

_NOISE = 1e-4  # OD squared; what a direction that no stain takes is given, so that it is not blown up
_MATCHED_PIXELS = 20_000
_ROTATIONS = 30
_STEP = 0.7  # of the way, in each rotation; whole steps would leave the noise of the last one


class TransportMap(RelativeMap):
    """Linear in optical density."""

    matrix: Array
    """(3, 3), for rows of OD."""

    def map_light(self, light: Floats) -> Floats:
        return np.exp(mix(np.log(light), self.matrix))


def learn_transport(source: TissueColors, target: TissueColors, seed: int = 0) -> TransportMap:
    """The map between the two, under their own light. A model keeps its `matrix`.

    Second moments give a first map, which a few dark pixels can sway. Its result is then moved onto the target's
    whole distribution, and the matrix is fitted to where each pixel went. A more flexible map would follow those
    moves more closely, but would learn the labs' tissue along with their colours.
    """
    first = monge_matrix(source.measurable, target.measurable)
    before, goal = (np.resize(lab.measurable[:_MATCHED_PIXELS], (_MATCHED_PIXELS, 3)) for lab in (source, target))
    matched = _match_distribution(np.exp(-before @ first), np.exp(-goal), np.random.RandomState(seed))
    return TransportMap(source_glass=source.glass, target_glass=target.glass, matrix=fit_matrix(before, matched, first))


def monge_matrix(source: Floats, target: Floats) -> Floats:
    """The (3, 3) matrix that gives (N, 3) `source` the uncentred second moments of `target`, and moves it least."""
    before, after = (rows.T @ rows / len(rows) + _NOISE * np.eye(3) for rows in (source, target))
    root, inverse_root = _power(before, 0.5), _power(before, -0.5)
    return inverse_root @ _power(root @ after @ root, 0.5) @ inverse_root


def fit_matrix(density: Floats, light: Floats, prior: Floats) -> Floats:
    """The matrix of the TransportMap that takes each of (N, 3) `density` closest to its `light`.

    Errors count as they do in levels, not in OD. What the pixels leave open is taken from the matrix `prior`.
    """
    columns = []
    for wanted, usual in zip(np.maximum(light, 0.01).T, prior.T, strict=True):
        weighted, pull = density.T * wanted**2 / np.sum(wanted**2), _NOISE / 10
        columns.append(np.linalg.solve(weighted @ density + pull * np.eye(3), pull * usual - weighted @ np.log(wanted)))
    return np.column_stack(columns)


def _match_distribution(points: Floats, goal: Floats, random: np.random.RandomState) -> Floats:
    """Sliced transport: along ever new axes, each point moves towards the one of its rank in `goal`."""
    for _ in range(_ROTATIONS):
        axes = np.linalg.qr(random.standard_normal((3, 3))).Q
        ranked = np.empty_like(points)
        np.put_along_axis(ranked, np.argsort(points @ axes, axis=0, kind="stable"), np.sort(goal @ axes, axis=0), 0)
        points = points + _STEP * (ranked @ axes.T - points)
    return points


def _power(symmetric: Floats, exponent: float) -> Floats:
    values, vectors = np.linalg.eigh(symmetric)
    raised: Floats = vectors * values**exponent @ vectors.T
    return raised
