"""A viewer's tiles, against the whole picture reduced by Pillow."""

import numpy as np
import openslide
import pytest
import tifffile
from PIL import Image

from stainsvc.base.errors import InputError, NotFoundError
from stainsvc.pipeline import zooms
from stainsvc.pipeline.zooms import TILE, Zooms
from stainsvc.slides.framing import Framing
from stainsvc.slides.geometry import Region
from stainsvc.slides.slide import open_slide
from stainsvc.slides.synthetic import write_slide

GLASS, DRAFT = (240, 240, 240), np.full((8, 8, 3), 7, np.uint8)


def assembled(tiles, size, times):
    columns, rows = (range(-(-length // (TILE << times))) for length in size)
    return np.vstack([np.hstack([tiles(times, column, row) for column in columns]) for row in rows])


def error(rgb, whole, times):
    expected = np.asarray(Image.fromarray(np.ascontiguousarray(whole)).reduce(1 << times))
    assert rgb.shape == expected.shape
    return np.abs(rgb.astype(int) - expected).mean()


@pytest.mark.parametrize("turns", range(4))
def test_every_zoom_of_a_framed_slide_shows_the_same_place(slide, picture, turns):
    crop = Region(104, 56, 1099, 901)
    whole = np.rot90(picture[crop.slices], -turns)
    with open_slide(slide, framing=Framing(steps=(crop, *[90] * turns))) as opened:
        view = Zooms(opened, GLASS, DRAFT, opened.region[2:])
        assert (view.top, view.progress) == (3, 1)
        assert np.array_equal(assembled(view.tile, opened.region[2:], 0), whole)
        for times in (1, 2, 3):
            rgb = assembled(view.tile, opened.region[2:], times)
            shifted = [np.roll(whole, step << times >> 1, axis) for step in (-1, 1) for axis in (0, 1)]
            assert error(rgb, whole, times) < min(4, *(error(rgb, each, times) for each in shifted))
        for absent in [(4, 0, 0), (-1, 0, 0), (3, 1, 0), (0, -1, 0), (0, 0, 10**30)]:
            with pytest.raises(NotFoundError):
                view.tile(*absent)


def test_a_file_without_levels_is_read_once_for_all_far_zooms(tmp_path, picture, monkeypatch):
    monkeypatch.setattr(zooms, "_MOST_READ", 600**2)
    tifffile.imwrite(tmp_path / "flat.tif", picture, tile=(256, 256))
    with open_slide(tmp_path / "flat.tif") as opened:
        size, read, areas = opened.region[2:], opened.read_stored, []
        monkeypatch.setattr(
            opened, "read_stored", lambda region, level: areas.append(region.area) or read(region, level)
        )
        view = Zooms(opened, GLASS, DRAFT, size)
        assert (view.progress, np.unique(assembled(view.tile, size, 2)).tolist(), areas) == (0, [7], [])
        view.build()
        assert max(error(assembled(view.tile, size, times), picture, times) for times in (2, 3)) < 3
        assert (view.progress, sum(areas)) == (1, opened.region.area)
        assert max(areas) <= 600**2


@pytest.mark.parametrize("name", ["label", "macro image", "a.svs - label image"])
def test_a_label_or_macro_image_is_no_series(tmp_path, picture, name):
    with tifffile.TiffWriter(path := tmp_path / "a.ome.tif") as tiff:
        for each, side in [(name, 300), ("labelled nuclei", 200), ("second", 100)]:
            tiff.write(picture[:side, :side], photometric="rgb", metadata={"Name": each})
    with open_slide(path) as usual, open_slide(path, framing=Framing(series=2)) as other:
        assert (usual.region.width, other.region.width) == (200, 100)
    with pytest.raises(InputError, match="no series 0"):
        open_slide(path, framing=Framing(series=0))


def test_a_lower_level_is_decoded_as_openslide_does(tmp_path, picture):
    write_slide(path := tmp_path / "a.svs", picture)
    with open_slide(path) as opened, openslide.OpenSlide(path) as oracle:
        size = oracle.level_dimensions[1]
        assert np.array_equal(opened.read_stored(Region(0, 0, *size), 1), oracle.read_region((0, 0), 1, size))
