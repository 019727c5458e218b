"""The reader, the dataset and saved fits give the pixels that `normalize` writes."""

import json
import multiprocessing
import pickle
import re
from pathlib import Path

import numpy as np
import openslide
import pytest
import tifffile
from numpy.testing import assert_array_equal
from openslide.deepzoom import DeepZoomGenerator
from PIL import Image
from typer.testing import CliRunner

import stainsvc
from stainsvc.base.errors import HeldError, SourceChangedError, UsageError
from stainsvc.cli.app import app
from stainsvc.slides.synthetic import write_slide
from tests.scans import LAB_A, LAB_B, difference, read_zarr, scan, stroke

GUIDE = Path(__file__).parents[2] / "docs" / "on-the-fly.md"


@pytest.fixture(scope="module")
def slides(tmp_path_factory, section):
    """Two labs' slides, the second with a pen stroke, and a blank one."""
    folder = tmp_path_factory.mktemp("slides")
    write_slide(folder / "a.svs", scan(section, LAB_A))
    small = scan(section[:800, :900], LAB_B)
    ink = stroke(small.shape, 90)
    write_slide(folder / "b.svs", (small * (1 - ink) + ink * (40, 140, 70)).astype(np.uint8))
    write_slide(folder / "blank.svs", scan(section[:300, :300] * 0, LAB_A))
    return folder


@pytest.fixture(scope="module")
def written(slides, tmp_path_factory):
    out = tmp_path_factory.mktemp("out")
    return {name: stainsvc.normalize(slides / f"{name}.svs", out, format="tiff", lossless=True).output for name in "ab"}


@pytest.fixture(scope="module")
def reader(slides):
    with stainsvc.NormalizedReader(slides / "a.svs") as opened:
        yield opened


def test_the_reader_reads_what_openslide_reads_from_the_written_slide(reader, written):
    with openslide.OpenSlide(written["a"]) as expected:
        assert reader.level_dimensions == expected.level_dimensions
        assert reader.level_count > 1
        assert reader.level_downsamples == pytest.approx(expected.level_downsamples, rel=0.01)
        for name in ("mpp-x", "mpp-y", "objective-power", "level-count", "level[1].width"):
            assert float(reader.properties[f"openslide.{name}"]) == float(expected.properties[f"openslide.{name}"])
        for location in [(0, 0), (1000, 900), (-40, -8), (5000, 0)]:
            assert_array_equal(
                reader.read_region(location, 0, (400, 300)), expected.read_region(location, 0, (400, 300))
            )
        assert_array_equal(reader.get_thumbnail((90, 90)), expected.get_thumbnail((90, 90)))
        assert [reader.get_best_level_for_downsample(each) for each in (0.5, 1, 99)] == [0, 0, reader.level_count - 1]
    tiles = DeepZoomGenerator(reader)
    assert tiles.get_tile(tiles.level_count - 2, (1, 1)).size == (256, 256)


def test_and_so_at_every_level(reader, written):
    for level, (size, downsample) in enumerate(zip(reader.level_dimensions, reader.level_downsamples, strict=True)):
        expected = tifffile.imread(written["a"], level=level)
        assert_array_equal(reader.read_region((0, 0), level, size).convert("RGB"), expected)
        x, y = size[0] - 77, size[1] - 50
        corner = np.asarray(reader.read_region((x * downsample, y * downsample), level, (100, 100)))
        assert_array_equal(corner[:50, :77, :3], expected[y:, x:])
        assert not corner[50:].any()


@pytest.mark.parametrize(
    ("asked", "limit"), [({"target_mpp": 1}, 0), ({"target_mpp": 0.8}, 1), ({"method": "iche"}, 0)], ids=str
)
def test_and_so_when_resampled_and_for_a_tile_transform(slides, tmp_path, asked, limit):
    expected = read_zarr(stainsvc.normalize(slides / "b.svs", tmp_path, **asked).output)
    with stainsvc.NormalizedReader(slides / "b.svs", **asked) as reader:
        region = reader.read_region((130, 111), 0, (300, 200)).convert("RGB")
    assert difference(region, expected[111:311, 130:430]).max() <= limit


def test_a_quick_overview_is_close_and_reads_nothing_of_level_0(slides, reader):
    with stainsvc.NormalizedReader(slides / "a.svs", quick_overview=True) as quick:
        quick._view().read = None
        assert 0 < difference(quick.get_thumbnail((200, 200)), reader.get_thumbnail((200, 200))).mean() < 4


def test_the_reader_travels_and_refuses_what_it_cannot_do(slides, reader, tmp_path):
    with pickle.loads(pickle.dumps(reader)) as copy:
        assert_array_equal(copy.read_region((500, 500), 0, (9, 9)), reader.read_region((500, 500), 0, (9, 9)))
    for error, told, call in [
        (UsageError, "is closed", lambda: copy.read_region((0, 0), 0, (1, 1))),
        (UsageError, "not 9", lambda: reader.read_region((0, 0), 9, (1, 1))),
        (UsageError, "not -1 x 1", lambda: reader.read_region((0, 0), 0, (-1, 1))),
        (HeldError, "No tissue", lambda: stainsvc.NormalizedReader(slides / "blank.svs")),
    ]:
        with pytest.raises(error, match=told):
            call()
    (tmp_path / "a.svs").write_bytes((slides / "blank.svs").read_bytes())
    with stainsvc.NormalizedReader(tmp_path / "a.svs", force=True) as forced:
        (tmp_path / "a.svs").write_bytes((slides / "b.svs").read_bytes())
        with pytest.raises(SourceChangedError):
            forced.read_region((0, 0), 0, (1, 1))


