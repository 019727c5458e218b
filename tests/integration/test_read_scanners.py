import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import imagecodecs
import numpy as np
import openslide
import pytest
import tifffile
from PIL import Image
from tifffile import COMPRESSION

import stainsvc
from stainsvc.slides.framing import Framing
from stainsvc.slides.geometry import Region
from stainsvc.slides.readers import scanner
from stainsvc.slides.slide import Slide, open_slide
from stainsvc.slides.sources import find_sources, source_at
from stainsvc.slides.synthetic import write_slide
from tests import make_vendors as make
from tests.reading import by_openslide, cut, opaque, overwrite, pattern, read_all, refusal
from tests.scans import difference, read_zarr, real

RGB = pattern(512, 320)
SCANNED = [(1, 2), (1, 3), (1, 4), (2, 2), (2, 4)]
APERIO = {"description": "Aperio Image Library\n|MPP = 0.5", "metadata": None, "tile": (240, 240), "photometric": "rgb"}
DIRECT = {
    "jpeg-420": {"compression": COMPRESSION.JPEG},
    "jpeg-422": {"compression": COMPRESSION.JPEG, "subsampling": (2, 1)},
    "jpeg-444": {"compression": COMPRESSION.JPEG, "subsampling": (1, 1)},
    "jpeg-rgb": {"compression": COMPRESSION.JPEG, "compressionargs": {"outcolorspace": "rgb"}},
    "j2k": {"compression": COMPRESSION.APERIO_JP2000_RGB, "compressionargs": {"codecformat": "j2k", "level": 40}},
    "deflate": {"compression": COMPRESSION.ADOBE_DEFLATE, "predictor": True},
    "lzw": {"compression": COMPRESSION.LZW},
    "none": {"compression": COMPRESSION.NONE},
}


def assert_direct_and_identical(path):
    with closing(scanner.ScannerReader(path)) as reader, pytest.MonkeyPatch.context() as patch:
        patch.delattr(openslide.OpenSlide, "read_region")
        assert reader.read(Region(0, 0, *reader.info.levels[0])).any()
    assert np.array_equal(read_all(path)[0], by_openslide(path))


def test_every_direct_codec_is_compared():
    assert {codec["compression"] for codec in DIRECT.values()} == set(scanner._DIRECT_CODECS)


@pytest.mark.parametrize("codec", DIRECT)
def test_direct_decoding_is_identical_to_openslide(tmp_path, picture, codec):
    write_slide(tmp_path / "a.svs", picture[300:801, 300:911], tile=256 if codec == "none" else 240, **DIRECT[codec])
    assert_direct_and_identical(tmp_path / "a.svs")


@pytest.mark.parametrize("colors", ["rgb", "ycbcr"])
def test_direct_decoding_with_shared_tables_and_no_colour_marker(tmp_path, colors):
    """As Aperio scanners store their tiles."""
    padded, tiles = np.pad(RGB, [(0, 240), (0, 240), (0, 0)]), []
    for tile in Region(0, 0, 512, 320).tiles((240, 240)):
        data = imagecodecs.jpeg8_encode(padded[tile.slices].copy(), 90, outcolorspace=colors, optimize=False)
        quantization, frame, huffman, scan = (data.index(bytes([255, code])) for code in (0xDB, 0xC0, 0xC4, 0xDA))
        tables = b"\xff\xd8" + data[quantization:frame] + data[huffman:scan] + b"\xff\xd9"
        header, scan = bytearray(data[frame:huffman]), bytearray(data[scan:])
        header[10:17:3] = scan[5:10:2] = b"\0\1\2"  # components named R, G and B would give the answer away
        tiles.append(bytes(b"\xff\xd8" + header + scan))
    layout = {"shape": RGB.shape, "dtype": "u1", "compression": "jpeg", "compressionargs": {"outcolorspace": colors}}
    tifffile.imwrite(tmp_path / "a.svs", iter(tiles), jpegtables=tables, **layout, **APERIO)
    assert_direct_and_identical(tmp_path / "a.svs")
    assert difference(read_all(tmp_path / "a.svs")[0], opaque(RGB)).mean() < 1.5


@pytest.mark.parametrize("name", ["CMU-1-Small-Region.svs", "TCGA-CR-7395-01A-01-TS1.svs"])
def test_direct_decoding_of_real_slides(name):
    assert_direct_and_identical(real(f"slides/{name}"))


