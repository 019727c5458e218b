"""Refusing the headers on which OpenSlide 4.0 ends the whole process instead of reporting an error."""

import math
from pathlib import Path
from xml.etree import ElementTree

from tifffile import TiffFile

from stainsvc.base.errors import InputError
from stainsvc.slides.limits import check_image_size
from stainsvc.slides.parts import ini_entries
from stainsvc.slides.readers.reader import AS_RGB, COPY_AGAIN


def check_before_opening(path: Path, vendor: str | None) -> None:
    if vendor == "leica":
        _check_leica(path)
    elif vendor == "hamamatsu" and path.suffix.lower() != ".ndpi":
        _check_vmu(path)


def check_before_reading(path: Path, tiff: TiffFile) -> None:
    """OpenSlide allocates a tile of whatever size is claimed, and takes tiles that are not listed for unscanned."""
    tiled = [page.keyframe for page in tiff.pages if page.keyframe.is_tiled]
    for page in tiled:
        check_image_size(path, (page.tilewidth, page.tilelength), "tile")
    largest = max(tiled, key=lambda page: page.size, default=None)
    if largest and len(largest.dataoffsets) < math.prod(largest.chunked):
        raise InputError(path, "is damaged: it lists fewer tiles than its size needs", COPY_AGAIN)


def _check_leica(path: Path) -> None:
    with TiffFile(path) as tiff:
        images = ElementTree.fromstring(tiff.pages.first.description).iterfind(".//{*}image")
    for image in images:
        if not any(each.get("z", "0") == "0" for each in image.iterfind(".//{*}dimension")):
            raise InputError(path, "has an image without a focal plane 0", AS_RGB)


def _check_vmu(path: Path) -> None:
    entries = dict(ini_entries(path))
    is_vmu = "imagefile" in entries and "nojpegrows" not in entries
    if is_vmu and (entries.get("bitsperpixel"), entries.get("pixelorder")) != ("36", "RGB"):
        raise InputError(path, "is not stored as 36-bit RGB, the only kind of VMU that is read", AS_RGB)
