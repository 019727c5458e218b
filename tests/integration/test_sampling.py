"""The sample sees the tissue, and nothing but the tissue steers a fit."""

import json

import numpy as np
import pytest
import tifffile
from PIL import Image

import stainsvc
from stainsvc.base.arrays import to_levels, with_alpha
from stainsvc.slides.geometry import Region
from stainsvc.slides.labels import Label, is_tissue, label_points
from stainsvc.slides.points import MARGIN, join_points, pick_all_over, pick_points
from stainsvc.slides.regions import RegionChoice
from stainsvc.slides.sample import sample_slide
from stainsvc.slides.slide import open_slide
from stainsvc.slides.strokes import StrokeMap
from stainsvc.slides.survey import evenly_ordered
from stainsvc.slides.synthetic import generate_section, write_slide
from tests.scans import LAB_A, LAB_B, METHODS, blurred, difference, jpeg, real, sample_of, scan, stroke

PENS = {
    "blue": (30, 60, 180),
    "green": (20, 130, 70),
    "black": (20, 20, 25),
    "red": (200, 25, 30),
    "purple": (110, 40, 160),
    "orange": (245, 140, 30),
}
CRIMSON = (210, 30, 70)  # the hue of LAB_A's eosin


def change_in_the_rest(clean, marked, method="macenko"):
    rest = clean[::5, ::5][(clean == marked).all(axis=-1)[::5, ::5]]
    return difference(stainsvc.fit(clean, method)(rest), stainsvc.fit(marked, method)(rest)).mean()


def inked(rgb, pen, translucent, width=70):
    opacity = stroke(rgb.shape, width)
    ink = rgb * np.divide(PENS[pen], 255, dtype=np.float32) if translucent else np.float32(PENS[pen])
    return to_levels(rgb * (1 - opacity) + ink * opacity)


def veiled(rgb, color, width):
    """With a stroke that replaces 60% of the light, and so adds no darkness to give itself away."""
    opacity = stroke(rgb.shape, width)
    under, marked = opacity[..., 0] > 0, rgb.copy()
    marked[under] = to_levels(rgb[under] + 0.6 * opacity[under] * (np.float32(color) - rgb[under]))
    return marked


@pytest.mark.parametrize("pen", PENS)
@pytest.mark.parametrize("translucent", [False, True])
def test_a_pen_stroke_does_not_steer_the_fit(picture, pen, translucent):
    marked = inked(picture, pen, translucent)
    for method in METHODS:
        assert change_in_the_rest(picture, marked, method) < 1


@pytest.mark.parametrize("pen", PENS)
def test_a_pen_stroke_does_not_steer_the_fit_of_a_real_slide(pen):
    rgb = tifffile.imread(real("slides/CMU-1-Small-Region.svs"))
    assert change_in_the_rest(rgb, inked(rgb, pen, translucent=True, width=110)) < 1


def test_a_thin_stroke_in_the_tissues_own_colours_does_not_steer_the_fit():
    clean = scan(generate_section((800, 800), seed=5, tissue_share=1), LAB_A)
    assert change_in_the_rest(clean, veiled(clean, CRIMSON, width=12)) < 0.5


@pytest.mark.parametrize("has_pyramid", [True, False])
def test_a_thin_stroke_does_not_steer_the_fit_of_a_large_slide(tmp_path, has_pyramid):
    tile = scan(generate_section((600, 600), seed=5, tissue_share=1), LAB_A)
    clean = np.tile(tile, (7, 7, 1))
    scans = [clean, veiled(clean, CRIMSON, width=45)]
    if has_pyramid:
        for number, rgb in enumerate(scans):
            write_slide(tmp_path / f"{number}.svs", rgb)
        scans = sorted(tmp_path.iterdir())
    assert difference(*(stainsvc.fit(source)(tile) for source in scans)).mean() < 0.5


@pytest.mark.parametrize("method", ["vahadane", "macenko", "ruifrok"])
def test_hiding_the_one_vessel_with_blood_does_not_steer_the_fit(method):
    with Image.open(real("pairs/mitos14/case07_hamamatsu.png")) as image:
        clean = np.array(image)
    marked = clean.copy()
    marked[:, 640:720] = PENS["green"]
    assert change_in_the_rest(clean, marked, method) < 1


