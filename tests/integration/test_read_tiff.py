import numpy as np
import openslide
import pytest
import tifffile
from PIL import Image

from stainsvc.slides.geometry import Region
from stainsvc.slides.slide import open_slide
from tests.make_vendors import write_sparse
from tests.reading import by_openslide, cut, opaque, overwrite, pattern, read_all, refusal
from tests.scans import difference, real

RGB = pattern()
GREY, PLANES, RGBA = RGB[..., 0], np.moveaxis(RGB, -1, 0), np.dstack([RGB, RGB[::-1, :, 0]])
PALETTE = np.random.RandomState(0).randint(0, 256, (256, 3), np.uint8)
TILED = {"tile": (64, 64)}
OME = {"ome": True, "metadata": {"axes": "CYX"}, "photometric": "minisblack"}
TWELVE_BITS = np.rint(RGB * (4095 / 255)).astype(np.uint16)


def with_channels(**channels):
    return OME | {"metadata": {"axes": "CYX", "Channel": channels}}


def with_bits(bits):
    return {"ome": True, "photometric": "rgb", "metadata": {"SignificantBits": bits}}


LOSSLESS = {
    "one-strip": (RGB, {}, RGB),
    "one-compressed-strip": (RGB, {"compression": "zlib", "rowsperstrip": 200}, RGB),
    "strips": (RGB, {"compression": "lzw", "rowsperstrip": 7, "predictor": True}, RGB),
    "raw-strips": (RGB, {"rowsperstrip": 7}, RGB),
    "planar": (PLANES, {"photometric": "rgb", "planarconfig": "separate"}, RGB),
    "planar-tiles": (PLANES, {"photometric": "rgb", "planarconfig": "separate", **TILED}, RGB),
    "ome-channels": (PLANES, OME, RGB),
    "ome-channel-tiles": (PLANES, OME | TILED, RGB),
    "named-bgr": (PLANES[::-1], with_channels(Name=["Blue", "Green", "Red"]), RGB),
    "named-gbr": (PLANES[[1, 2, 0]], with_channels(Name=["TL G", "TL B", "TL R"]) | TILED, RGB),
    "coloured-bgr": (PLANES[::-1], with_channels(Color=[65535, 16711935, -16776961]), RGB),
    "names-over-colours": (PLANES, with_channels(Name=["R", "G", "B"], Color=[65535, 16711935, -16776961]), RGB),
    "other-names": (PLANES, with_channels(Name=["DAPI", "FITC", "Texas Red"]), RGB),
    "12-of-16-bits": (TWELVE_BITS, with_bits(12), RGB),
    "8-of-16-bits": (RGB.astype(np.uint16), with_bits(8) | TILED, RGB),
    "imagej-channels": (PLANES, {"imagej": True, "metadata": {"axes": "CYX"}}, RGB),
    "16-bit": (RGB.astype(np.uint16) * 257, TILED, RGB),
    "16-bit-big-endian": (RGB.astype(np.uint16) * 257 + 100, {"byteorder": ">"}, RGB),
    "jpeg2000": (RGB, {"compression": "jpeg2000", "compressionargs": {"reversible": True}, **TILED}, RGB),
    "webp": (RGB, {"compression": "webp", "compressionargs": {"lossless": True}, **TILED}, RGB),
    "zstd-bigtiff": (RGB, {"compression": "zstd", "bigtiff": True, **TILED}, RGB),
    "grey": (GREY, {}, RGB[..., [0, 0, 0]]),
    "inverted-grey": (~GREY, {"photometric": "miniswhite"}, RGB[..., [0, 0, 0]]),
    "palette": (GREY, {"photometric": "palette", "colormap": PALETTE.T.astype(np.uint16) * 256}, PALETTE[GREY]),
    "cmyk": (np.dstack([~RGB, 0 * GREY]), {"photometric": "separated"}, RGB),
    "alpha": (RGBA, {"extrasamples": ["unassalpha"]}, RGBA),
    "padding": (RGBA, {"extrasamples": ["unspecified"]}, RGB),
}
OPENSLIDE_OPENS = {
    "jpeg": (RGB, {"compression": "jpeg"}),
    "jpeg-rgb": (RGB, {"compression": "jpeg", "compressionargs": {"outcolorspace": "rgb"}}),
    "jpeg-grey": (GREY, {"compression": "jpeg"}),
    "packbits": (RGB, {"compression": "packbits"}),
    "ycbcr": (RGB, {"photometric": "ycbcr", "subsampling": (1, 1)}),
    "lab": (RGB, {"photometric": "cielab"}),
    "cmyk": (RGBA, {"photometric": "separated"}),
    "palette": LOSSLESS["palette"][:2],
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


@pytest.mark.parametrize("variant", LOSSLESS)
def test_lossless_variants(path, variant):
    stored, options, expected = LOSSLESS[variant]
    tifffile.imwrite(path, stored, **options)
    pixels, slide = read_all(path)
    assert np.array_equal(pixels, expected if expected.shape[-1] == 4 else opaque(expected))
    assert (slide.pixel_size, slide.info.focal_planes) == (None, 1)


def test_values_beyond_the_stated_bits_are_not_clipped_to_white(path):
    tifffile.imwrite(path, RGB.astype(np.uint16) * 257, **with_bits(12))
    assert "beyond the 12 SignificantBits" in refusal(path)


@pytest.mark.parametrize("variant", OPENSLIDE_OPENS)
def test_what_openslide_opens_has_its_pixels(path, variant):
    stored, options = OPENSLIDE_OPENS[variant]
    tifffile.imwrite(path, stored, **options, **TILED)
    assert np.array_equal(read_all(path)[0], by_openslide(path))


@pytest.mark.parametrize("steps", [(1, 2, 4), (1, 8), (1, 16, 3)])
@pytest.mark.parametrize("metadata", [None, {}])
def test_a_pyramid_of_pages_has_the_levels_and_pixel_size_of_openslide(path, steps, metadata):
    with tifffile.TiffWriter(path) as tiff:
        for step in steps:
            scale = {"resolution": (40_000 / step, 39_000 / step), "resolutionunit": "centimeter"}
            tiff.write(RGB[::step, ::step], subfiletype=int(step > 1), metadata=metadata, **scale, **TILED)
        tiff.write(RGB[:50, :40], metadata=metadata)  # a label
    with open_slide(path) as slide, openslide.OpenSlide(path) as other:
        assert slide.info.levels == other.level_dimensions
        assert slide.pixel_size == pytest.approx([float(other.properties[f"openslide.mpp-{axis}"]) for axis in "xy"])
        assert np.array_equal(slide.read_smallest_level(10**6), opaque(RGB[:: max(steps), :: max(steps)]))


def test_an_ome_pyramid_of_focal_planes(path):
    stack = np.stack([RGB // 2, RGB, RGB // 3])
    metadata = {"axes": "ZYXS", "PhysicalSizeX": 250, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 0.26}
    with tifffile.TiffWriter(path, ome=True) as tiff:
        tiff.write(stack, subifds=1, metadata=metadata, photometric="rgb", **TILED)
        tiff.write(stack[:, ::2, ::2], subfiletype=1, photometric="rgb", **TILED)
    with open_slide(path) as slide:
        assert np.array_equal(slide.read(slide.region), opaque(RGB))
        assert np.array_equal(slide.read_smallest_level(10**6), opaque(RGB[::2, ::2]))
    assert (slide.pixel_size, slide.info.focal_planes) == ((0.25, 0.26), 3)


@pytest.mark.parametrize("options", [{}, {"rowsperstrip": 1}, {"rowsperstrip": 16, "compression": "jpeg"}])
def test_wide_strips(path, options):
    tifffile.imwrite(path, pattern(5003, 150), **options)
    expected = opaque(tifffile.imread(path))
    with open_slide(path) as slide:
        for region in slide.region.pieces((1500, 100)):
            assert np.array_equal(slide.read(region), expected[region.slices])


def test_jpeg_strips_from_libtiff(path):
    Image.fromarray(RGB).save(path, compression="jpeg", quality=95)
    with Image.open(path) as image:
        assert np.array_equal(read_all(path)[0], opaque(np.asarray(image)))


def test_sparse_tiles_are_transparent(path):
    write_sparse(path, RGB, unscanned=[0, 6])
    expected = opaque(RGB)
    expected[:64, :64] = expected[64:128, 64:128] = 0
    assert np.array_equal(read_all(path)[0], expected)


def test_premultiplied_alpha(path):
    tifffile.imwrite(path, np.dstack([RGB // 2, 0 * GREY + 128]), extrasamples=["assocalpha"])
    assert difference(read_all(path)[0][..., :3], RGB).max() <= 2


@pytest.mark.parametrize(("dpi", "expected"), [(72, None), (300, None), (50_800, (0.5, 0.5))])
def test_a_print_resolution_is_no_pixel_size(path, dpi, expected):
    tifffile.imwrite(path, RGB, resolution=(dpi, dpi), resolutionunit="inch")
    assert read_all(path)[1].pixel_size == expected
    assert read_all(path, mpp=0.3)[1].pixel_size == (0.3, 0.3)


@pytest.mark.parametrize(
    ("stored", "options", "cause"),
    [
        (RGB.astype(np.float32), {"photometric": "rgb", **TILED}, "float32"),
        (np.stack(5 * [GREY]), OME | TILED, "5 channels"),
        (RGB, {"photometric": "cielab"}, "neither as RGB nor as grey"),
    ],
)
def test_what_is_no_brightfield_picture_is_refused(path, stored, options, cause):
    tifffile.imwrite(path, stored, **options)
    assert cause in refusal(path)


@pytest.mark.parametrize(("side", "options"), [(2**31, TILED), (30_000, {"compression": "zlib"})])
def test_huge_claims_are_refused(path, side, options):
    tifffile.imwrite(path, RGB, metadata=None, **options)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        for tag in {"ImageWidth", "ImageLength", "RowsPerStrip"} & {tag.name for tag in tiff.pages[0].tags}:
            tiff.pages[0].tags[tag].overwrite(side)
    assert "the limit is" in refusal(path)


def test_a_huge_number_of_planes_is_refused(path):
    tifffile.imwrite(path, RGB, ome=True)
    tifffile.tiffcomment(path, tifffile.tiffcomment(path).replace('SizeZ="1"', 'SizeZ="2000000000"'))
    assert "planes; the limit is" in refusal(path)


@pytest.mark.parametrize("stored", [RGB, GREY])
def test_jpeg_data_that_ends_early_is_not_painted_over(path, stored):
    tifffile.imwrite(path, stored, compression="jpeg", **TILED)
    with tifffile.TiffFile(path) as tiff:
        overwrite(path, tiff.pages[0].dataoffsets[7] - 60, b"\xff\xd9")
    assert "x=64, y=64" in refusal(path)
    assert read_all(path, fill_damage=True)[1].damage == {Region(64, 64, 64, 64)}


@pytest.mark.parametrize("variant", LOSSLESS)
@pytest.mark.parametrize("share", [0.001, 0.5])
def test_a_truncated_file(path, variant, share):
    stored, options, _ = LOSSLESS[variant]
    tifffile.imwrite(path, stored, **options)
    cut(path, share)
    assert "truncated" in refusal(path)


@pytest.mark.parametrize(
    "variant", ["strips", "one-compressed-strip", "jpeg2000", "webp", "zstd-bigtiff", "ome-channels"]
)
def test_a_half_filled_file(path, variant):
    stored, options, _ = LOSSLESS[variant]
    tifffile.imwrite(path, stored, **options)
    cut(path, preallocated=True)
    refusal(path)


@pytest.mark.parametrize("preallocated", [False, True])
@pytest.mark.parametrize("share", [0.9, 0.998])
def test_channels_without_their_description_do_not_pass_for_grey(path, share, preallocated):
    tifffile.imwrite(path, PLANES, compression="zlib", **OME, **TILED)
    cut(path, share, preallocated)
    assert "is truncated: " in refusal(path)


@pytest.mark.parametrize(
    "name", ["OS-1-detail.ome.tif", "CMU-1-Small-Region.jp2.tiff", "CMU-1-Small-Region.webp.tiff", "kidney-48-5.tif"]
)
def test_real_files_that_openslide_refuses(name):
    path = real(f"slides/openslide_refuses/{name}")
    assert np.array_equal(read_all(path)[0][..., :3], tifffile.imread(path)[..., :3])


def test_a_real_generic_tiff():
    path = real("slides/CMU-1-Small-Region.jpeg.tiff")
    assert np.array_equal(read_all(path)[0], by_openslide(path))
