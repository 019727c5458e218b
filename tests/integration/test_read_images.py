import struct
import zlib

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageCms

from stainsvc.base.errors import UsageError
from stainsvc.slides.slide import open_slide
from tests.reading import cut, opaque, overwrite, pattern, read_all, refusal
from tests.scans import difference

RGB = pattern()
RGBA = np.dstack([RGB, RGB[::-1, :, 0]])


@pytest.mark.parametrize("suffix", ["png", "bmp", "jp2", "webp"])
def test_lossless_formats(tmp_path, suffix):
    Image.fromarray(RGB).save(tmp_path / f"a.{suffix}", lossless=True)
    pixels, slide = read_all(tmp_path / f"a.{suffix}")
    assert np.array_equal(pixels, opaque(RGB))
    assert slide.info.plain
    assert slide.pixel_size is None


@pytest.mark.parametrize("bits", [8, 16])
@pytest.mark.parametrize(
    ("channels", "expected"),
    [
        ([0], opaque(RGB[..., [0, 0, 0]])),
        ([0, 3], RGBA[..., [0, 0, 0, 3]]),
        ([0, 1, 2], opaque(RGB)),
        ([0, 1, 2, 3], RGBA),
    ],
)
def test_png_depths_and_channels(tmp_path, bits, channels, expected):
    stored = np.ascontiguousarray(RGBA[..., channels]).squeeze()
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(stored.astype(np.uint16) * 257 if bits == 16 else stored))
    assert np.array_equal(read_all(tmp_path / "a.png")[0], expected)


@pytest.mark.parametrize("suffix", ["png", "gif"])
def test_a_palette_with_a_transparent_entry(tmp_path, suffix):
    image = Image.fromarray(RGB).quantize(64)
    image.save(tmp_path / f"a.{suffix}", transparency=5)
    pixels, _ = read_all(tmp_path / f"a.{suffix}")
    assert np.array_equal(pixels[..., :3], np.reshape(image.getpalette(), (-1, 3))[np.asarray(image)])
    assert np.array_equal(pixels[..., 3] == 0, np.asarray(image) == 5)


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
def test_jpeg_modes(tmp_path, mode):
    image = Image.fromarray(RGB).convert(mode)
    image.save(tmp_path / "a.jpg", quality=95, progressive=True)
    assert difference(read_all(tmp_path / "a.jpg")[0], image.convert("RGBA")).mean() < 1


def test_the_profile_and_pixel_size_are_kept_and_the_pixels_left_alone(tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.fromarray(RGB).save(tmp_path / "a.png", icc_profile=profile, dpi=(50_800, 50_800))
    pixels, slide = read_all(tmp_path / "a.png")
    assert np.array_equal(pixels, opaque(RGB))
    assert slide.info.profile == profile
    assert slide.pixel_size == pytest.approx((0.5, 0.5))


@pytest.mark.parametrize("preallocated", [False, True])
@pytest.mark.parametrize(("name", "mode"), [("a.png", "RGB"), ("a.jpg", "RGB"), ("a.jpg", "L"), ("a.jpg", "CMYK")])
def test_a_partial_copy(tmp_path, name, mode, preallocated):
    Image.fromarray(RGB).convert(mode).save(tmp_path / name)
    cut(tmp_path / name, preallocated=preallocated)
    assert "cannot read the pixels at x=0, y=0" in refusal(tmp_path / name)
    pixels, slide = read_all(tmp_path / name, fill_damage=True)
    assert not pixels.any()
    assert slide.damage == {slide.region}


@pytest.mark.parametrize("suffix", ["bmp", "jp2", "webp", "gif"])
def test_other_truncated_formats(tmp_path, suffix):
    Image.fromarray(RGB).save(tmp_path / f"a.{suffix}")
    cut(tmp_path / f"a.{suffix}")
    refusal(tmp_path / f"a.{suffix}")


def test_one_changed_byte_in_a_png(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.png", compress_level=0)
    overwrite(tmp_path / "a.png", 5000, b"\1")
    assert "checksum" in refusal(tmp_path / "a.png")


def test_a_huge_claim_is_refused(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.png")
    header = b"IHDR" + struct.pack(">2I5B", 30_000, 30_000, 8, 2, 0, 0, 0)
    overwrite(tmp_path / "a.png", 12, header + struct.pack(">I", zlib.crc32(header)))
    assert "claims a plain image of 30,000 x 30,000" in refusal(tmp_path / "a.png")


@pytest.mark.parametrize("array", [RGB / 255, RGB[..., 0], np.moveaxis(RGB, -1, 0), RGB[:0]])
def test_an_array_of_another_kind_is_refused(array):
    with pytest.raises(UsageError, match="uint8 RGB"):
        open_slide(array)
