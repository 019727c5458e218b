"""Fitting each patch alone, and the quick arithmetic behind that."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import stainsvc
from stainsvc.color.quantiles import percentile
from stainsvc.slides.glance import glance
from tests.scans import LAB_A, LAB_B, METHODS, difference, jpeg, scan


@pytest.fixture(scope="module")
def amounts(section):
    return section[150:406, 200:456]


@pytest.mark.parametrize("method", [*METHODS, "ruifrok", "khan", "histogram", "luminosity"])
def test_mapping_once_is_within_a_level_for_any_colour(amounts, method):
    levels = [*range(8), *range(8, 240, 7), *range(240, 256)]
    colors = np.stack(np.meshgrid(levels, levels, levels), axis=-1).astype(np.uint8)
    fit = stainsvc.fit(jpeg(scan(amounts, LAB_A)), method)
    error = difference(fit.map_once(colors), fit(colors))
    assert error.max() <= 1
    assert error.mean() < 0.002


@given(arrays(float, st.tuples(st.integers(1, 50), st.just(2)), elements=st.floats(-9, 9)), st.floats(0, 100))
def test_percentiles_are_numpys(values, percent):
    for each in (values, values[:, 0]):
        for asked in (percent, [0, percent, 100]):
            np.testing.assert_allclose(percentile(each, asked), np.percentile(each, asked, axis=0), atol=1e-12)


@pytest.mark.parametrize("method", METHODS)
def test_it_is_close_to_the_full_fit(amounts, method):
    patch = jpeg(scan(amounts, LAB_A))
    fit = stainsvc.fit(patch, method)
    same_options = {"check_darkening": True} if method == "reinhard" else None
    assert difference(stainsvc.PatchNormalizer(method, options=same_options)(patch), fit(patch)).mean() < 2.5


@pytest.mark.parametrize("method", METHODS)
def test_each_patch_of_a_batch_gets_its_own_fit(amounts, method):
    batch = np.stack([scan(amounts, LAB_A), scan(amounts, LAB_B), scan(0 * amounts, LAB_B)])
    batch.setflags(write=False)
    normalize = stainsvc.PatchNormalizer(method)
    results = pickle.loads(pickle.dumps(normalize))(batch)
    np.testing.assert_array_equal(results, [normalize(each) for each in batch])
    assert difference(*results[:2]).mean() < difference(*batch[:2]).mean() / 2
    np.testing.assert_allclose(results[2].mean(axis=(0, 1)), 245, atol=0.5)


@pytest.mark.parametrize("method", METHODS)
def test_no_patch_stops_a_data_loader(method):
    normalize, random = stainsvc.PatchNormalizer(method), np.random.default_rng(0)
    for shape in [(1, 1), (3, 50), (0, 4, 4)]:
        for colors in [(0, 0, 0), (255, 255, 255), (90, 90, 90), (0, 255, 0), random.integers(0, 256, 450)]:
            assert normalize(np.resize(np.array(colors, np.uint8), (*shape, 3))).shape == (*shape, 3)


def test_a_glance_finds_glass_or_says_that_it_saw_none(amounts):
    for lab in (LAB_A, LAB_B):
        seen = glance(scan(amounts, lab)[::5, ::5].reshape(-1, 3))
        np.testing.assert_allclose(seen.glass, lab["glass"], atol=1)
    solid = glance(scan(amounts + 0.4, LAB_A)[::5, ::5].reshape(-1, 3))
    assert (solid.glass, len(solid.glass_pixels)) == ((240, 240, 240), 0)


def test_reinhards_check_is_off_for_patches_unless_it_is_asked_for():
    made = [stainsvc.PatchNormalizer("reinhard", options=options) for options in (None, {"check_darkening": True})]
    assert [each._job.normalizer.check_darkening for each in made] == [False, True]
