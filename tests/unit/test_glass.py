"""The colour of glass has no cliff that a pen stroke could tip it over."""

import numpy as np
import pytest

from stainsvc.base.arrays import to_levels, with_alpha
from stainsvc.slides.glass import find_glass
from stainsvc.slides.points import pick_all_over
from tests.scans import difference

GREY, PINK = (222, 218, 222), (222, 199, 218)


def tissue():
    """Too rough to pass for glass anywhere."""
    return np.random.RandomState(0).uniform(0.3, 1, (320, 320, 1)) * [190, 110, 180]


def glass_of(rgb, noise=1):
    grain = np.random.RandomState(1).normal(0, noise, (*rgb.shape[:2], 1))
    return find_glass(pick_all_over(with_alpha(to_levels(rgb + grain)), stride=1))


def largest_step(found):
    return np.abs(np.diff([glass.color for glass in found], axis=0)).max()


def with_gap(height, width):
    rgb = tissue()
    rgb[20 : 20 + height, 20 : 20 + width] = GREY
    return rgb


def test_dwindling_glass_passes_from_measured_to_assumed_by_degrees():
    found = [glass_of(with_gap(height, 6)) for height in range(64, 3, -2)]
    assert difference(found[0].color, GREY).max() < 0.5
    assert found[-1].color == (240, 240, 240)
    assert largest_step(found) < 6
    assert all(difference(glass.color, GREY).max() < 0.5 for glass in found if glass.points.any())


def test_ever_more_that_outshines_the_glass_discredits_it_by_degrees():
    found = []
    for count in range(20, 320, 20):
        rgb = with_gap(40, 22)
        rgb[180:220] = (230, 205, 225) * np.random.RandomState(2).uniform(0.8, 1, (40, 320, 1))  # pale tissue
        rgb[200, :count] = 250
        found.append(glass_of(rgb))
    assert found[0].points.any()
    assert not found[-1].points.any()
    assert found[-1].color[1] > GREY[1] + 5
    assert largest_step(found) < 5


def test_halos_beside_dark_tissue_do_not_discredit_the_glass():
    rgb = with_gap(40, 22)
    rgb[200] = 250
    assert difference(glass_of(rgb).color, GREY).max() < 0.5


def test_the_assumed_colour_does_not_step_by_whole_levels():
    found = []
    for count in range(400, 640, 20):
        rgb = tissue()
        rgb[..., 0] = 245
        rgb[0, :, 0], rgb[1, : count - 320, 0] = 250, 250
        found.append(glass_of(rgb, noise=0))
    assert found[0].color < found[-1].color
    assert largest_step(found) < 0.5


def test_a_brighter_kind_of_glass_takes_over_by_degrees():
    found = []
    for width in range(20, 100, 3):
        rgb = np.full((160, 320, 3), 225.0)
        rgb[:, :width] = 237
        found.append(glass_of(rgb))
    assert [found[0].color[0], found[-1].color[0]] == pytest.approx([225, 237], abs=0.2)
    assert largest_step(found) < 2


def test_pink_glass_passes_for_stain_by_degrees_as_less_of_it_lies_open():
    found = []
    for width in range(320, -1, -16):
        rgb = tissue()
        rgb[:200, ::6] = PINK  # slits, as far apart as flatness is measured
        rgb[:40, :width] = PINK
        found.append(glass_of(rgb))
    assert difference(found[0].color, PINK).max() < 0.5
    assert found[0].doubtful is None
    assert (found[-1].color, found[-1].doubtful) == ((240, 240, 240), PINK)
    assert largest_step(found) < 12
    assert all(difference(glass.color, PINK).max() < 2.5 for glass in found if glass.points.any())


@pytest.mark.parametrize("ink", [(210, 221, 209), (237, 237, 237)])
def test_pale_ink_on_white_glass_does_not_make_the_glass_pass_for_fill(ink):
    rgb = np.full((320, 320, 3), 255.0)
    y, x = np.indices((320, 320))
    rgb[x + y < 220] = tissue()[x + y < 220]
    rgb[:110:5, :110:5] = (255, min(ink), 250)  # as pale as the ink, but pink
    rgb[:, 240:280] = ink
    assert min(glass_of(rgb).color) > 254


def test_green_ink_does_not_hide_the_hue_of_pink_glass():
    rgb = tissue()
    rgb[:, :200] = PINK
    rgb[:, 40:100] = (185, 202, 125)
    assert difference(glass_of(rgb).color, PINK).max() < 0.5


def test_the_dark_half_of_nearly_white_glass_is_not_a_greyer_glass():
    rgb = tissue()
    rgb[:, :200] = 250
    rgb[::5, 200::5] = 246  # gaps in the tissue
    assert difference(glass_of(rgb, noise=2).color, 250).max() < 0.2
