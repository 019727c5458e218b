"""Pictures with known stains, real data where it is at hand, and independent readers of our outputs."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import simplejpeg
import zarr
from PIL import Image, ImageDraw, ImageFilter

import stainsvc
from stainsvc.slides.sample import sample_slide
from stainsvc.slides.slide import open_slide
from stainsvc.slides.synthetic import apply_stains

METHODS = ["macenko", "vahadane", "reinhard"]
TEXTBOOK = {"stains": ((0.65, 0.70, 0.29), (0.07, 0.99, 0.11))}
LAB_A = {"stains": ((0.55, 0.75, 0.37), (0.14, 0.82, 0.55)), "gains": (0.8, 1.1), "glass": (240, 236, 238)}
LAB_B = {"stains": ((0.70, 0.67, 0.25), (0.22, 0.93, 0.29)), "gains": (1.2, 0.6), "glass": (222, 224, 231)}
IHC = {"stains": ((0.70, 0.62, 0.35), (0.27, 0.57, 0.78))}

REAL_DATA = Path(os.environ.get("STAINSVC_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))


def real(name):
    """A path in the folder of real slides; the test is skipped without it."""
    if not (REAL_DATA / name).exists():
        pytest.skip("needs real slides: set STAINSVC_TEST_DATA")
    return REAL_DATA / name


def scan(section, lab, **changes):
    return apply_stains(section, **(lab | changes))


def immunostained(section):
    """Hematoxylin and DAB concentrations: in stripes across the section, nuclei are positive."""
    nuclei, rest = np.moveaxis(section, -1, 0)
    positive = np.indices(nuclei.shape).sum(axis=0) // 90 % 2 * (nuclei > 0.6)
    return np.stack([(0.25 * rest + 0.7 * nuclei) * (1 - positive), nuclei * positive], axis=-1)


def sample_of(source):
    with open_slide(source) as slide:
        return sample_slide(slide)


def read_zarr(path, level=0):
    """(H, W, 3), through zarr-python."""
    return np.moveaxis(zarr.open_group(path, mode="r")[str(level)][:], 0, -1)


def all_bytes(path):
    files = sorted(path.rglob("*")) if path.is_dir() else [path]
    return [file.read_bytes() for file in files if file.is_file()]


def difference(first, second):
    """Per value, in levels."""
    return np.abs(np.asarray(first, float) - np.asarray(second, float))


def halved(image):
    """The mean of each two by two pixels, or of as many as there are at an odd edge."""
    height, width, channels = image.shape
    padded = np.pad(image.astype(np.float32), [(0, height % 2), (0, width % 2), (0, 0)], constant_values=np.nan)
    return np.rint(np.nanmean(padded.reshape(-1, 2, (width + 1) // 2, 2, channels), axis=(1, 3))).astype(np.uint8)


def stroke(shape, width):
    """(H, W, 1) opacity of a pen stroke that crosses both glass and tissue."""
    rows, columns = shape[:2]
    mask = Image.new("L", (columns, rows))
    path = [(0.08 * columns, 0.1 * rows), (0.55 * columns, 0.45 * rows), (0.8 * columns, 0.92 * rows)]
    ImageDraw.Draw(mask).line(path, 255, width, "curve")
    return np.asarray(mask.filter(ImageFilter.GaussianBlur(2)), np.float32)[..., np.newaxis] / 255


def jpeg(rgb, quality=80):
    return simplejpeg.decode_jpeg(simplejpeg.encode_jpeg(np.ascontiguousarray(rgb), quality, colorsubsampling="420"))


def blurred(rgb, radius):
    return np.asarray(Image.fromarray(rgb).filter(ImageFilter.GaussianBlur(radius)))


def normalize_picture(folder, rgb, name="picture", **options):
    """Through the whole pipeline, as a PNG. Returns the result and its parsed QC report."""
    Image.fromarray(rgb).save(folder / f"{name}.png", compress_level=1)
    result = stainsvc.normalize(folder / f"{name}.png", folder / "out", **options)
    return result, json.loads(result.report.read_bytes())
