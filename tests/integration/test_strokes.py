"""Strokes that are hard to see, or whose removal would itself move a fit."""

import numpy as np
import pytest

from stainsvc.base.arrays import to_levels, with_alpha
from stainsvc.slides.labels import is_tissue, label_points
from stainsvc.slides.points import pick_all_over
from stainsvc.slides.synthetic import generate_section
from tests.scans import LAB_A, blurred, jpeg, sample_of, scan

SIDE = 700
Y, X = np.indices((SIDE, SIDE))


@pytest.fixture(scope="module")
def solid():
    return generate_section((SIDE, SIDE), seed=5, tissue_share=1)


def with_ink(rgb, where, color, opacity):
    cover = opacity * blurred(np.uint8(255 * where), 2)[..., np.newaxis] / 255
    return to_levels(rgb + cover * (np.float32(color) - rgb))


def share_kept(rgb, where):
    """Of the points there, those that may be fitted on."""
    points = pick_all_over(with_alpha(rgb))
    there = pick_all_over(with_alpha(np.dstack([np.uint8(where)] * 3))).rgb[..., 0] > 0
    return is_tissue(label_points(points, LAB_A["glass"]))[there].mean()


def test_a_stroke_over_one_of_two_kinds_of_tissue_does_not_shift_their_mix(solid):
    is_left = X < SIDE // 2
    clean = np.where(is_left[..., np.newaxis], scan(solid, LAB_A), scan(solid, LAB_A, gains=(1, 0.8)))
    marked = with_ink(clean, np.abs(X - 175) < 25, (20, 130, 70), opacity=1)

    def share_from_left(rgb):
        """The last bit of blue tells on which side a pixel of the sample was taken."""
        tagged = rgb.copy()
        tagged[..., 2] = rgb[..., 2] & 254 | is_left
        return np.mean(sample_of(tagged).pixels[:, 2] & 1)

    assert 0.4 < share_from_left(clean) < 0.6
    assert share_from_left(marked) == pytest.approx(share_from_left(clean), abs=0.015)


def test_vivid_blue_ink_does_not_make_weak_eosin_pass_for_an_immunostain(solid):
    """In an immunostain no faint band is doubted."""
    rgb = scan(solid, LAB_A, gains=(1, 0.15))
    rgb[100:104, 100:104] = (130, 90, 50)  # pigment
    band = np.abs(X - 150) < 8
    rgb = with_ink(rgb, band, (210, 30, 70), opacity=0.05)
    assert share_kept(rgb, band) < 0.35
    assert share_kept(with_ink(rgb, np.abs(X - 520) < 50, (10, 5, 240), opacity=1), band) < 0.35


@pytest.mark.parametrize(("color", "opacity"), [((235, 60, 160), 0.3), ((110, 40, 160), 0.45), ((90, 150, 220), 0.2)])
def test_pale_ink_over_fat_between_solid_tissue_stays_out(solid, color, opacity):
    membranes = ((X + 6 * np.sin(Y / 17)) % 40 < 3) | ((Y + 6 * np.sin(X / 23)) % 40 < 3)
    is_solid = np.abs(X - 350) > 130
    clean = scan(solid * (membranes | is_solid)[..., np.newaxis], LAB_A)
    inked = np.abs(X - 350 - 0.15 * (Y - 350)) < 20
    marked = jpeg(with_ink(clean, inked, color, opacity), 90)
    assert share_kept(marked, inked) < 0.1
    assert share_kept(marked, is_solid) > 0.8 * share_kept(jpeg(clean, 90), is_solid)


def test_thin_cores_beside_a_solid_piece_are_measured_as_tissue(solid):
    pieces = (Y < 300) | (((Y + 0.2 * X) % 200 < 30) & (Y > 350))
    coverage = sample_of(scan((solid + 0.2) * pieces[..., np.newaxis], LAB_A)).coverage
    assert coverage.left_out < 0.03


@pytest.mark.parametrize(("color", "opacity"), [((255, 195, 60), 1), ((55, 252, 85), 1), ((78, 225, 156), 0.35)])
def test_ink_is_not_taken_for_glass_where_none_shows(solid, color, opacity):
    """The first two are brighter in one channel than the glass that is assumed. The last turns pale pink grey."""
    clean = scan(solid + 0.3, LAB_A, gains=(1.3, 1.3))
    clean[330:370, 330:370] = (250, 175, 213)
    marked = with_ink(clean, np.abs(X - 350) < 22, color, opacity)
    assert sample_of(marked).glass == pytest.approx(sample_of(clean).glass, abs=0.5)
