"""Ruifrok, Khan, histogram matching, luminosity and ICHE, against known answers and other implementations."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import make_smoothing_spline
from skimage.color import lab2rgb, rgb2hed, rgb2lab
from skimage.exposure import match_histograms

import stainsvc
from stainsvc.color.curves import GRID, STEP, bounded, changes
from stainsvc.color.density import from_density, to_density
from stainsvc.color.stains import angle_between, concentrations, unit
from stainsvc.methods.template import builtin_template
from stainsvc.slides.synthetic import generate_section
from stainsvc_plugins.khan import smoothing_spline
from tests.scans import IHC, LAB_A, LAB_B, TEXTBOOK, difference, immunostained, jpeg, sample_of, scan

COLOR_MAPS = ["ruifrok", "khan", "histogram", "luminosity"]
LABS = {
    "b": LAB_B,
    "faint on grey": LAB_A | {"gains": (0.35, 0.4), "glass": (205, 203, 200)},
    "lopsided": TEXTBOOK | {"gains": (0.5, 1.8), "glass": (245, 240, 222)},
}
every_method = pytest.mark.parametrize("method", [*COLOR_MAPS, "iche"])


@pytest.fixture(scope="module")
def small():
    return generate_section((520, 480), tissue_share=0.6)


def normalized(rgb, method, target, **options):
    return stainsvc.fit(rgb, method, stainsvc.Template.create([target]), options)(rgb)


@every_method
@pytest.mark.parametrize("lab", LABS)
def test_glass_becomes_the_templates_and_more_stain_is_darker(small, method, lab):
    rgb = scan(small, LABS[lab])
    transform = stainsvc.fit(rgb, method, force=True)  # undoing "lopsided" exactly changes contrast more than QC allows
    assert difference(transform(rgb)[small.sum(axis=-1) == 0].mean(axis=0), builtin_template().glass).max() < 2
    mixtures = np.stack(np.meshgrid(np.linspace(0, 2, 60), np.linspace(0, 2, 60)), axis=-1)
    if method == "iche":
        mapped = transform(scan(mixtures, LABS[lab], noise=0))
    else:  # without rounding, which changes the hue of the darkest
        stains = unit(np.array(LABS[lab]["stains"]))
        mapped = transform.map_colors(from_density(mixtures.reshape(-1, 2) @ stains, LABS[lab]["glass"]))
    lightness = rgb2lab(np.clip(mapped, 0, 255).reshape(60, 60, 3) / 255)[..., 0]
    assert max((lightness - np.minimum.accumulate(lightness, axis)).max() for axis in (0, 1)) < 0.6


@pytest.mark.parametrize("method", COLOR_MAPS)
def test_a_slide_is_unchanged_by_its_own_template(small, method):
    rgb = scan(small, LAB_A)
    assert difference(normalized(rgb, method, rgb), rgb).mean() < 0.1


@every_method
def test_dab_keeps_its_intensity_and_the_counterstain_is_matched(small, method):
    ki67 = immunostained(small)
    source, target = scan(ki67, IHC, gains=(1.4, 0.6)), scan(ki67, IHC)

    def amount(rgb, stain):
        density = to_density(rgb[ki67[..., stain] > 0.6], (243,) * 3)
        return concentrations(density, unit(np.array(IHC["stains"])))[:, stain].mean()

    result = normalized(source, method, target)
    assert amount(result, 1) == pytest.approx(amount(source, 1), rel=0.05)
    if method != "luminosity":
        assert amount(result, 0) == pytest.approx(amount(target, 0), rel=0.15)
        assert amount(normalized(source, method, target, rescale_dab=True), 1) != pytest.approx(amount(source, 1), 0.05)


@pytest.mark.parametrize("method", ["vahadane", "macenko", "khan"])
def test_a_scoring_program_reads_the_same_dab_whatever_its_hue_in_the_template(small, method):
    ki67 = immunostained(small)
    ki67[..., 0] += 0.3 * ki67[..., 1]  # positive nuclei hold counterstain too
    source, target = scan(ki67, IHC), scan(ki67, IHC, stains=((0.8, 0.52, 0.28), (0.42, 0.58, 0.7)), gains=(1.5, 1))

    def dab(rgb):
        return rgb2hed(rgb[ki67[..., 1] > 0.6])[:, 2].mean()

    assert dab(normalized(source, method, target)) == pytest.approx(dab(source), rel=0.03)


@every_method
def test_a_negative_immunostain_stays_negative(small, method):
    ki67 = immunostained(small)
    result = normalized(jpeg(scan(ki67, IHC, gains=(0.8, 0))), method, scan(ki67, IHC))
    dab = concentrations(to_density(result.reshape(-1, 3), (243,) * 3), unit(np.array(IHC["stains"])))[:, 1]
    assert np.percentile(dab, 99) < 0.15


def test_ruifrok_recovers_the_strengths_of_the_textbooks_stains(small):
    source, target = scan(small, TEXTBOOK, gains=(0.7, 1.3)), scan(small, TEXTBOOK)
    transform = stainsvc.fit(source, "ruifrok", stainsvc.Template.create([target]))
    assert transform.gains == pytest.approx((1 / 0.7, 1 / 1.3), rel=0.03)
    assert difference(transform(source), target).mean() < 1


def test_histogram_matching_agrees_with_scikit_image_on_tissue(small):
    source, target = scan(small, LAB_B), scan(small**1.3, LAB_A)
    tissue, goal = sample_of(source).pixels, stainsvc.Template.create([target])
    expected = match_histograms(tissue.astype(float), goal.pixels.astype(float), channel_axis=-1)
    assert difference(tissue, expected).mean() > 15
    assert difference(stainsvc.fit(source, "histogram", goal, {"max_gain": 100})(tissue), expected).mean() < 1.5


def test_luminosity_scales_lightness_as_scikit_image_would_and_keeps_hue(small):
    dim = scan(small, LAB_A, glass=(205, 205, 205))
    lab = rgb2lab(dim)
    lab[..., 0] *= rgb2lab(np.full(3, 245, np.uint8))[0] / rgb2lab(np.full(3, 205, np.uint8))[0]
    assert difference(stainsvc.fit(dim, "luminosity")(dim), 255 * lab2rgb(lab)).max() < 1.5


def test_luminosity_takes_the_95th_percentile_for_white_where_no_glass_shows(section):
    rgb = scan(section[400:700, 500:800] + 0.15, LAB_A)
    before, after = rgb2lab(rgb), rgb2lab(stainsvc.fit(rgb, "luminosity", options={"max_clipped": 1})(rgb))
    gain = rgb2lab(np.full(3, 245, np.uint8))[0] / np.percentile(before[..., 0], 95)
    assert gain > 1.2
    assert np.median(after[..., 0] / before[..., 0]) == pytest.approx(gain, rel=0.02)
    assert difference(after, before)[..., 1:].mean() < 1
    tempered = stainsvc.fit(rgb, "luminosity")(rgb)
    assert tempered.mean() > 1.1 * rgb.mean()
    assert np.mean(tempered.max(axis=-1) == 255) < 0.04


def test_khan_finds_the_stains_and_takes_one_labs_scan_to_the_others(small):
    source, target = scan(small, LAB_A), scan(small, LAB_B)
    transform = stainsvc.fit(source, "khan", stainsvc.Template.create([target]))
    assert max(map(angle_between, transform.source_stains, np.array(LAB_A["stains"]))) < 4
    assert difference(transform(source), target).mean() < 0.15 * difference(source, target).mean()


def test_khan_undoes_a_nonlinear_change_better_than_a_gain_can(small):
    source, target = scan(small**0.7, LAB_A), scan(small, LAB_A)
    khan, macenko = (difference(normalized(source, each, target), target).mean() for each in ("khan", "macenko"))
    assert khan < 0.8 * macenko


@pytest.mark.parametrize("stiffness", [10, 1.11e5])
def test_khans_spline_is_scipys(stiffness):
    x, y = np.array([-100, 20, 70, 130, 200, 255, 1000.0]), np.array([-100, 40, 65, 170, 210, 255, 1000.0])
    at = np.linspace(0, 300, 50)
    expected = make_smoothing_spline(x, y, lam=stiffness)(at)
    np.testing.assert_allclose(smoothing_spline(x, y, stiffness=stiffness, at=at), expected, atol=1e-6)


@given(st.integers(0, 1000), st.floats(1, 5))
def test_any_curve_can_be_bounded_and_is_then_read_as_numpy_would(seed, most):
    random = np.random.RandomState(seed)
    curves = bounded(GRID + random.normal(0, 0.1, (2, len(GRID))).cumsum(axis=1), 1 / most, most)
    slopes = np.diff(curves) / STEP
    assert 1 / most - 1e-9 < slopes.min() <= slopes.max() < most + 1e-9
    assert not changes(curves, np.zeros((1, 2))).round(9).any()
    np.testing.assert_allclose(bounded(curves, 1 / most, most), curves, atol=1e-9)
    density = random.uniform(-3, 7, (50, 2))
    expected = [np.interp(column, GRID, curve - GRID) for column, curve in zip(density.T, curves, strict=True)]
    np.testing.assert_allclose(changes(curves, density).T, expected, atol=1e-9)