def test_a_stroke_is_followed_where_it_hardly_stands_out():
    with Image.open(real("samples/tiatoolbox/target_image.png")) as image:
        clean = np.array(image.convert("RGB"))[:, ::-1]
    absorbed = 0.7 * stroke(clean.shape, 63) * (1 - np.divide((72, 33, 117), 255))
    assert change_in_the_rest(clean, to_levels(clean * (1 - absorbed)), "vahadane") < 1


def test_a_lone_follicle_is_not_a_fold(section):
    y, x = np.indices(section.shape[:2])
    crowded = np.stack([0.6 + 1.1 * (np.hypot(x % 14 - 7, y % 14 - 7) < 6), np.full(x.shape, 0.1)], axis=-1)
    with_follicle = np.where((np.hypot(x - 650, y - 550) < 120)[..., np.newaxis], crowded, section)
    assert sample_of(scan(with_follicle, LAB_A)).coverage.left_out < 0.01


def test_folds_dust_and_a_coverslip_edge_do_not_steer_the_fit(picture):
    glass = np.array(LAB_A["glass"])
    marked = picture.copy()
    marked[500:560] = to_levels(glass * (picture[500:560] / glass) ** 2.5)
    marked[:, 60:72] = 70
    marked[:, :60] = picture[:, :60] * 0.9
    for y, x in np.random.default_rng(0).integers(0, 1100, (60, 2)):
        marked[y : y + 9, x : x + 9] = 45
    assert change_in_the_rest(picture, marked) < 1


@pytest.mark.parametrize("margin", ["glass", "white fill", "black fill", "transparent"])
def test_a_wide_margin_does_not_steer_the_fit(picture, margin):
    fill = {"glass": (*LAB_A["glass"], 255), "white fill": (255,) * 4, "black fill": (0, 0, 0, 255), "transparent": 0}
    wide = np.empty((3500, 3500, 4), np.uint8)
    wide[:] = fill[margin]
    wide[900:2011, 700:2001] = np.dstack([picture, np.full(picture.shape[:2], 255)])
    assert difference(stainsvc.fit(wide)(picture), stainsvc.fit(picture)(picture)).mean() < 1


def test_faint_fat_on_grey_glass_is_found(section):
    y, x = np.indices(section.shape[:2])
    membranes = ((x + 6 * np.sin(y / 17)) % 60 < 3) | ((y + 6 * np.sin(x / 23)) % 60 < 3)
    fat = section * membranes[..., np.newaxis]
    sample = sample_of(jpeg(scan(fat, LAB_A, gains=(0.5, 0.5), glass=(196, 196, 198)), 90))
    assert sample.coverage.tissue == pytest.approx(np.mean(fat.sum(axis=-1) > 0.3), rel=0.35)
    assert difference(sample.glass, (196, 196, 198)).max() < 1.5


def test_tissue_without_any_glass_is_not_taken_for_glass():
    sample = sample_of(scan(generate_section((500, 500), tissue_share=1) + 0.25, LAB_A))
    assert (len(sample.glass_pixels), sample.glass) == (0, (240, 240, 240))


def test_smooth_pale_tissue_is_not_taken_for_tinted_glass():
    y, x = np.indices((600, 600))
    eosin = 0.26 + 0.15 * np.sin(x / 90) * np.cos(y / 70) + x / 2400
    assert sample_of(scan(np.stack([eosin / 4, eosin], axis=-1), LAB_A)).glass == (240, 240, 240)


@pytest.mark.parametrize(
    ("glass", "tissue_share"),
    [((238, 215, 230), 0.5), ((240, 185, 220), 0.5), ((240, 225, 170), 0.95), ((175, 210, 240), 0.95)],
)
def test_tinted_glass_is_found_under_uneven_light(glass, tissue_share):
    light = np.linspace(0.78, 1, 500)[:, np.newaxis, np.newaxis]
    rgb = scan(generate_section((500, 500), tissue_share=tissue_share), LAB_A, glass=glass)
    assert np.ptp(np.divide(sample_of(jpeg(to_levels(rgb * light), 90)).glass, glass)) < 0.015


