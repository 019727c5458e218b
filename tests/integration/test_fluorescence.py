import numpy as np
import pytest

from stainsvc.base.arrays import to_levels
from stainsvc.slides.synthetic import generate_section, write_slide
from tests.scans import IHC, LAB_A, LAB_B, immunostained, jpeg, normalize_picture, sample_of, scan

DENSE = generate_section((512, 512), tissue_share=1)
FLUOROPHORES = {
    "blue": [(0, 0, 170), (0, 0, 0)],
    "green": [(0, 0, 0), (0, 255, 0)],
    "blue and red": [(0, 0, 170), (255, 0, 0)],
    "blue and magenta": [(30, 40, 170), (255, 30, 200)],
    "cyan and magenta": [(0, 170, 170), (255, 0, 255)],
    "blue, green and red": [(0, 0, 170), (0, 200, 0), (150, 0, 0)],
}


def glowing(colors, background):
    amounts = np.dstack([DENSE, DENSE[::-1, :, 0]])[..., : len(colors)]
    return to_levels(amounts @ np.array(colors) + background + np.random.RandomState(0).normal(0, 2, (512, 512, 3)))


@pytest.mark.parametrize("background", [5, 50])
@pytest.mark.parametrize("name", FLUOROPHORES)
def test_dense_fluorescence_is_a_dark_field(name, background):
    rgb = glowing(FLUOROPHORES[name], background)
    assert sample_of(rgb).coverage.dark_field
    assert sample_of(jpeg(rgb)).coverage.dark_field


def test_it_is_held_as_a_picture_and_as_a_slide(tmp_path):
    rgb = glowing(FLUOROPHORES["blue and magenta"], 45)
    result, report = normalize_picture(tmp_path, rgb)
    assert (result.verdict, result.output, report["codes"]) == ("hold", None, ["not_brightfield"])
    write_slide(tmp_path / "a.svs", np.pad(rgb, [(130, 130), (130, 130), (0, 0)], constant_values=5))
    assert sample_of(tmp_path / "a.svs").coverage.dark_field


def test_black_grey_on_black_and_a_negative_are_dark_fields(picture):
    assert sample_of(~picture).coverage.dark_field
    assert sample_of(np.zeros((256, 256, 3), np.uint8)).coverage.dark_field
    assert sample_of(glowing([(70, 70, 70)], 5)).coverage.dark_field


@pytest.mark.parametrize("bits", [12, 14])
def test_fewer_bits_than_the_file_says_are_held_and_named(tmp_path, picture, bits):
    result, report = normalize_picture(tmp_path, to_levels(picture / 2 ** (16 - bits)))
    assert report["codes"] == ["not_brightfield"]
    assert "12 or 14 bits" in result.reasons[0]


DARKENED = {
    "dim lamp": lambda rgb: to_levels(0.3 * rgb),
    "thick section": lambda rgb: to_levels(255 * (rgb / 255) ** 2.5),
    "black margin": lambda rgb: np.pad(to_levels(0.45 * rgb), [(250, 250), (250, 250), (0, 0)]),
}


@pytest.mark.parametrize("change", DARKENED)
def test_dark_tissue_without_glass_is_not(change):
    for rgb in scan(DENSE, LAB_A), scan(DENSE, LAB_B), scan(immunostained(DENSE), IHC):
        assert not sample_of(DARKENED[change](rgb)).coverage.dark_field


@pytest.mark.parametrize("pen", [(0.2, 0.7, 0.5), (0.2, 0.3, 0.8), (0.9, 0.25, 0.3), (0.3, 0.3, 0.3)])
def test_nor_is_tissue_that_lies_wholly_under_ink(pen):
    for lab in LAB_A, LAB_B:
        assert not sample_of(to_levels(scan(DENSE, lab) * np.array(pen))).coverage.dark_field
