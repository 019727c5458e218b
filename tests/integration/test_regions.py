"""Annotations that steer a fit."""

import codecs
import json

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from skimage.measure import points_in_poly

import stainsvc
from stainsvc.base.errors import InputError, UsageError
from stainsvc.slides import regions as regions_module
from stainsvc.slides.areas import Area
from stainsvc.slides.geojson import read_outlines
from stainsvc.slides.regions import RegionChoice
from stainsvc.slides.sample import sample_slide
from stainsvc.slides.slide import open_slide
from stainsvc.slides.synthetic import write_slide
from tests.command import json_lines, run
from tests.scans import LAB_A, LAB_B, real, sample_of, scan


def box(x, y, width, height):
    return [[x, y], [x + width, y], [x + width, y + height], [x, y + height], [x, y]]


def feature(label, *rings, kind="annotation"):
    names = label and label.split(": ")
    classification = names and ({"names": names} if len(names) > 1 else {"name": label})
    properties = {"objectType": kind, "classification": classification}
    return {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": rings}, "properties": properties}


def save(path, *features):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def sample_in(source, path, include=(), exclude=()):
    with open_slide(source) as slide:
        return sample_slide(slide, 1, RegionChoice.create(path, include, exclude).for_slide(slide))


def share_from(sample, rgb):
    """Of the sample's pixels, those whose colour occurs in the picture."""
    return np.isin(sample.pixels @ [1, 1 << 8, 1 << 16], rgb @ [1, 1 << 8, 1 << 16]).mean()


@pytest.fixture(scope="module")
def halves(section):
    """Stained one way left of x=650 and another right of it, on the same glass."""
    return np.hstack([scan(section[:, :650], LAB_A), scan(section[:, 650:], LAB_B, glass=LAB_A["glass"])])


@given(st.integers(0, 2**31))
def test_areas_agree_with_scikit_image(seed):
    random = np.random.default_rng(seed)

    def star(centre, least, most):
        angles = (np.arange(9) + random.random(9)) * 2 * np.pi / 9
        ring = centre + random.uniform(least, most, (9, 1)) * np.column_stack([np.cos(angles), np.sin(angles)])
        return ring[:: random.choice([1, -1])]

    polygons = [[star(centre, 20, 40), star(centre, 3, 12)] for centre in random.uniform(0, 80, (3, 2))]
    pixels = random.integers(0, 100, (500, 2))
    inside = [points_in_poly(pixels + 0.5, outer) & ~points_in_poly(pixels + 0.5, hole) for outer, hole in polygons]
    assert np.array_equal(Area.of(polygons).contains(pixels), np.any(inside, axis=0))


@pytest.mark.parametrize(
    ("include", "exclude", "expected"),
    [
        ((), (), "TPSU"),
        (["tumor"], (), "TP"),
        (["Tumor: Positive", "Unclassified"], (), "PU"),
        (["Tumor"], ["Tumor:Positive"], "T"),
        ((), ["Stroma"], "TPU-"),
        (["Ignore*"], (), "I"),
    ],
)
def test_classes_choose_the_regions(tmp_path, picture, include, exclude, expected):
    labels = ["Tumor", "Tumor: Positive", "Stroma", None, "Ignore*"]
    shapes = [feature(label, box(10 * number, 0, 10, 10)) for number, label in enumerate(labels)]
    file = save(tmp_path / "a.geojson", *shapes, feature("Tumor", box(50, 0, 10, 10), kind="cell"))
    file.write_bytes(codecs.BOM_UTF8 + file.read_bytes())
    with open_slide(picture) as slide:
        regions = RegionChoice.create(file, include, exclude).for_slide(slide)
    inside = regions.contains(np.array([[10 * number + 5, 5] for number in range(6)]))
    assert "".join(np.array(list("TPSUI-"))[inside]) == expected


def test_regions_take_only_their_own_tissue(tmp_path, halves):
    left, right = halves[:, :650], halves[:, 650:]
    whole_but_left = feature("Right", box(-5, -5, 2000, 2000), box(0, 0, 650, 1111))
    file = save(tmp_path / "a.geojson", feature("Left", box(0, 0, 650, 1111)), whole_but_left)
    assert 0.2 < share_from(sample_of(halves), left) < 0.8
    assert share_from(sample_in(halves, file, ["Left"]), left) == 1
    assert share_from(sample_in(halves, file, ["Right"]), right) == 1
    assert share_from(sample_in(halves, file, exclude=["Left"]), right) == 1


def test_a_small_region_of_a_gigapixel_slide_is_found_with_glass_outside_it(tmp_path, section):
    usual, odd = (scan(section[300:812, 400:912], lab, glass=LAB_A["glass"]) for lab in (LAB_A, LAB_B))
    glass = np.full_like(usual, LAB_A["glass"])
    blank, common, rare = (tifffile.TIFF.COMPRESSORS[8](tile) for tile in (glass, usual, odd))
    side, path = 63, tmp_path / "huge.tif"
    tiles = (rare if n == 40 * side + 17 else common if n % side == 5 else blank for n in range(side**2))
    tifffile.imwrite(path, tiles, shape=(side * 512,) * 2 + (3,), dtype="u1", tile=(512, 512), compression=8)
    file = save(tmp_path / "a.geojson", feature(None, box(17 * 512 + 130, 40 * 512 + 100, 150, 150)))
    sample = sample_in(path, file)
    assert len(sample.pixels) > 10_000
    assert share_from(sample, odd[100:250, 130:280]) == 1
    assert np.allclose(sample.glass, LAB_A["glass"], atol=1)


def test_a_folder_is_matched_by_stem_and_regions_are_part_of_the_recipe(tmp_path, halves):
    (tmp_path / "in").mkdir()
    for name in ("a", "b"):
        write_slide(tmp_path / "in" / f"{name}.svs", halves)
    save(tmp_path / "drawn" / "a.geojson", feature("Tumor", box(0, 0, 650, 1111)))
    done = run("normalize", tmp_path / "in", "-o", tmp_path / "out", "--regions", tmp_path / "drawn", "--json")
    missing, fitted = json_lines(done)
    assert done.returncode == 1
    assert "has no annotations" in missing["error"]
    assert fitted["output"]
    slide = tmp_path / "in" / "a.svs"
    assert stainsvc.normalize(slide, tmp_path / "out", regions=tmp_path / "drawn" / "a.geojson").skipped
    with pytest.raises(stainsvc.StainsvcError, match="other regions"):
        stainsvc.normalize(slide, tmp_path / "out")
    assert stainsvc.fit(slide, regions=tmp_path / "drawn").digest != stainsvc.fit(slide).digest


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("{", "not valid JSON"),
        ('{"type": "Polygon"}', "'coordinates' is missing"),
        ("[" * 100_000, "nested too deeply"),
        ("[" * 20 + "]" * 20, "nested more than 8"),
        ('{"type": "Topology"}', "not GeoJSON"),
        ('{"type": "Polygon", "coordinates": [[[0, 0], [1, NaN], [1, 1]]]}', "not a number of pixels"),
        ('{"type": "Polygon", "coordinates": [[0, 0], [1, 0], [1, 1]]}', "three or more positions"),
        ('{"type": "Point", "coordinates": [5, 5]}', "no annotation with an area"),
    ],
    ids=range(9),
)
def test_bad_files_are_refused(tmp_path, content, cause):
    (tmp_path / "a.geojson").write_text(content)
    with pytest.raises(InputError, match=rf"a\.geojson: .*{cause}"):
        RegionChoice.create(tmp_path / "a.geojson", (), ())