def test_blur_is_measured(picture):
    half = picture.copy()
    half[555:] = blurred(picture, 5)[555:]
    assert sample_of(picture).coverage.blur < 0.05
    assert sample_of(half).coverage.blur == pytest.approx(0.5, abs=0.15)


def test_a_large_slide_is_sampled_all_over_from_a_small_part_of_it(tmp_path, section):
    left, right = scan(section, LAB_A), scan(section, LAB_A, gains=(1.1, 0.9))
    write_slide(tmp_path / "large.svs", np.hstack([np.tile(left, (9, 4, 1)), np.tile(right, (9, 4, 1))]))
    with open_slide(tmp_path / "large.svs") as slide:
        read, regions = slide.read, []
        slide.read = lambda region: regions.append(region) or read(region)
        sample = sample_slide(slide, threads=3)
        assert sum(region.area for region in regions) < 0.3 * slide.region.area
        np.testing.assert_array_equal(sample_slide(slide, threads=1).pixels, sample.pixels)
    both = np.concatenate([sample_of(left).pixels, sample_of(right).pixels])
    assert difference(sample.pixels.mean(axis=0), both.mean(axis=0)).max() < 2
    assert sample.coverage.tissue == pytest.approx(sample_of(left).coverage.tissue, abs=0.04)


@pytest.mark.parametrize("has_pyramid", [True, False])
def test_one_small_biopsy_on_a_large_slide_is_found(tmp_path, picture, has_pyramid):
    rgb = np.full((12_000, 12_000, 3), LAB_A["glass"], np.uint8)
    rgb[9000:9400, 3100:3500] = picture[400:800, 500:900]
    if has_pyramid:
        write_slide(tmp_path / "biopsy.svs", rgb)
    sample = sample_of(tmp_path / "biopsy.svs" if has_pyramid else rgb)
    assert sample.coverage.tissue == pytest.approx(400**2 / 12_000**2, rel=0.4)


def test_a_white_rim_is_not_taken_for_the_glass_of_a_picture_that_shows_only_gaps():
    rgb = scan(generate_section((900, 800), seed=3, tissue_share=1), LAB_B, noise=3)
    rgb[:14], rgb[:, -14:] = 255, 255
    assert difference(sample_of(rgb).glass, LAB_B["glass"]).max() < 2
    assert max(sample_of(real("pairs/mitos14/case04_hamamatsu.png")).glass) < 240


@pytest.mark.parametrize("degrees", range(5, 180, 22))
def test_a_thin_stroke_in_the_tissues_hues_is_left_out_in_any_direction(all_tissue, degrees):
    y, x = np.indices(all_tissue.shape[:2]) - 350
    angle = np.radians(degrees)
    inked = np.abs(y * np.cos(angle) - x * np.sin(angle)) < 7
    rgb = np.where(inked[..., np.newaxis], to_levels(0.4 * all_tissue + 0.6 * np.array([60, 50, 130])), all_tissue)
    marks = sample_of(rgb).overview.marks
    used = marks[marks[:, 0] == Label.TISSUE]
    columns, rows = np.minimum((700 * (used[:, 1:3] + used[:, 3:] / 2)).astype(int), 699).T
    assert inked[rows, columns].mean() < 0.15 * inked.mean()


@pytest.fixture(scope="module")
def all_tissue():
    return scan(generate_section((700, 700), seed=5, tissue_share=1), LAB_A)


def test_a_thin_stroke_is_left_out_of_a_small_region_too(tmp_path, all_tissue):
    clean = np.tile(all_tissue, (2, 2, 1))
    outline = {"type": "Polygon", "coordinates": [[[400, 300], [600, 300], [600, 500], [400, 500], [400, 300]]]}
    (tmp_path / "box.geojson").write_text(json.dumps({"type": "Feature", "geometry": outline, "properties": {}}))
    with open_slide(veiled(clean, (170, 70, 130), width=24)) as slide:
        sample = sample_slide(slide, 1, RegionChoice.create(tmp_path / "box.geojson", (), ()).for_slide(slide))
    assert np.isin(sample.pixels @ [1, 1 << 8, 1 << 16], clean[300:500, 400:600] @ [1, 1 << 8, 1 << 16]).mean() > 0.99