@pytest.fixture(scope="module")
def dataset(slides):
    pytest.importorskip("torch")
    return stainsvc.TileDataset(slides, tile_size=96, stride=80, skip_held=True)


@pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:This process .* is multi-threaded")
def test_the_dataset_gives_the_written_pixels_in_any_process(dataset, written, slides):
    from torch.utils.data import DataLoader

    assert (dataset.slides, list(dataset.held)) == ([slides / "a.svs", slides / "b.svs"], [slides / "blank.svs"])
    expected = [tifffile.imread(written[name]) for name in "ab"]
    dataset[0]  # so that a slide is open when the workers start
    workers = (
        {"num_workers": 2, "multiprocessing_context": "fork"}
        if "fork" in multiprocessing.get_all_start_methods()
        else {}
    )
    for items in (DataLoader(dataset, batch_size=None, **workers), pickle.loads(pickle.dumps(dataset))):
        for (slide, x, y), item in zip(dataset.tiles, items, strict=True):
            assert (item["slide"], item["x"], item["y"]) == (slide, x, y)
            assert_array_equal(item["image"].permute(1, 2, 0), expected[slide][y : y + 96, x : x + 96])


def test_it_has_the_tiles_with_tissue_and_not_those_with_glass_or_ink(dataset, section):
    ink = stroke((800, 900), 90)[..., 0] > 0.5
    for slide, tissue in enumerate([section.sum(axis=-1) > 0.15, (section[:800, :900].sum(axis=-1) > 0.15) & ~ink]):
        shares = np.lib.stride_tricks.sliding_window_view(tissue, (96, 96))[::80, ::80].mean(axis=(2, 3))
        chosen = np.zeros_like(shares, bool)
        _, x, y = dataset.tiles[dataset.tiles[:, 0] == slide].T
        chosen[y // 80, x // 80] = True
        assert chosen[shares > 0.8].mean() > 0.95
        assert not chosen[shares < 0.25].any()


def test_its_augmenter_fits_once_for_each_slide(slides, dataset, monkeypatch):
    augment = stainsvc.augmenter("macenko", 0)
    grid = {"tile_size": 96, "stride": 80}
    augmented = stainsvc.TileDataset(slides / "a.svs", **grid, augmenter=augment, transform=lambda image: image / 255)
    monkeypatch.setattr(type(augment.augmenter), "fit", lambda *_: pytest.fail("fitted again"))
    first, second = (255 * augmented[5]["image"] for _ in range(2))
    assert 0 < difference(first, second).mean() < 40
    assert 0 < difference(first, dataset[5]["image"]).mean() < 30
    with pytest.raises(HeldError, match=r"blank\.svs.*skip_held=True"):
        stainsvc.TileDataset(slides / "blank.svs")
    with pytest.raises(UsageError, match=r"stainsvc\.augmenter"):
        stainsvc.TileDataset(slides, augmenter="hed")


def test_the_guides_lines_of_numpy_apply_a_saved_fit(slides, written, tmp_path, monkeypatch):
    def fit(*arguments):
        result = CliRunner().invoke(app, ["fit", *map(str, arguments), "-o", str(tmp_path / "fits"), "--json"])
        return result.exit_code, [json.loads(line) for line in result.stdout.splitlines()], result.stderr

    (tmp_path / "slide.svs").write_bytes((slides / "a.svs").read_bytes())
    status, lines, _ = fit(tmp_path / "slide.svs", slides / "blank.svs", tmp_path / "missing.svs")
    assert (status, [line["verdict"] for line in lines]) == (1, ["pass", "hold", None])
    with np.load(tmp_path / "fits" / "blank.fit.npz") as held:
        assert (held["verdict"], "steps" in held, "No tissue" in held["reasons"][0]) == ("hold", False, True)

    (lines_of_numpy,) = re.findall(r"```python\n(import numpy as np\n.*?)```", GUIDE.read_text("utf-8"), re.DOTALL)
    assert "stainsvc" not in lines_of_numpy
    with openslide.OpenSlide(slides / "a.svs") as source:
        names = {"rgb": np.asarray(source.read_region((0, 0), 0, source.dimensions).convert("RGB"))}
    monkeypatch.chdir(tmp_path)
    exec(lines_of_numpy, names)
    assert_array_equal(names["normalized"], tifffile.imread(written["a"]))

    assert "skipped" in fit(tmp_path / "slide.svs")[2]
    assert "from another slide or recipe" in fit(tmp_path / "slide.svs", "--method", "reinhard")[1][0]["error"]
    assert "no table of colours" in fit(slides / "b.svs", "--method", "iche")[1][0]["error"]
    Image.new("RGB", (9, 9)).save(tmp_path / "Slide.png")
    assert "would share the output name" in fit(tmp_path / "slide.svs", tmp_path / "Slide.png")[1][0]["error"]
