"""Tone curves in optical density. Each leaves glass alone, and rises at a bounded slope."""

import numpy as np

from stainsvc.base.arrays import Floats

STEP = 0.02
GRID = np.arange(-75, 251) * STEP
"""The densities at which a curve is given. Beyond them it goes on at a slope of 1."""

_ONSET = 0.1  # the density from which a curve may be at its steepest; below it lies the noise on glass
_GLASS = int(np.argmin(np.abs(GRID)))
_SHARES = np.linspace(0.005, 0.995, 199)


def quantiles(values: Floats) -> Floats:
    """Every half percent of (N,) values."""
    return np.sort(values).take((_SHARES * len(values)).astype(np.intp))


def matching(source: Floats, target: Floats) -> Floats:
    """The curve that takes one set of `quantiles` to another, as yet unbounded. It runs straight to glass."""
    glass = np.searchsorted(source, 0, "right")
    curve: Floats = GRID + np.interp(GRID, np.insert(source, glass, 0), np.insert(target - source, glass, 0))
    return curve


def bounded(curves: Floats, least: float, most: float) -> Floats:
    """Curves along the last axis that start at glass and follow the given ones, at slopes from `least` to `most`."""
    above = _follow(curves[..., _GLASS:], least, most)
    below = -_follow(-curves[..., _GLASS::-1], least, most)
    return np.concatenate([below[..., :0:-1], above], axis=-1)


def _follow(wanted: Floats, least: float, most: float) -> Floats:
    onset = np.minimum(np.arange(wanted.shape[-1] - 1) * STEP / _ONSET, 1)
    flattest, steepest = (
        np.append(0, np.cumsum(min(each, 1) * max(each, 1) ** onset) * STEP) for each in (least, most)
    )
    curves = wanted.copy()
    curves[..., 0] = 0
    curves = np.maximum.accumulate(curves - flattest, axis=-1) + flattest
    followed: Floats = np.minimum.accumulate(curves - steepest, axis=-1) + steepest
    return followed


def changes(curves: Floats, density: Floats) -> Floats:
    """What K curves add to the columns of (N, K) densities. On an even grid this is far faster than `np.interp`."""
    position: Floats = np.clip((density - GRID[0]) / STEP, 0, len(GRID) - 1)
    below = position.astype(np.intp)
    position -= below
    added = curves - GRID
    for column, (table, rise) in enumerate(zip(added, np.diff(added, append=0), strict=True)):
        position[:, column] = table.take(below[:, column]) + position[:, column] * rise.take(below[:, column])
    return position