def test_a_stroke_is_found_across_scattered_windows(all_tissue):
    clean = np.tile(all_tissue, (2, 2, 1))
    rgba = with_alpha(veiled(clean, (170, 70, 130), width=70))
    columns, rows = np.indices((42, 42)).reshape(2, -1)
    corners = 32 * np.column_stack([columns, rows])[evenly_ordered(columns, rows)[:500]]  # a quarter of the area
    side = 32 + 2 * MARGIN
    windows = join_points(
        [pick_points(rgba[y : y + side, x : x + side], (x + MARGIN, y + MARGIN), 1) for x, y in corners]
    )
    boldness = StrokeMap(Region(0, 0, 1400, 1400), None, windows, LAB_A["glass"]).over(windows)
    found = boldness >= 1  # none of it is fitted on
    x, y = np.moveaxis(windows.block_corners() + 4, -1, 0)
    is_inked = stroke(clean.shape, 70)[y, x, 0] > 0.5
    assert found[is_inked].mean() > 0.7
    assert found[~is_inked].mean() < 0.05


def test_a_band_leaves_the_fit_by_degrees_but_is_measured_as_tissue(all_tissue):
    on_band = np.abs(np.indices(all_tissue.shape[:2])[0] - 350) < 8
    used, tissue = [], []
    for opacity in np.linspace(0, 0.12, 25):
        rgb = to_levels(all_tissue + opacity * on_band[..., np.newaxis] * (np.array([200, 70, 150]) - all_tissue))
        points = pick_all_over(with_alpha(rgb))
        inked = pick_all_over(with_alpha(np.dstack([on_band.astype(np.uint8)] * 3))).rgb[..., 0] > 0
        labels = label_points(points, LAB_A["glass"])[inked]
        used.append(is_tissue(labels).mean())
        tissue.append(used[-1] + np.mean(labels == Label.DOUBTED))
    assert used[0] > 0.8
    assert used[-1] < 0.02
    assert np.abs(np.diff(used)).max() < 0.3
    assert max(np.subtract(tissue, used)) > 0.6


def test_a_thin_stroke_on_bare_glass_is_not_fitted_on(all_tissue):
    clean = np.pad(all_tissue[:400, :400], [(0, 500), (0, 500), (0, 0)])
    clean[~clean.any(axis=-1)] = LAB_A["glass"]
    inked = clean.copy()
    y, x = np.indices(clean.shape[:2])
    inked[np.abs(np.hypot(y, x) - 750) < 3] = ink = (214, 120, 184)
    assert (sample_of(inked).pixels == ink).all(axis=1).mean() < 0.001
    assert sample_of(inked).coverage.tissue == pytest.approx(sample_of(clean).coverage.tissue, rel=0.06)


@pytest.mark.parametrize("pen", ["purple", "black"])
@pytest.mark.parametrize("shape", ["core", "fat", "smear"])
def test_a_broad_pen_mark_does_not_make_strands_of_a_sparse_section(all_tissue, shape, pen):
    y, x = np.indices(all_tissue.shape[:2])
    shown = {"core": abs(y - 100) < 10, "fat": (x % 60 < 4) | (y % 60 < 4), "smear": np.hypot(x % 50, y % 50) < 14}
    clean = np.where((shown[shape] & (y < 300))[..., np.newaxis], all_tissue, np.uint8(LAB_A["glass"]))
    marked = clean.copy()
    marked[450:650, 50:650] = PENS[pen]
    assert len(sample_of(marked).pixels) == pytest.approx(len(sample_of(clean).pixels), rel=0.1)


def test_a_region_that_lies_on_a_faint_band_is_fitted_on(tmp_path):
    rgb = np.tile(scan(generate_section((600, 600), seed=5, tissue_share=1), LAB_A), (3, 3, 1))
    rgb[876:925] = to_levels(0.92 * rgb[876:925] + 0.08 * np.array([200, 70, 150]))
    outline = {"type": "Polygon", "coordinates": [[[600, 885], [700, 885], [700, 915], [600, 915], [600, 885]]]}
    (tmp_path / "box.geojson").write_text(json.dumps({"type": "Feature", "geometry": outline, "properties": {}}))
    with open_slide(rgb) as slide:
        sample = sample_slide(slide, 1, RegionChoice.create(tmp_path / "box.geojson", (), ()).for_slide(slide))
    assert len(sample.pixels) > 1000