def test_mistakes_are_named(tmp_path, picture, monkeypatch):
    file = save(tmp_path / "a.geojson", feature("Tumor", box(5000, 5000, 300, 300)))
    with pytest.raises(InputError, match=r"class 'Tumour'.*Its classes: Tumor"):
        RegionChoice.create(file, (), ["Tumour"])
    with pytest.raises(UsageError, match="--regions"):
        RegionChoice.create(None, ["Tumor"], ())
    with pytest.raises(InputError, match="next to no tissue"):
        sample_in(picture, file)
    assert not sample_in(np.full((300, 300, 3), 240, np.uint8), file).has_tissue
    monkeypatch.setattr(regions_module, "MAX_OUTLINE", 1000)
    with pytest.raises(InputError, match="1,200 pixels of outline"):
        sample_in(picture, file)


def test_every_real_export_loads():
    folder = real("qupath/geojson")
    assert all(RegionChoice.create(file, (), ()) for file in folder.iterdir())
    labels = {outline.label for outline in read_outlines(folder / "generated-0.7.0-all-shapes.geojson")}
    assert labels == {"Tumor", "Tumor: Positive", "Ignore*", "Unclassified"}


def test_geojson_as_editors_and_other_systems_save_it(tmp_path):
    square = [[["0", "0"], [1e1, 0], [10.0, 10], [0, 10]]]
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": rings},
            "properties": {"classification": name},
        }
        for name, rings in (("Ne\N{COMBINING ACUTE ACCENT}crose", square), ("Emptied", [[]]))
    ]
    (file := tmp_path / "a.geojson").write_text(json.dumps(features, indent=1), "utf-8-sig", newline="\r\n")
    with open_slide(np.zeros((20, 20, 3), np.uint8)) as slide:
        regions = RegionChoice.create(file, ["nécrose"], ()).for_slide(slide)
    assert regions.contains(np.array([[5, 5], [15, 5]])).tolist() == [True, False]


def test_one_job_parses_its_annotations_once(tmp_path, slide, monkeypatch):
    (file := tmp_path / "a.geojson").write_text('{"type": "Polygon", "coordinates": [[[0,0], [1200,0], [600,1000]]]}')
    parsed = []
    monkeypatch.setattr(
        "stainsvc.slides.regions.read_outlines", lambda path: parsed.append(path) or read_outlines(path)
    )
    assert stainsvc.normalize(slide, tmp_path / "out", "reinhard", regions=file).output
    assert parsed == [file]
