"""The control chart: against sums worked by hand, and against what it promises on simulated slides."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stainsvc.qc.control import BASELINE, Chart, advance
from stainsvc.qc.drift import WATCHED, observe, tell

UNIT = Chart(center=0, spread=1)
HEMATOXYLIN = WATCHED["hematoxylin_strength"]


def follow(chart, values, least_spread=1e-6):
    """The chart at the end, and the places of the values that signalled."""
    signals = []
    for index, value in enumerate(values):
        chart, is_new = advance(chart, value, least_spread)
        signals += [index] * is_new
    return chart, signals


def test_sums_worked_by_hand():
    chart, signals = follow(UNIT, [1.6, 0.1, -2.6, -1.6, -9])
    assert (chart.up.total, chart.down.total, signals) == (0, pytest.approx(2 + 1 + 2.4), [4])
    assert chart.shift == pytest.approx(-4.4)


def test_the_baseline_gives_the_mean_and_deviation_without_outliers():
    usual = np.random.RandomState(0).normal(5, 2, BASELINE - 2)
    assert not follow(Chart(), [*usual, 1000])[0].spread
    chart, signals = follow(Chart(), [*usual, 1000, -40])
    assert (chart.center, chart.spread, signals) == (pytest.approx(usual.mean()), pytest.approx(usual.std(ddof=1)), [])


def test_a_second_kind_of_slide_is_part_of_the_baseline():
    two_kinds = np.tile([0, 0, 10], 100) + np.random.RandomState(0).normal(0, 0.3, 300)
    assert follow(Chart(), two_kinds.tolist())[1] == []


def test_identical_slides_do_not_make_it_jumpy():
    assert follow(Chart(), [240] * BASELINE + [240.5] * 500, least_spread=1)[1] == []


def test_one_odd_slide_is_no_shift_and_a_lasting_shift_signals_once():
    assert follow(UNIT, [0, 1e6, 0, 0, -1e6, 0])[1] == []
    chart, signals = follow(UNIT, [-2] * 300 + [0] * 20)
    assert (signals, chart.shift) == ([3], None)
    assert follow(chart, [-2] * 5 + [3] * 5)[1] == [3, 7]


@given(st.lists(st.floats(-5, 5), max_size=60), st.sampled_from([-8, -1, 0.25, 16]))
def test_it_depends_on_neither_the_unit_nor_the_sign(values, unit):
    scaled = [unit * each for each in values]
    assert follow(Chart(center=0, spread=abs(unit)), scaled)[1] == follow(UNIT, values)[1]


def slides(random, count, strength=1.0):
    """Charted strengths of slides that vary by 10%."""
    return np.log(1.9 * strength * random.normal(1, 0.1, count)).tolist()


def test_a_fall_of_15_percent_is_caught_within_ten_slides_in_nine_runs_of_ten():
    random, caught = np.random.RandomState(0), 0
    for _ in range(2000):
        chart, signals = follow(Chart(), slides(random, 50) + slides(random, 10, 0.85), HEMATOXYLIN.least_spread)
        caught += bool(signals) and chart.down.has_signalled
    assert caught / 2000 >= 0.9


def test_under_one_slide_in_200_is_a_false_alarm():
    random, alarms = np.random.RandomState(1), 0
    for _ in range(500):
        alarms += len(follow(Chart(), slides(random, 50 + 400), HEMATOXYLIN.least_spread)[1])
    assert 0 < alarms / (500 * 400) < 1 / 200


def test_a_hue_is_watched_less_keenly_than_a_strength():
    charts, found = dict.fromkeys(("eosin_strength", "eosin_hue"), UNIT), []
    for deviation in [0.9] * 30 + [2] * 5:
        charts, changes = observe(charts, {"eosin_strength": math.exp(deviation), "eosin_hue": deviation})
        found += [(name, deviation) for name in changes]
    assert found == [("eosin_strength", 0.9), ("eosin_hue", 2)]


def test_a_shift_is_told_in_the_measure_s_own_terms():
    charts = {"hematoxylin_strength": Chart(center=math.log(2), spread=0.03), "eosin_hue": Chart(center=-10, spread=1)}
    for _ in range(3):
        charts, changes = observe(charts, {"hematoxylin_strength": 1.7, "eosin_hue": -4, "glass_brightness": 240})
    assert changes == {"hematoxylin_strength": -0.15, "eosin_hue": 6}
    assert tell(changes) == "Hematoxylin is about 15% weaker. Eosin's hue is about 6.0 degrees more orange."