@pytest.mark.parametrize("compression", ["lzma", "none"])
def test_aperio_tiles_that_openslide_cannot_decode(tmp_path, compression):
    write_slide(tmp_path / "a.svs", RGB, tile=240, compression=compression)
    pixels, slide = read_all(tmp_path / "a.svs")
    assert np.array_equal(pixels, opaque(RGB))
    assert (slide.pixel_size, slide.info.magnification) == ((0.5, 0.5), 20)


def test_mrxs_is_cropped_to_its_bounds_and_exact(tmp_path):
    path = make.write_mrxs(tmp_path / "a.mrxs", RGB, SCANNED)
    expected = opaque(RGB)[64:192, 128:320]
    expected[64:, 64:128] = 0
    pixels, slide = read_all(path)
    assert np.array_equal(pixels, expected)
    assert (slide.crop, slide.pixel_size, slide.info.focal_planes) == ((128, 64, 192, 128), (0.25, 0.25), 1)
    pixels, slide = read_all(path, crop=False)
    assert np.array_equal(pixels, np.pad(expected, [(64, 128), (128, 192), (0, 0)]))
    assert slide.crop == (0, 0, 512, 320)


def test_unscanned_areas_come_out_as_glass(tmp_path, picture):
    scanned = [(row, column) for row in range(1, 17) for column in range(2, 20) if (row, column) != (8, 9)]
    result = stainsvc.normalize(make.write_mrxs(tmp_path / "a.mrxs", picture, scanned), tmp_path / "out")
    output = read_zarr(result.output)
    assert (result.offset, output.shape) == ((128, 64), (1024, 1152, 3))
    assert output[448:512, 448:512].min() > 220


def test_leica_is_cropped_to_its_region(tmp_path):
    path = make.write_leica(tmp_path / "a.scn", [RGB], offset=(101, 57), whole=(900, 500))
    pixels, slide = read_all(path)
    assert np.array_equal(pixels, opaque(RGB))
    assert (slide.info.format, slide.crop, slide.pixel_size) == ("leica", (101, 57, 512, 320), (0.5, 0.5))
    assert np.array_equal(read_all(path, crop=False)[0], by_openslide(path))


def test_philips_tiles_that_were_not_scanned_are_transparent(tmp_path):
    path = make.write_philips(tmp_path / "a.tiff", RGB, unscanned=[0, 9])
    assert_direct_and_identical(path)
    pixels, slide = read_all(path)
    assert (slide.info.format, slide.pixel_size) == ("philips", (0.25, 0.25))
    assert (pixels[..., 3] == 0).sum() == 2 * 64 * 64


