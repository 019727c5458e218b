"""Large test slides: one small picture, mirrored over and over."""

from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from stainsvc.slides.slide import open_slide
from stainsvc.slides.synthetic import apply_stains, generate_section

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


def _tiles(picture, shape, tile):
    height, width = picture.shape[:2]
    mirrored = np.pad(picture, [(0, height + tile), (0, width + tile), (0, 0)], "symmetric")
    for y in range(0, shape[0], tile):
        for x in range(0, shape[1], tile):
            top, left = y % (2 * height), x % (2 * width)
            yield mirrored[top : top + tile, left : left + tile]
