import numpy as np
import pytest
from scipy import stats

from stainsvc.evaluation.statistics import compare, holm, paired_t


def by_method(table):
    """From (cases, methods)."""
    return {
        f"m{method}": {f"c{case}": value for case, value in enumerate(column)} for method, column in enumerate(table.T)
    }


@pytest.mark.parametrize("seed", range(4))
def test_friedman_and_t_match_scipy_with_ties(seed):
    table = (np.random.RandomState(seed).normal(size=(12, 4)) + np.arange(4) / 2).round()
    found, expected = compare(by_method(table), higher_is_better=True), stats.friedmanchisquare(*table.T)
    assert (found.friedman_chi2, found.friedman_p) == pytest.approx(tuple(expected))
    for each in found.differences:
        first, second = table[:, int(each.first[1])], table[:, int(each.second[1])]
        assert (each.t, each.t_p) == pytest.approx(tuple(stats.ttest_rel(second, first)))
        assert each.mean == pytest.approx(second.mean() - first.mean())
        assert each.mean + each.margin == pytest.approx(stats.ttest_rel(second, first).confidence_interval().high)


@pytest.mark.parametrize(("t", "p"), [(0.7398, 0.4639), (-0.8746, 0.3872), (0.5864, 0.5610)])
def test_paired_t_gives_the_staincut_papers_figures_for_40_slides(t, p):
    changes = stats.zscore(np.arange(40.0), ddof=1) + t / np.sqrt(40)
    assert paired_t(changes) == pytest.approx((t, p), abs=1e-4)


@pytest.mark.parametrize(("methods", "tabled"), [(2, 1.960), (3, 2.343), (5, 2.728), (10, 3.164)])
def test_critical_difference_matches_nemenyis_table(methods, tabled):
    found = compare(by_method(np.tile(np.arange(methods), (14, 1))), higher_is_better=False)
    assert found.critical_difference == pytest.approx(tabled * np.sqrt(methods * (methods + 1) / (6 * 14)), rel=1e-3)
    assert list(found.mean_ranks.values()) == list(range(1, methods + 1))
    for each in found.differences:
        assert (each.nemenyi_p < 0.05) == (each.mean > found.critical_difference)


def test_nemenyi_for_two_methods_is_the_normal_sign_test():
    found = compare(by_method(np.array([[0, 1]] * 17 + [[1, 0]] * 3)), higher_is_better=True)
    assert found.differences[0].nemenyi_p == pytest.approx(2 * stats.norm.sf((17 - 3) / np.sqrt(20)))
    assert found.mean_ranks == pytest.approx({"m0": 1.85, "m1": 1.15})


def test_equal_methods_do_not_differ_and_only_shared_cases_count():
    found = compare({"a": {"x": 1, "y": 2, "z": 9}, "b": {"y": 2, "x": 1}}, higher_is_better=True)
    assert (found.cases, found.friedman_p) == (2, 1)
    assert (found.differences[0].t_p, found.differences[0].nemenyi_p) == (None, None)
    assert compare({"a": {"x": 1, "y": 2}, "b": {"x": 3}}, higher_is_better=True) is None


def test_holm_multiplies_by_the_tests_that_remain_and_keeps_their_order():
    assert holm([0.04, 0.01, 0.6, 0.011, 0.7]) == pytest.approx([0.12, 0.05, 1, 0.05, 1])
