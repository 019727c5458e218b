import numpy as np
import pytest
from PIL import Image
from skimage.color import rgb2lab

import stainsvc
from stainsvc.base.errors import InputError, UsageError
from stainsvc.color.stains import angle_between
from stainsvc.methods.cohort import most_typical, rank_cohort
from stainsvc.methods.lab import Lab
from stainsvc.methods.mosaic import make_mosaic, mosaic_template, parse_grid
from stainsvc.slides.sources import find_sources
from tests.command import json_lines, run
from tests.scans import IHC, LAB_A, LAB_B, TEXTBOOK, blurred, difference, immunostained, real, scan


@pytest.fixture(scope="module")
def small(section):
    return section[200:500, 150:550]


@pytest.fixture(scope="module")
def cohort(tmp_path_factory, small):
    """Seven slides that get darker, with the middle one typical, and four that do not belong."""
    folder = tmp_path_factory.mktemp("cohort")
    scans = {f"usual{step}": scan(small, LAB_A, gains=(0.85 + 0.05 * step,) * 2) for step in range(7)}
    scans |= {"pale": scan(small, LAB_A, gains=(0.3, 0.3)), "blue": scan(small, LAB_B, gains=(1.2, 0.4))}
    scans |= {"ki67": scan(immunostained(small), IHC), "blank": scan(0 * small, LAB_A)}
    for name, rgb in scans.items():
        Image.fromarray(rgb).save(folder / f"{name}.png", compress_level=1)
    return folder


def test_the_middle_of_a_cohort_is_suggested_and_its_outliers_are_named(cohort):
    ranked = rank_cohort(find_sources([cohort]), 1)
    assert {str(each.source.name) for each in most_typical(ranked, 3)} == {"usual2", "usual3", "usual4"}
    outliers = {str(each.source.name): each.outlier for each in ranked if each.outlier}
    assert set(outliers) == {"pale", "blue", "ki67", "blank"}
    assert ["paler" in outliers["pale"], "bluer" in outliers["blue"], "H-DAB" in outliers["ki67"]] == [True] * 3


def test_a_suggested_template_is_written_and_previewed(cohort, tmp_path):
    lines = json_lines(run("template", "suggest", cohort, "--count", 2, "-o", tmp_path / "t", "--json"))
    typical = [each["input"] for each in lines if each["typical"]]
    assert stainsvc.Template.load(tmp_path / "t").digest == stainsvc.Template.create(typical).digest
    run("template", "preview", tmp_path / "t", cohort / "blue.png", cohort / "ki67.png", "-o", tmp_path / "look.png")
    with Image.open(tmp_path / "look.png") as sheet, Image.open(typical[0]) as usual:
        after = np.asarray(sheet.crop((336, 380, 656, 620))).mean(axis=(0, 1))
        assert difference(after, np.asarray(usual).mean(axis=(0, 1))).max() < 4


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda section: scan(section, LAB_A, gains=(0.15, 0.2)), "too faint"),
        (lambda section: scan(section, TEXTBOOK, gains=(1, 0)), "hardly any eosin"),
        (lambda section: scan(section, LAB_A, gains=(6, 6)), "overstained"),
        (lambda section: scan(section, LAB_A)[200:225, 300:325], "pixels of tissue"),
        (lambda section: blurred(scan(section, LAB_A), 5), "out of focus"),
    ],
)
def test_a_poor_template_is_refused_with_the_reason_unless_forced(small, make, reason):
    with pytest.raises(InputError, match=f"poor template, since .*{reason}"):
        stainsvc.Template.create([make(small)])
    assert len(stainsvc.Template.create([make(small)], force=True).pixels)


def test_real_images_are_not_refused():
    images = [*real("domains/camelyon17_5centres").glob("*/*"), *real("pairs/canine_scc_5scanners").iterdir()]
    assert {stainsvc.Template.create([path]).stain for path in images} == {"H&E"}


def test_blank_patches_among_others_are_passed_over(cohort):
    alone = stainsvc.Template.create([cohort / "usual3.png"])
    among = stainsvc.Template.create([cohort / "usual3.png", cohort / "blank.png"])
    np.testing.assert_array_equal(among.pixels, alone.pixels)


@pytest.mark.parametrize("grid", ["3x4", "9 X 8", "19x16"])
def test_the_papers_mosaics_fill_its_frame_with_pieces_of_every_image(cohort, grid):
    lab = Lab.gather([cohort / "usual3.png", cohort / "blue.png"])
    columns, rows = parse_grid(grid)
    mosaic = make_mosaic(lab, columns, rows)
    assert mosaic.shape == (1376, 1539, 3)
    brightest_red = mosaic[..., 0].reshape(rows, 1376 // rows, columns, -1).max(axis=(1, 3))
    assert np.mean(brightest_red > 230) == pytest.approx(0.5, abs=0.05)  # one lab's glass is 240, the other's 222
    if columns == 9:
        np.testing.assert_allclose(
            mosaic_template(lab, mosaic).density.mean(axis=0), lab.pooled.density.mean(axis=0), rtol=0.15
        )


def test_imported_stains_are_what_a_slide_is_restained_with(tmp_path, small):
    numbers = ["--hematoxylin", "[0.5626, 0.7201, 0.4062]", "--eosin", "0.2159 0.8012 0.5581"]
    run("template", "import", *numbers, "--concentrations", "1.9705,1.0308", "--glass", 240, "-o", tmp_path / "t")
    transform = stainsvc.fit(scan(small, LAB_A), "macenko", tmp_path / "t")
    assert transform.target_glass == (240, 240, 240)
    published = [(0.5626, 0.7201, 0.4062), (0.2159, 0.8012, 0.5581)]
    assert max(map(angle_between, np.array(transform.target_stains), np.array(published))) < 1


def test_imported_moments_are_the_templates(tmp_path):
    numbers = ["--lab-mean", "153,158,113", "--lab-deviation", "35.7,9,7", "--opencv"]
    run("template", "import", *numbers, "-o", tmp_path / "t")
    lab = rgb2lab(stainsvc.Template.load(tmp_path / "t").pixels)
    np.testing.assert_allclose([lab.mean(axis=0), lab.std(axis=0)], [(60, 30, -15), (14, 9, 7)], atol=0.3)


def test_impossible_numbers_are_refused():
    with pytest.raises(UsageError, match="--opencv"):
        stainsvc.Template.from_moments((153, 158, 113), (35, 9, 7), (245,) * 3)
    with pytest.raises(UsageError, match="No tissue"):
        stainsvc.Template.from_moments((95, 70, -60), (30, 9, 7), (245,) * 3)
    with pytest.raises(UsageError, match="order"):
        stainsvc.Template.from_stains(LAB_A["stains"][::-1], (1, 1), (245,) * 3)
    with pytest.raises(UsageError, match="COLUMNSxROWS"):
        parse_grid("0x4")
