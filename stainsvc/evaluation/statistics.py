"""Whether methods differ by more than their cases do. Tiles of one case are not independent, so cases are the unit."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
from scipy import stats

from stainsvc.base.arrays import Floats
from stainsvc.base.records import Record

SIGNIFICANCE = 0.05


class Difference(Record):
    first: str
    second: str
    mean: float
    """Of the second's values less the first's."""
    margin: float
    """Either side of the mean, for a 95% confidence interval."""
    t: float | None
    t_p: float | None
    """Two-sided and paired, and not corrected for the number of pairs. None if the differences do not vary."""
    nemenyi_p: float | None
    """Corrected for the number of pairs. None unless Friedman's test is significant."""


class Comparison(Record):
    cases: int
    """Those that every method has a value for. No other is used."""
    mean_ranks: dict[str, float]
    """1 is best."""
    friedman_chi2: float
    friedman_p: float
    critical_difference: float
    """Mean ranks that are further apart differ by Nemenyi's test."""
    differences: tuple[Difference, ...]
    """For each two methods, in the order given."""


def compare(values: Mapping[str, Mapping[str, float]], *, higher_is_better: bool) -> Comparison | None:
    """`values` are by method, then by case. None without two methods and two cases that all of them have."""
    names = list(values)
    cases = [case for case in next(iter(values.values()), ()) if all(case in each for each in values.values())]
    if len(names) < 2 or len(cases) < 2:
        return None
    table = np.array([[values[name][case] for name in names] for case in cases])
    ranks = stats.rankdata(-table if higher_is_better else table, axis=1)
    mean_ranks, (chi2, p) = ranks.mean(axis=0), _friedman(ranks)
    rank_error = np.sqrt(len(names) * (len(names) + 1) / (12 * len(cases)))
    ranges = stats.studentized_range(len(names), np.inf)

    def difference(first: int, second: int) -> Difference:
        changes = table[:, second] - table[:, first]
        t, t_p = paired_t(changes) or (None, None)
        nemenyi_p = ranges.sf(abs(mean_ranks[first] - mean_ranks[second]) / rank_error) if p < SIGNIFICANCE else None
        return Difference(
            first=names[first],
            second=names[second],
            mean=changes.mean(),
            margin=stats.t.isf(SIGNIFICANCE / 2, len(cases) - 1) * changes.std(ddof=1) / np.sqrt(len(cases)),
            t=t,
            t_p=t_p,
            nemenyi_p=nemenyi_p,
        )

    return Comparison(
        cases=len(cases),
        mean_ranks=dict(zip(names, mean_ranks.tolist(), strict=True)),
        friedman_chi2=chi2,
        friedman_p=p,
        critical_difference=ranges.isf(SIGNIFICANCE) * rank_error,
        differences=tuple(difference(*pair) for pair in combinations(range(len(names)), 2)),
    )


def paired_t(changes: Floats) -> tuple[float, float] | None:
    """t and its two-sided p, from each case's difference. None if they are all the same."""
    deviation = changes.std(ddof=1)
    if deviation < 1e-12:
        return None
    t = float(changes.mean() * np.sqrt(len(changes)) / deviation)
    return t, float(2 * stats.t.sf(abs(t), len(changes) - 1))


def holm(p_values: Sequence[float]) -> list[float]:
    """Each corrected for how many tests there are, by Holm's method."""
    order = np.argsort(p_values)
    rising = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return [min(float(rising[place]), 1.0) for place in np.argsort(order)]


def _friedman(ranks: Floats) -> tuple[float, float]:
    """Chi-squared and p, corrected for ties. SciPy's own test refuses two methods."""
    methods = ranks.shape[1]
    centred = ranks - (methods + 1) / 2
    if not centred.any():
        return 0.0, 1.0
    chi2 = float((methods - 1) * np.square(centred.sum(axis=0)).sum() / np.square(centred).sum())
    return chi2, float(stats.chi2.sf(chi2, methods - 1))
