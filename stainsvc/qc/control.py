"""A control chart for one measure: limits from a baseline, and a two-sided CUSUM.

The CUSUM is the tabular one of Page, Continuous inspection schemes, 1954. Its sums are in standard deviations.
"""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

BASELINE = 50  # values
LIMIT = 3.0
"""Where the control limits lie. A value counts as no further out, so that one odd slide is never a shift."""
ALLOWANCE = 0.6
"""What each value may deviate without adding to a sum. More gives fewer false alarms, and misses smaller shifts."""
THRESHOLD = 5.0
"""A sum that reaches this signals a shift."""

_CEILING = 2 * THRESHOLD  # of a sum, so that it comes down soon after a long shift has been put right
_SUSPECTS = 4  # of the baseline; more than these are a kind of slide that the lab has, and no outliers
_OUTLIER = 5.0  # standard deviations of the others, which is about four of the whole


@dataclass(frozen=True)
class Run:
    """The evidence for a shift in one direction, since there last was none."""

    total: float = 0
    length: int = 0
    deviation: float = 0
    """The sum of its values' distances from the centre, in the measure's own unit."""
    has_signalled: bool = False


@dataclass(frozen=True)
class Chart:
    baseline: tuple[float, ...] = ()
    """The values so far, until there are enough."""
    center: float = 0
    spread: float = 0
    """The standard deviation; 0 until the baseline is whole."""
    up: Run = Run()
    down: Run = Run()

    @property
    def shift(self) -> float | None:
        """The mean distance from the centre since it began, for as long as a shift lasts."""
        signalled = [run for run in (self.up, self.down) if run.has_signalled]
        latest = min(signalled, key=lambda run: run.length, default=None)
        return latest.deviation / latest.length if latest else None


def advance(chart: Chart, value: float, least_spread: float, allowance: float = ALLOWANCE) -> tuple[Chart, bool]:
    """The chart after one more value, and whether that signals a new shift. A lasting one is signalled once.

    `least_spread`, above 0, keeps a very steady measure from signalling changes that nobody could see.
    """
    if not chart.spread:
        baseline = (*chart.baseline, value)
        return Chart(baseline) if len(baseline) < BASELINE else _fitted(baseline, least_spread), False
    deviation = value - chart.center
    score = min(max(deviation / chart.spread, -LIMIT), LIMIT)
    up, down = _extended(chart.up, score - allowance, deviation), _extended(chart.down, -score - allowance, deviation)
    is_new = up.has_signalled > chart.up.has_signalled or down.has_signalled > chart.down.has_signalled
    return Chart((), chart.center, chart.spread, up, down), is_new


def _fitted(baseline: Sequence[float], least_spread: float) -> Chart:
    """Without outliers, one of which would widen the limits for good."""
    median = statistics.median(baseline)
    ranked = sorted(baseline, key=lambda value: abs(value - median))
    usual, suspects = ranked[:-_SUSPECTS], ranked[-_SUSPECTS:]
    reach = _OUTLIER * max(statistics.stdev(usual), least_spread)
    usual += [value for value in suspects if abs(value - median) <= reach]
    return Chart(center=statistics.fmean(usual), spread=max(statistics.stdev(usual), least_spread))


def _extended(run: Run, excess: float, deviation: float) -> Run:
    total = min(run.total + excess, _CEILING)
    if total <= 0:
        return Run()
    return Run(total, run.length + 1, run.deviation + deviation, run.has_signalled or total >= THRESHOLD)
