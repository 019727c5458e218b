"""Inputs of any size from one small picture: cut from it, or mirrored over and over."""

from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from stainsvc.slides.slide import open_slide
from stainsvc.slides.synthetic import apply_stains, generate_section, write_slide

CODECS = {
    "jpeg": {"compression": "jpeg", "compressionargs": {"level": 80}},
    "jpeg2000": {"compression": 33005, "compressionargs": {"level": 38, "codecformat": "j2k"}},
}


def base_picture(source):
    """About a third tissue. Its sides are no multiple of 8, so that every copy gets other JPEG artefacts."""
    if source:
        with open_slide(source) as slide:
            return slide.read(slide.region)[..., :3]
    section = generate_section((2221, 2967), tissue_share=0.38)
    return apply_stains(section, ((0.58, 0.73, 0.36), (0.14, 0.84, 0.52)), (1.3, 1.1), noise=2)


def make_slide(
    path: Path, picture, gigapixels: float, codec="jpeg", tile=256, vendor="aperio", levels=(1, 4, 16, 64)
) -> Path:
    """The vendor "trestle" gives the same tiles in a format that only OpenSlide reads."""
    if path.exists():
        return path
    width, height = round(32000 * gigapixels**0.5), round(31250 * gigapixels**0.5)
    tags = {"description": "Aperio Image Library (compatible), generated\n|AppMag = 20|MPP = 0.5"}
    if vendor == "trestle":
        tags = {"description": "Objective Power=20;OverlapsXY=0 0 0 0 0 0 0 0", "software": "MedScan"}
    draft = path.with_suffix(".partial")
    with tifffile.TiffWriter(draft, bigtiff=True) as tiff:
        for downsample in levels:
            shape = height // downsample, width // downsample, 3
            tiles = _tiles(np.asarray(Image.fromarray(picture).reduce(downsample)), shape, tile)
            options = {"tile": (tile, tile), "metadata": None, "maxworkers": 2, "buffersize": 1 << 26}
            tiff.write(tiles, shape=shape, dtype=np.uint8, photometric="rgb", **options, **tags, **CODECS[codec])
    return draft.replace(path)


def densest(picture, side):
    """The square with the most tissue."""
    corners = [(y, x) for y in range(0, len(picture) - side, 64) for x in range(0, picture.shape[1] - side, 64)]
    y, x = min(corners, key=lambda at: picture[at[0] : at[0] + side : 8, at[1] : at[1] + side : 8, 1].mean())
    return picture[y : y + side, x : x + side]


def crops(picture, folder, count, side, suffix):
    """A folder of different squares of tissue."""
    if not folder.exists():
        folder.mkdir()
        tissue, random = densest(picture, 1501), np.random.default_rng(0)
        for number, (y, x) in enumerate(random.integers(0, len(tissue) - side, (count, 2))):
            crop, path = tissue[y : y + side, x : x + side], folder / f"{number}{suffix}"
            Image.fromarray(crop).save(path, compress_level=1) if suffix == ".png" else write_slide(path, crop)
    return folder


def two_labs(picture, folder):
    """The picture, and a darker, bluer copy of it."""
    labs = folder / "lab-a", folder / "lab-b"
    for lab, powers in zip(labs, (1, np.array([1.3, 1.1, 0.9])), strict=True):
        lab.mkdir(exist_ok=True)
        write_slide(lab / "slide.svs", (255 * (picture[:2400, :2400] / 255) ** powers).astype(np.uint8))
    return labs


def _tiles(picture, shape, tile):
    height, width = picture.shape[:2]
    mirrored = np.pad(picture, [(0, height + tile), (0, width + tile), (0, 0)], "symmetric")
    for y in range(0, shape[0], tile):
        for x in range(0, shape[1], tile):
            top, left = y % (2 * height), x % (2 * width)
            yield mirrored[top : top + tile, left : left + tile]
