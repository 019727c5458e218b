"""What a stroke hides is replaced by what lies beside it, and by nothing else."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stainsvc.slides.labels import Label, is_tissue
from stainsvc.slides.points import Points
from stainsvc.slides.stand_ins import with_stand_ins


def origins(labels):
    """For each point, the flat index of the one whose colour it ends up with; and whether it is then tissue."""
    numbers = np.arange(labels.size, dtype=np.uint32).reshape(labels.shape)
    no_detail = np.zeros_like(labels)
    points = Points(numbers, no_detail, no_detail, np.zeros((len(labels), 2), np.int64), 1)
    words, tissue = with_stand_ins(points, labels)
    np.testing.assert_array_equal(points.words.ravel(), np.arange(labels.size))  # the report still shows these
    return words.reshape(labels.shape), tissue.reshape(labels.shape)


def columns_of(*labels):
    """One window, 11 blocks high, with a column of blocks for each label."""
    return np.tile(np.uint8(labels)[:, np.newaxis], (1, 11, 1, 64))


def test_a_stroke_along_the_edge_of_tissue_is_half_tissue_and_half_glass():
    labels = columns_of(*[Label.GLASS] * 5, Label.INK, *[Label.TISSUE] * 5)
    origin, tissue = origins(labels)
    under = labels == Label.INK
    assert set(labels.take(origin[under])) == {Label.GLASS, Label.TISSUE}
    assert tissue[under].mean() == pytest.approx(0.5, abs=0.05)


def test_the_middle_of_a_wide_stroke_stays_out():
    _, tissue = origins(columns_of(Label.TISSUE, *[Label.INK] * 9, Label.TISSUE))
    filled = tissue.mean(axis=(0, 1, 3))
    assert filled[5] == 0
    assert filled[[1, 9]].min() > 0.8


@pytest.mark.parametrize(("doubted", "stands_in"), [(16, True), (17, False)])
def test_what_remains_of_a_doubted_band_is_not_multiplied(doubted, stands_in):
    labels = columns_of(Label.TISSUE, Label.INK, Label.TISSUE)
    labels[:, :, ::2, :doubted] = Label.DOUBTED
    _, tissue = origins(labels)
    assert tissue[labels == Label.INK].any() == stands_in


@given(st.tuples(st.integers(1, 3), st.integers(1, 9), st.integers(1, 9)), st.integers(0, 2**31))
def test_only_left_out_points_change_and_each_to_a_kept_one_nearby_in_its_own_window(grid, seed):
    random = np.random.default_rng(seed)
    whole, single = random.integers(len(Label), size=(*grid, 1)), random.integers(len(Label), size=(*grid, 64))
    labels = np.where(random.random(single.shape) < random.random(), single, whole).astype(np.uint8)
    origin, tissue = origins(labels)
    changed = origin != np.arange(labels.size).reshape(labels.shape)
    moves = np.subtract(np.unravel_index(origin[changed], labels.shape), np.nonzero(changed))

    assert set(labels[changed]) <= {Label.WASH, Label.INK, Label.LEFT_OUT, Label.DOUBTED}
    # Not UNSCANNED, which is also the label of all that lies outside the chosen regions.
    assert set(labels.take(origin[changed])) <= {Label.GLASS, Label.TISSUE, Label.BLURRED}
    assert not moves[0].any()
    assert np.abs(moves[1:3]).max(initial=0) <= 4
    np.testing.assert_array_equal(tissue, is_tissue(labels).take(origin))
