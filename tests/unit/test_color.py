import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from scipy.optimize import minimize
from skimage.color import rgb2lab

from stainsvc.color.density import from_density, to_density
from stainsvc.color.estimation import macenko_stains, vahadane_stains
from stainsvc.color.lab import from_lab, to_lab
from stainsvc.color.stains import (
    DAB,
    EOSIN,
    HEMATOXYLIN,
    SPARSITY,
    angle_between,
    concentrations,
    hematoxylin_first,
    spread_apart,
    unit,
)
from tests.scans import real

colors = arrays(np.uint8, (16, 3))
HE = np.array([HEMATOXYLIN, EOSIN])


def angles(found, expected):
    return [angle_between(one, np.array(other)) for one, other in zip(found, expected, strict=True)]


@given(colors, st.tuples(*[st.floats(150, 255)] * 3))
def test_density_round_trips_and_leaves_its_input_alone(rgb, glass):
    before = rgb.copy()
    np.testing.assert_allclose(from_density(to_density(rgb, glass), glass), np.maximum(rgb, 1))
    np.testing.assert_array_equal(rgb, before)


@pytest.mark.parametrize("noise", [0, 0.004])
def test_macenko_finds_the_stains_of_two_flat_colours(noise):
    density = np.repeat([[1.1, 0], [0, 0.5]], [1000, 4000], axis=0) @ HE
    density += np.random.default_rng(0).normal(0, noise, density.shape) * [0.5, 0.5, 1]  # blue is the noisiest
    assert max(angles(macenko_stains(density), HE)) < 3


@given(colors)
def test_lab_agrees_with_scikit_image_and_round_trips(rgb):
    np.testing.assert_allclose(to_lab(rgb), rgb2lab(rgb), atol=0.02)
    np.testing.assert_allclose(from_lab(to_lab(rgb)), rgb, atol=1e-3)


@given(st.floats(1, 99), st.floats(-200, 200), st.floats(-200, 200))
def test_a_colour_outside_the_gamut_keeps_its_lightness(lightness, a, b):
    levels = from_lab(np.array([[lightness, a, b]]))
    assert 0 <= levels.min() <= levels.max() < 255.001
    assert to_lab(levels)[0, 0] == pytest.approx(lightness, abs=0.01)


@given(arrays(float, 3, elements=st.floats(-0.5, 3)))
def test_concentrations_are_at_least_as_good_as_a_general_solver_finds(density):
    def cost(amounts):
        return np.sum((density - amounts @ HE) ** 2) / 2 + SPARSITY * amounts.sum()

    (ours,) = concentrations(density[np.newaxis], HE)
    assert ours.min() >= 0
    assert cost(ours) <= minimize(cost, [0.5, 0.5], bounds=[(0, None)] * 2).fun + 1e-9


@pytest.mark.parametrize("other", [EOSIN, DAB])
def test_hematoxylin_comes_first_in_either_order(other):
    for stains in ([HEMATOXYLIN, other], [other, HEMATOXYLIN]):
        np.testing.assert_array_equal(hematoxylin_first(np.array(stains))[0], HEMATOXYLIN)


def test_stains_are_spread_only_when_too_close():
    assert spread_apart(HE, 30) is HE
    spread = spread_apart(unit(np.array([[0.5, 0.75, 0.4]] * 2)), 20)
    assert angle_between(*spread) == pytest.approx(20)
    assert spread[0, 0] > spread[1, 0]


def test_the_scarcer_of_two_close_stains_is_the_one_that_turns():
    close = unit(np.array([[0.55, 0.75, 0.4], [0.4, 0.8, 0.45]]))
    spread = spread_apart(close, 20, np.array([[1, 0.05], [0.8, 0.1]]) @ close)
    assert angle_between(*spread) == pytest.approx(20)
    assert angle_between(close[0], spread[0]) < 0.2


@given(st.floats(0.5, 0.75), st.floats(0.05, 0.3), st.floats(0.1, 0.6), st.integers(0, 1000))
def test_both_estimators_recover_known_stains_unswapped(hematoxylin_red, eosin_red, eosin_blue, seed):
    stains = unit(np.array([[hematoxylin_red, 0.7, 0.3], [eosin_red, 0.9, eosin_blue]]))
    random = np.random.default_rng(seed)
    amounts = random.uniform(0.3, 1.6, (2000, 2)) * random.choice(
        [[1, 0], [0, 1], [1, 0.2]], 2000, p=[0.48, 0.48, 0.04]
    )
    assert max(angles(macenko_stains(amounts @ stains), stains)) < 0.1
    assert max(angles(vahadane_stains(amounts @ stains), stains)) < 1.5


def test_vahadane_keeps_its_start_for_an_absent_stain():
    found = vahadane_stains(np.outer(np.linspace(0.2, 2, 500), HEMATOXYLIN))
    assert max(angles(found, HE)) < 0.01


@pytest.mark.parametrize(
    ("name", "estimate", "limit"), [("macenko", macenko_stains, 1), ("vahadane", vahadane_stains, 2)]
)
def test_estimators_agree_with_staintools_on_real_tissue(name, estimate, limit):
    references = json.loads(real("reference_values.json").read_text())
    for file, reference in references.items():
        with Image.open(real(file)) as image:
            pixels = np.array(image.convert("RGB")).reshape(-1, 3)
        found = estimate(to_density(pixels[to_lab(pixels)[:, 0] < 80]))
        assert max(angles(found, reference[name]["stain_matrix"])) < limit, file