def write_aperio_stack(path):
    with tifffile.TiffWriter(path) as tiff:
        for plane in (RGB, RGB // 2, RGB // 3, RGB[::4, ::4]):
            tiff.write(plane, compression="zlib", **APERIO)
    return path


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.svs", write_aperio_stack),
        ("a.ndpi", lambda path: make.write_ndpi(path, {-1000: RGB // 2, 0: RGB, 1000: RGB // 3})),
        ("a.vms", lambda path: make.write_vms(path, RGB, planes=3)),
        ("a.scn", lambda path: make.write_leica(path, [RGB, RGB // 2, RGB // 3], (0, 0), (900, 500))),
        ("a.mrxs", lambda path: make.write_mrxs(path, RGB, list(np.ndindex(5, 8)), planes=3)),
    ],
)
def test_focal_planes_are_counted(tmp_path, name, write):
    with open_slide(write(tmp_path / name)) as slide:
        assert difference(slide.read(slide.region), opaque(RGB)).mean() < 1
        assert slide.read_smallest_level(10**6).mean() == pytest.approx(opaque(RGB).mean(), abs=3)
    assert slide.info.focal_planes == 3
    assert len(set(slide.info.levels)) == len(slide.info.levels)


@pytest.mark.parametrize(
    ("name", "write", "count", "needed"),
    [
        ("a.mrxs", lambda path, rgb: make.write_mrxs(path, rgb, SCANNED), 5, "a/Data0001.dat"),
        ("a.mrxs", lambda path, rgb: make.write_mrxs(path, rgb, SCANNED), 5, "a/Slidedat.ini"),
        ("a.vms", make.write_vms, 5, "a_1.jpg"),
        ("a.vmu", make.write_vmu, 3, "a.ngr"),
        ("a.tif", make.write_trestle, 5, None),
    ],
)
def test_a_slide_of_several_files_is_one_source(tmp_path, name, write, count, needed):
    folder = tmp_path / "é [1]"
    folder.mkdir()
    path = write(folder / name, RGB)
    Image.fromarray(RGB).save(folder / "b.jpg")
    source, other = find_sources([folder])
    assert (source, other.path.name, len(source.files)) == (source_at(path), "b.jpg", count)
    assert [each.path for each in find_sources(sorted(folder.glob("a*")))] == [path]
    assert np.array_equal(read_all(source, crop=False)[0], by_openslide(path))
    if needed:
        (folder / needed).unlink()
        assert f"it lacks {folder / needed}." in refusal(path)


def test_half_of_an_mrxs_slide_is_named(tmp_path):
    path = make.write_mrxs(tmp_path / "one" / "a.mrxs", RGB, SCANNED)
    shutil.move(path, tmp_path)
    orphan, folder = find_sources([tmp_path])
    assert "Slidedat.ini" in refusal(orphan)
    assert refusal(folder).startswith(f"{path}: is missing")


@pytest.mark.parametrize("direct", [True, False])
@pytest.mark.parametrize("codec", ["jpeg-420", "deflate", "lzw", "j2k"])
def test_one_bad_tile_spoils_no_other_in_any_thread(tmp_path, codec, direct):
    path = tmp_path / "a.svs"
    write_slide(path, RGB, tile=64, **DIRECT[codec])
    expected, bad = by_openslide(path), Region(192, 64, 64, 64)
    with tifffile.TiffFile(path) as tiff:
        overwrite(path, tiff.pages[0].dataoffsets[11], bytes(tiff.pages[0].databytecounts[11]))
    assert f"cannot read the pixels at {bad}" in refusal(path)
    reader = scanner.ScannerReader(path, direct=direct)
    slide = Slide(reader, source_at(path), Framing(), crop=True, mpp=None, fill_damage=True)
    with slide, ThreadPoolExecutor(4) as pool:
        regions = 3 * list(slide.region.pieces((100, 100)))
        results = list(pool.map(slide.read, regions))
    expected[bad.slices] = 0
    assert all(np.array_equal(pixels, expected[region.slices]) for pixels, region in zip(results, regions, strict=True))
    assert slide.damage == {bad}


@pytest.mark.parametrize("preallocated", [False, True])
@pytest.mark.parametrize("share", [0.3, 0.6, 0.8])
def test_a_partial_copy_of_a_slide(tmp_path, share, preallocated):
    path = tmp_path / "a.svs"
    write_slide(path, RGB, tile=64)
    expected = by_openslide(path)
    cut(path, share, preallocated)
    assert "is truncated: " in refusal(path)
    pixels, slide = read_all(path, fill_damage=True)
    for tile in slide.damage:
        expected[tile.slices] = 0
    assert np.array_equal(pixels, expected)
    assert slide.pixel_size == (0.5, 0.5)


@pytest.mark.parametrize("preallocated", [False, True])
@pytest.mark.parametrize("share", [0.3, 0.9])
@pytest.mark.parametrize("name", ["CMU-1-Small-Region.svs", "not_he/fluorescence_test3-TRITC.ndpi"])
def test_a_partial_copy_of_a_real_slide(tmp_path, name, share, preallocated):
    original = real(f"slides/{name}")
    path = shutil.copyfile(original, tmp_path / original.name)
    cut(path, share, preallocated)
    assert "is truncated: " in refusal(path)


def test_a_short_data_file_of_an_mrxs_slide(tmp_path):
    path = make.write_mrxs(tmp_path / "a.mrxs", RGB, SCANNED)
    cut(tmp_path / "a" / "Data0001.dat", 0.8)
    assert "Data0001.dat" in refusal(path)


@pytest.mark.parametrize("tags", [("ImageWidth", "ImageLength"), ("TileWidth", "TileLength")])
def test_huge_claims_are_refused(tmp_path, tags):
    write_slide(tmp_path / "a.svs", RGB)
    with tifffile.TiffFile(tmp_path / "a.svs", mode="r+") as tiff:
        for tag in tags:
            tiff.pages[0].tags[tag].overwrite(2**20)
    assert "the limit is" in refusal(tmp_path / "a.svs")
