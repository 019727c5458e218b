import csv
from pathlib import Path, PurePosixPath

import numpy as np
import pytest
import tifffile
from PIL import Image
from skimage.transform import AffineTransform, warp

from stainsvc.base.errors import InputError
from stainsvc.evaluation.similarity import psnr, squared_error, ssim
from stainsvc.slides.matching import moved
from stainsvc.slides.pairing import pair_by_stem
from stainsvc.slides.registration import RegistrationError, register
from stainsvc.slides.slide import Slide, open_slide
from stainsvc.slides.sources import Source
from stainsvc.slides.synthetic import generate_section, write_slide
from tests.scans import LAB_A, LAB_B, blurred, difference, real, scan


@pytest.fixture(scope="module")
def field():
    return generate_section((768, 512), seed=3, tissue_share=1)


def aligned(source, target, most=100):
    with open_slide(source) as first, open_slide(target) as second:
        registration = register(first, second)
        return registration, list(registration.tiles(most))


def sources(*names):
    return [Source(Path(name), PurePosixPath(name).with_suffix(""), ()) for name in names]


def test_files_pair_by_stem_and_the_rest_are_named():
    first, second = sources("x/a.svs", "b.svs", "1/c.png", "2/c.png"), sources("y/a.ndpi", "d.ndpi", "2/c.tif")
    pairs, unpaired = pair_by_stem(first, second)
    assert pairs == [(first[0], second[0]), (first[3], second[2])]
    assert unpaired == [first[1], first[2], second[1]]
    assert pair_by_stem(first[:1], second[1:2]).pairs == [(first[0], second[1])]
    with pytest.raises(InputError, match=r"a\.tif: has the same stem as a\.png"):
        pair_by_stem(sources("a.png", "a.tif"), second)


def test_tiles_that_are_each_off_by_another_shift_are_copied_back_exactly(field):
    other, shifts = scan(field, LAB_B), iter([(2, -1), (3, 0), (2, 2), (1, 1), (4, -1), (1, 1)])
    stitched = np.zeros_like(other)
    for y, x in np.ndindex(2, 3):
        tile = np.s_[256 * y : 256 * y + 256, 256 * x : 256 * x + 256]
        stitched[tile] = np.roll(other, next(shifts), (0, 1))[tile]
    _, tiles = aligned(scan(field, LAB_A), stitched)
    assert len(tiles) == 6
    for tile in tiles:
        assert np.array_equal(tile.target[8:-8, 8:-8], other[tile.region.slices][8:-8, 8:-8])


@pytest.mark.parametrize(("scale", "degrees"), [(1, 2), (0.45, -30), (1.6, 183)])
def test_a_known_affine_is_recovered_across_scanners(field, scale, degrees):
    side = round(600 * scale)
    turn = AffineTransform(scale=(scale, scale * 1.01), rotation=np.radians(degrees))
    true = turn + AffineTransform(translation=side / 2 - turn([(380, 250)])[0])
    other = blurred(scan(field, LAB_B), 1)
    target = (
        warp(other, true.inverse, output_shape=(side, side), cval=225, preserve_range=True).round().astype(np.uint8)
    )
    registration, tiles = aligned(scan(field, LAB_A), target)
    points = np.array([(200.0, 100), (600, 400), (200, 400)])
    assert difference(moved(registration.affine, points), true(points)).max() < 0.7 * max(scale, 1)
    assert registration.scale == pytest.approx(scale * 1.005, rel=0.003)
    assert len(tiles) >= 4
    assert not all(tile.mask.all() for tile in tiles)
    for tile in (each.cropped() for each in tiles):
        assert tile.mask.all()
        assert np.array_equal(tile.source, scan(field, LAB_A)[tile.region.slices])
        assert difference(tile.target, other[tile.region.slices]).mean() < 4


