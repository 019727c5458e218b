"""Artefacts that outweigh a small section, or cover much of it."""

import cv2
import numpy as np
import pytest
from PIL import Image

import stainsvc
from stainsvc.base.arrays import to_levels, with_alpha
from stainsvc.slides.blocks import find_blocks, stained_points
from stainsvc.slides.points import pick_all_over
from stainsvc.slides.strokes import BOLD, band_boldness
from stainsvc.slides.synthetic import generate_section, write_slide
from tests.scans import LAB_A, blurred, difference, normalize_picture, real, sample_of, scan

SECTION = 900
LARGE = 4200  # pixels a side, from which a slide is sampled in windows


@pytest.fixture(scope="module")
def solid():
    return generate_section((SECTION, SECTION), seed=5, tissue_share=1)


def on_glass(rgb, side):
    start = (side - len(rgb)) // 2
    slide = np.tile(np.uint8(LAB_A["glass"]), (side, side, 1))
    slide[start : start + len(rgb), start : start + len(rgb)] = rgb
    return slide


def with_specks(rgb, count, radius, opacity=(100, 230), spared=np.s_[:0]):
    random, cover = np.random.default_rng(0), np.zeros(rgb.shape[:2], np.uint8)
    for centre in random.integers(len(rgb), size=(count, 2)).tolist():
        cv2.circle(cover, centre, int(random.integers(2, radius)), int(random.integers(*opacity)), -1)
    cover[spared] = 0
    return to_levels(rgb * (1 - cv2.GaussianBlur(cover, (0, 0), 1.5)[..., np.newaxis] / np.float32(255)))


def moved(clean, marked, tissue):
    return difference(stainsvc.fit(clean)(tissue), stainsvc.fit(marked)(tissue)).mean()


@pytest.mark.parametrize(("color", "width"), [((25, 20, 95), 300), ((45, 165, 120), 250), ((80, 25, 200), 600)])
def test_a_broad_ring_around_a_biopsy_does_not_steer_the_fit(tmp_path, solid, color, width):
    tissue = scan(solid[:600, :600], LAB_A)
    slide = on_glass(tissue, LARGE)
    write_slide(tmp_path / "clean.svs", slide)
    write_slide(tmp_path / "ring.svs", cv2.circle(slide, (LARGE // 2,) * 2, 1500, color, width, cv2.LINE_AA))
    assert moved(tmp_path / "clean.svs", tmp_path / "ring.svs", tissue) < 0.3
    assert sample_of(tmp_path / "ring.svs").coverage.ink > 0.7


def test_a_black_margin_leaves_the_same_tissue_to_fit_on(solid):
    clean = on_glass(scan(solid, LAB_A), 1600)
    marked = np.pad(clean[250:, 250:], [(250, 0), (250, 0), (0, 0)])
    assert sample_of(marked).pixels.mean(axis=0) == pytest.approx(sample_of(clean).pixels.mean(axis=0), abs=0.1)


def test_dust_that_outweighs_a_biopsy_is_not_taken_for_a_greyscale_section(tmp_path, solid):
    tissue = scan(solid[:600, :600], LAB_A)
    slide = on_glass(tissue, LARGE)
    write_slide(tmp_path / "clean.svs", slide)
    write_slide(tmp_path / "dusty.svs", with_specks(slide, 1500, 25, spared=np.s_[1700:2500, 1700:2500]))
    assert moved(tmp_path / "clean.svs", tmp_path / "dusty.svs", tissue) < 0.5


def test_specks_that_are_too_many_to_be_rare_hardly_steer_the_fit(solid):
    clean = scan(solid, LAB_A, gains=(0.5, 1))
    assert moved(clean, with_specks(clean, 300, 8), clean) < 1


def test_dusty_glass_is_reviewed_and_a_stroke_on_it_is_not(tmp_path, solid):
    clean = on_glass(scan(solid, LAB_A), 1600)
    result, report = normalize_picture(tmp_path, with_specks(clean, 600, 9), "dusty")
    assert report["codes"] == ["artefacts"]
    assert "specks" in result.reasons[0]
    assert normalize_picture(tmp_path, cv2.circle(clean, (800, 800), 720, (20, 20, 25), 8))[0].verdict == "pass"


def test_wide_folds_stand_out_from_uneven_tissue(solid):
    unevenness = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(SECTION, SECTION)), (0, 0), 20)
    uneven = solid * np.exp(0.3 * unevenness / unevenness.std())[..., np.newaxis]
    band = np.abs(np.arange(SECTION) % 450 - 225)[:, np.newaxis, np.newaxis] < 55

    def boldness(section):
        points = pick_all_over(with_alpha(on_glass(scan(section, LAB_A), 1600)))
        blocks = find_blocks(points, stained_points(points, LAB_A["glass"]), LAB_A["glass"])
        return np.percentile(band_boldness(blocks), 90)

    assert boldness(uneven) < 1 < BOLD < boldness(uneven + band * np.roll(uneven, 30, axis=0))


def test_fine_debris_beside_ink_does_not_hide_yellowed_glass(solid):
    glass = (232, 220, 200)
    rgb = to_levels(on_glass(scan(solid, LAB_A), 1600) * np.divide(glass, LAB_A["glass"]))
    rgb = with_specks(rgb, 12_000, 4, opacity=(75, 180))
    rgb[100:140, 100:600] = (45, 155, 100)
    assert sample_of(rgb).glass == pytest.approx(glass, abs=1)


def test_dense_tissue_that_is_half_out_of_focus_is_neither_ink_nor_dust(tmp_path):
    tissue = np.array(Image.open(real("domains/camelyon17_rois/patient_116_node_2/1.jpg")))[:1200, :1200]
    tissue[:600] = blurred(tissue, 8)[:600]
    _, report = normalize_picture(tmp_path, on_glass(tissue, 1500))
    assert report["codes"] == ["blur"]
