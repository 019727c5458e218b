import json
import shutil

import numpy as np
import pytest
import zarr

import stainsvc
from stainsvc.slides.geometry import Region
from stainsvc.slides.slide import open_slide
from tests.make_zarr import write_zarr
from tests.reading import cut, opaque, pattern, read_all, refusal
from tests.scans import read_zarr

RGB = pattern(150, 100)


def edit_array(store, **changes):
    document = store / "0" / ".zarray"
    document.write_text(json.dumps(json.loads(document.read_text()) | changes))


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("axes", ["cyx", "yxc", "tczyx"])
def test_layouts(tmp_path, version, axes):
    path = write_zarr(tmp_path / "a.zarr", RGB, axes=axes, version=version, channels_apart=axes == "tczyx")
    with open_slide(path) as slide:
        assert np.array_equal(slide.read(slide.region), opaque(RGB))
        assert np.array_equal(slide.read_smallest_level(10**6), opaque(RGB[::2, ::2]))
    assert (slide.pixel_size, slide.info.focal_planes) == ((0.25, 0.26), 1)


@pytest.mark.parametrize(
    ("key", "values"), [("label", ["Blue", "Green", "Red"]), ("color", ["0000ff", "00FF00", "FF0000"])]
)
def test_channels_are_read_in_their_stated_order(tmp_path, key, values):
    path = write_zarr(tmp_path / "a.zarr", RGB[..., ::-1])
    zarr.open_group(path).attrs["omero"] = {"channels": [{key: value} for value in values]}
    assert np.array_equal(read_all(path)[0], opaque(RGB))


def test_order_and_bits_from_ome_xml(tmp_path):
    path = write_zarr(tmp_path / "a.zarr", np.rint(RGB[..., ::-1] * (4095 / 255)).astype(np.uint16))
    channels = "".join(f'<Channel Name="{name}"/>' for name in "BGR")
    (path / "OME").mkdir()
    xml = f'<OME><Image><Pixels SignificantBits="12">{channels}</Pixels></Image></OME>'
    (path / "OME" / "METADATA.ome.xml").write_text(xml)
    assert np.array_equal(read_all(path)[0], opaque(RGB))


def test_shards_of_16_bits(tmp_path):
    path = write_zarr(tmp_path / "a.zarr", RGB.astype(np.uint16) * 257, version=3, shards=(3, 128, 128))
    assert np.array_equal(read_all(path)[0], opaque(RGB))


def test_grey(tmp_path):
    assert np.array_equal(read_all(write_zarr(tmp_path / "a.zarr", RGB, axes="yx"))[0], opaque(RGB[..., [0, 0, 0]]))


@pytest.mark.parametrize(("unit", "expected"), [(None, None), ("millimeter", (250, 260)), ("furlong", None)])
def test_units(tmp_path, unit, expected):
    assert read_all(write_zarr(tmp_path / "a.zarr", RGB, unit=unit))[1].pixel_size == expected


def test_the_middle_focal_plane_is_read(tmp_path):
    pixels, slide = read_all(write_zarr(tmp_path / "a.zarr", RGB // 2, RGB, RGB // 3, axes="czyx"))
    assert np.array_equal(pixels, opaque(RGB))
    assert slide.info.focal_planes == 3


def test_the_largest_series_of_bioformats2raw_is_read(tmp_path):
    path = tmp_path / "a.zarr"
    zarr.open_group(path, mode="w", zarr_format=2).attrs["bioformats2raw.layout"] = 3
    write_zarr(path / "0", RGB[:20, :20], axes="tczyx")
    write_zarr(path / "1", RGB, axes="tczyx")
    assert np.array_equal(read_all(path)[0], opaque(RGB))


def test_our_own_output(tmp_path, slide):
    output = stainsvc.normalize(slide, tmp_path / "out").output
    pixels, result = read_all(output)
    assert np.array_equal(pixels, opaque(read_zarr(output)))
    assert (result.pixel_size, result.info.magnification) == ((0.5, 0.5), 20)
    assert result.info.profile == (output / "OME" / "profile.icc").read_bytes()
    (output / "0/0/0/1").unlink()
    assert "the chunk 0/0/0/1 is missing" in refusal(output)


@pytest.mark.parametrize(("fill", "expected"), [(0, 0), (None, 0), (255, 255)])
def test_a_chunk_that_was_never_written_is_never_black(tmp_path, fill, expected):
    path = write_zarr(tmp_path / "a.zarr", RGB, fill_value=fill)
    (path / "0" / "0.0.1").unlink()
    wanted = opaque(RGB)
    wanted[:64, 64:128] = expected
    assert np.array_equal(read_all(path)[0], wanted)


@pytest.mark.parametrize("harm", [cut, lambda chunk: chunk.unlink(), lambda chunk: cut(chunk, 0)])
def test_a_damaged_chunk_of_one_channel(tmp_path, harm):
    path = write_zarr(tmp_path / "a.zarr", RGB, channels_apart=True)
    harm(path / "0" / "1.0.1")
    assert "x=64, y=0" in refusal(path)
    pixels, slide = read_all(path, fill_damage=True)
    assert slide.damage == {Region(64, 0, 64, 64)}
    assert (pixels[..., 3] == 0).sum() == 64 * 64


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"filters": [{"id": "pickle"}]}, "pickle"),
        ({"compressor": {"id": "pickle"}}, "pickle"),
        ({"filters": [{"id": "base64"}]}, "codec that is not read (base64)"),
        ({"compressor": {"id": "unheard-of"}}, "codec that is not read"),
        ({"shape": [3, 10**7, 10**7]}, "claims a slide"),
        ({"chunks": [3, 50_000, 50_000]}, "claims a chunk"),
        ({"chunks": [10**9, 64, 64]}, "claims a chunk"),
        ({"shape": [7, 100, 150]}, "7 channels"),
        ({"dtype": "<f4"}, "float32"),
    ],
)
def test_refusals(tmp_path, changes, cause):
    path = write_zarr(tmp_path / "a.zarr", RGB)
    edit_array(path, **changes)
    assert cause in refusal(path)


def test_an_incomplete_store_says_what_it_lacks(tmp_path):
    path = write_zarr(tmp_path / "a.zarr", RGB)
    shutil.rmtree(path / "0")
    assert "array '0' is missing" in refusal(path)
    (path / ".zattrs").unlink()
    assert "without an OME multiscale image" in refusal(path)
    (path / ".zgroup").unlink()
    assert "neither .zgroup nor zarr.json" in refusal(path)


@pytest.mark.parametrize("shards", [(1, 128, 128), (3, 128, 192)])
def test_sharded_channels_are_read_and_an_absent_shard_is_unscanned(tmp_path, shards):
    rgb = pattern()
    rgb[:128, :192] = 0
    path = write_zarr(tmp_path / "a.zarr", rgb, version=3, channels_apart=True, shards=shards)
    assert not (path / "0/c/0/0/0").exists()
    expected = opaque(rgb)
    expected[:128, :192] = 0
    assert np.array_equal(read_all(path)[0], expected)