def test_a_quarter_turn_is_not_resampled_and_unscanned_pixels_are_masked(field, tmp_path):
    rgb = scan(field, LAB_A)
    rgba = np.dstack([rgb, np.full(rgb.shape[:2], 255, np.uint8)])
    rgba[:40] = 0
    Image.fromarray(np.rot90(rgba)).save(tmp_path / "turned.png", compress_level=1)
    _, tiles = aligned(rgb, tmp_path / "turned.png")
    assert [tile.cropped().region.y for tile in tiles] == [40] * 3 + [256] * 3
    assert all(np.array_equal(tile.source[tile.mask], tile.target[tile.mask]) for tile in tiles)


def test_whole_slides_are_read_in_small_pieces(tmp_path, picture, monkeypatch):
    large = np.full((4600, 4400, 3), LAB_A["glass"], np.uint8)
    large[300:1411, 200:1501], large[3300:4411, 2900:4201] = picture, picture[::-1]
    write_slide(tmp_path / "a.svs", large)
    tifffile.imwrite(tmp_path / "flat.tif", large[131:, 77:], tile=(256, 256), compression="jpeg")  # with no pyramid
    areas, read = [], Slide.read
    monkeypatch.setattr(Slide, "read", lambda slide, region: areas.append(region.area) or read(slide, region))
    registration, tiles = aligned(tmp_path / "a.svs", tmp_path / "flat.tif", most=8)
    assert moved(registration.affine, np.array([3500.0, 3800])) == pytest.approx([3423, 3669], abs=0.5)
    assert len(tiles) >= 6
    assert all(difference(tile.source, tile.target).mean() < 4 for tile in tiles)
    assert max(areas) <= 2048**2


@pytest.mark.parametrize("kind", ["other tissue", "blank", "tiny"])
def test_what_is_not_the_same_glass_does_not_register(field, picture, kind):
    rgb = scan(field, LAB_A)
    others = {
        "other tissue": picture[300:800, 300:900],
        "blank": rgb * 0 + 240,
        "tiny": rgb[:3, :2],
    }
    with pytest.raises(RegistrationError, match="did not register"):
        aligned(rgb, np.ascontiguousarray(others[kind]))


def test_mitos_reaches_the_reference_alignment():
    folder = real("pairs/mitos14")
    with (folder / "tile_alignment.csv").open() as file:
        reference = list(csv.DictReader(file))
    scores = []
    for case in sorted({row["case"] for row in reference}):
        _, tiles = aligned(folder / f"{case}_aperio.png", folder / f"{case}_hamamatsu.png")
        target = np.asarray(Image.open(folder / f"{case}_hamamatsu.png").convert("RGB"))
        for tile, row in zip(tiles, (row for row in reference if row["case"] == case), strict=True):
            rolled = np.roll(target[tile.region.slices], (int(row["shift_y"]), int(row["shift_x"])), (0, 1))
            source, *others = (each[12:-12, 12:-12] for each in (tile.source, tile.target, rolled))
            scores.append([(squared_error(source, other), ssim(source, other)) for other in others])
    by_case = np.reshape(scores, (4, 20, 2, 2)).mean(axis=1)
    by_case[..., 0] = np.vectorize(psnr)(by_case[..., 0])
    ours, theirs = by_case.mean(axis=0)
    assert theirs == pytest.approx([20.5, 0.603], rel=0.002)
    assert ours[0] > theirs[0] - 0.02
    assert ours[1] > theirs[1] - 0.003


def test_real_scans_register_across_pixel_sizes_and_scanners():
    registration, tiles = aligned(*(real(f"pairs/os2_ki67/OS-2-{name}.ome.tif") for name in ("vsi", "ndpi")), most=6)
    assert registration.scale == pytest.approx(0.346 / 0.227, rel=0.005)
    assert len(tiles) >= 5
    first, *others = sorted(real("pairs/canine_scc_5scanners").glob("*.png"))
    assert [aligned(first, other)[1][0].correlation > 0.8 for other in others] == [True] * 4
