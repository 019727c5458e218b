"""A cubic polynomial from one scanner's colours to another's, fitted to pixels that show the same spots."""

from itertools import combinations_with_replacement

import numpy as np

from stainsvc.base.arrays import Floats, mix
from stainsvc.base.records import Array
from stainsvc.color.relative import RelativeMap

_POWERS = [channels for degree in (1, 2, 3) for channels in combinations_with_replacement(range(3), degree)]
TERMS = len(_POWERS)

_BRIGHTEST = 1.1  # of the glass's light; the polynomial is not followed beyond it
_PULL = 0.003  # the weight of all unseen colours, if the pixels' is 1
_ROUNDS = 4
_OUTLYING = 2  # times the median error, from which a pixel counts less
_OVERSHOOT = 0.3  # of the glass's light; how far beyond glass and black any channel may go, before it is clipped
_FLATTEST = 0.1  # the least slope of any channel as a colour is dimmed


class CubicMap(RelativeMap):
    """A polynomial in the light that is absorbed. It has no constant term, and so keeps glass."""

    coefficients: Array
    """(TERMS, 3)."""

    def map_light(self, light: Floats) -> Floats:
        return evaluate_cubic(self.coefficients, light)


def evaluate_cubic(coefficients: Floats, light: Floats) -> Floats:
    inside = np.minimum(light, _BRIGHTEST)
    mapped: Floats = 1 - mix(_terms(inside), coefficients) + (light - inside)
    return mapped


def fit_cubic(before: Floats, after: Floats, others: Floats) -> Floats:
    """The coefficients that take (N, 3) light `before` to `after`.

    (N, K) `others` may explain some of the difference, which is then not put down to colour. K may be 0.
    Left alone, a cubic runs wild outside the colours that it saw. So all over the colour cube it is pulled a little
    towards changing nothing, no channel may rise as a colour is dimmed, and none may go far out of range.
    """
    gram, moments = robust_equations(np.hstack([_terms(before), others]), 1 - after)
    steps = np.linspace(0, _BRIGHTEST, 12)
    cube = np.stack(np.meshgrid(steps, steps, steps), axis=-1).reshape(-1, 3)
    unseen = _terms(cube)
    gram[:TERMS, :TERMS] += _PULL * unseen.T @ unseen / len(cube)
    moments[:TERMS] += _PULL * unseen.T @ (1 - cube) / len(cube)
    dimmed = cube[cube.max(axis=1) == _BRIGHTEST] * np.linspace(1, 0, 23)[:, np.newaxis, np.newaxis]
    slopes = np.diff([_terms(colors) for colors in dimmed], axis=0).reshape(-1, TERMS)
    # With slopes of one sign, it is enough to bound the brightest colours and black.
    rows = np.pad(np.vstack([slopes, _terms(dimmed[0]), -unseen[:1]]), [(0, 0), (0, others.shape[1])])
    bounds = np.full((len(dimmed[0]), 3), -_OVERSHOOT), np.full((1, 3), -1 - _OVERSHOOT)
    least = np.vstack([-_FLATTEST * np.diff(dimmed, axis=0).reshape(-1, 3), *bounds])
    return np.column_stack([_solve_above(gram, moments[:, each], rows, least[:, each]) for each in range(3)])[:TERMS]


def robust_equations(columns: Floats, wanted: Floats) -> tuple[Floats, Floats]:
    """The normal equations of Huber's regression, in which dust, or a spot that was out of focus, counts little."""
    weights = np.ones(len(columns))
    for _ in range(_ROUNDS):
        weighted = columns.T * (weights / weights.sum())
        gram, moments = weighted @ columns + 1e-9 * np.eye(columns.shape[1]), weighted @ wanted
        errors = np.linalg.norm(columns @ np.linalg.solve(gram, moments) - wanted, axis=1) + 1e-9
        weights = np.minimum(_OUTLYING * np.median(errors) / errors, 1)
    return gram, moments


def _solve_above(gram: Floats, moments: Floats, rows: Floats, least: Floats) -> Floats:
    """The least-squares solution x for which `rows @ x >= least`, as some x must. By Lawson and Hanson's method."""
    from scipy.optimize import nnls  # which is slow to import, and not needed to apply a map

    free, unwhiten = np.linalg.solve(gram, moments), np.linalg.inv(np.linalg.cholesky(gram)).T
    dual = np.vstack([(rows @ unwhiten).T, least - rows @ free])
    goal = np.eye(len(dual))[-1]
    rest = dual @ nnls(dual, goal)[0] - goal
    solution: Floats = free - unwhiten @ rest[:-1] / rest[-1]
    return solution


def _terms(light: Floats) -> Floats:
    absorbed = np.ascontiguousarray(1 - light.T)
    products: dict[tuple[int, ...], Floats] = {(): np.ones(len(light))}
    for channels in _POWERS:
        products[channels] = products[channels[:-1]] * absorbed[channels[-1]]
    return np.stack([products[channels] for channels in _POWERS]).T
