"""Scanner formats, through OpenSlide. The tiles of plain TIFF slides are decoded directly, five times as fast."""

import re
import threading
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import openslide
from PIL import ImageCms
from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile, TiffPage

from stainsvc.base.arrays import Pixels
from stainsvc.slides.geometry import Region, ceil_div
from stainsvc.slides.limits import check_image_size, check_slide_size
from stainsvc.slides.pixel_size import stated_pixel_size
from stainsvc.slides.readers.openslide_guards import check_before_opening, check_before_reading
from stainsvc.slides.readers.reader import Reader, SlideInfo
from stainsvc.slides.readers.shared_file import SharedFile
from stainsvc.slides.readers.tiff_pages import find_truncation, page_grid, segment_size
from stainsvc.slides.readers.tiles import TileGrid

ScannerError = openslide.OpenSlideError

_TIFF_VENDORS = ("aperio", "generic-tiff", "philips", "leica", "ventana", "trestle", "argos", "huron")
# Those whose level 0 is the first page, with tiles that neither overlap nor move.
_DIRECT_VENDORS = ("aperio", "philips")
# Each of these is compared with OpenSlide, pixel for pixel, in the tests.
_DIRECT_CODECS = (
    COMPRESSION.JPEG,
    COMPRESSION.APERIO_JP2000_RGB,
    COMPRESSION.ADOBE_DEFLATE,
    COMPRESSION.LZW,
    COMPRESSION.NONE,
)


def detect_vendor(path: Path) -> str | None:
    return openslide.OpenSlide.detect_format(path)


class ScannerReader(Reader):
    def __init__(self, path: Path, *, direct: bool = True) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._direct: dict[int, TileGrid] = {}  # by level
        check_before_opening(path, detect_vendor(path))
        self._handle = openslide.OpenSlide(path)
        self._downsamples = self._handle.level_downsamples
        # OpenSlide lists the focal planes of an Aperio slide as further levels of the same size.
        sizes = self._handle.level_dimensions
        self._levels = [level for level, size in enumerate(sizes) if size not in sizes[:level]]
        with ExitStack() as opened:
            opened.callback(lambda: self._handle.close())
            self.info = _describe(self._handle)
            check_slide_size(path, self.info.levels[0])
            check_image_size(path, self.info.tile_size, "tile")
            if self.info.format in _TIFF_VENDORS or path.suffix.lower() == ".ndpi":
                tiff = opened.enter_context(TiffFile(path))
                if not (truncation := find_truncation(tiff)):
                    check_before_reading(path, tiff)
                self.info = replace(
                    self.info, truncation=truncation, focal_planes=1 if truncation else _focal_planes(tiff)
                )
                if direct and self.info.format in _DIRECT_VENDORS:
                    self._direct = self._prove_direct(tiff, opened)
            if self._direct:  # OpenSlide will then read no tile twice
                self._handle.set_cache(openslide.OpenSlideCache(0))
            self._opened = opened.pop_all()

    def read(self, region: Region, level: int = 0) -> Pixels:
        if level in self._direct:
            return self._direct[level].read(region)
        with suppress(openslide.OpenSlideError):
            return self._read(self._handle, region, level)
        # After one bad tile a handle fails every call, in every thread, so only a fresh one can tell
        # whether this region is at fault. The old one closes when its last reader lets go.
        with self._lock:
            fresh = openslide.OpenSlide(self._path)
            pixels = self._read(fresh, region, level)
            self._handle = fresh
            return pixels

    def _read(self, handle: openslide.OpenSlide, region: Region, level: int) -> Pixels:
        level = self._levels[level]
        scale = self._downsamples[level]
        corner = round(region.x * scale), round(region.y * scale)
        return np.array(handle.read_region(corner, level, (region.width, region.height)))

    def _prove_direct(self, tiff: TiffFile, opened: ExitStack) -> dict[int, TileGrid]:
        """Grids for level 0 and those stored like it, if it gives OpenSlide's pixels for its most detailed tile."""
        page = tiff.pages.first
        size = page.imagewidth, page.imagelength
        if page.compression not in _DIRECT_CODECS or size != self.info.levels[0]:
            return {}
        file = SharedFile(self._path)
        opened.callback(file.close)
        width, height = segment_size(page)
        row, column = divmod(int(np.argmax(page.databytecounts)), ceil_div(size[0], width))
        tile = Region(column * width, row * height, width, height).overlap(Region(0, 0, *size))
        with suppress(Exception):  # a layout or a damaged tile that is better left to OpenSlide
            grid = page_grid(file, [page])
            opened.callback(grid.close)
            # Raw RGB needs no proof, and OpenSlide 4.0.1 fails on such tiles unless they are a multiple of 1 KiB.
            is_raw = (page.compression, page.photometric, page.samplesperpixel) == (
                COMPRESSION.NONE,
                PHOTOMETRIC.RGB,
                3,
            )
            if is_raw or np.array_equal(grid.read(tile), self.read(tile)):
                grids = {level: page_grid(file, [each]) for level, each in self._reduced_like(tiff, page).items()}
                for each in grids.values():
                    opened.callback(each.close)
                return {0: grid, **grids}
        return {}

    def _reduced_like(self, tiff: TiffFile, first: TiffPage) -> dict[int, TiffPage]:
        """By level. Not one with absent tiles, which OpenSlide makes from the level below."""
        if self.info.format != "aperio" or self.info.truncation or self.info.focal_planes > 1:
            return {}
        whole = {
            (page.imagewidth, page.imagelength): page
            for page in (each.aspage() for each in tiff.pages[1:])
            if page.is_tiled
            and (page.compression, page.photometric) == (first.compression, first.photometric)
            and all(page.databytecounts)
        }
        return {level: whole[size] for level, size in enumerate(self.info.levels) if level and size in whole}

    def close(self) -> None:
        self._opened.close()


def _describe(handle: openslide.OpenSlide) -> SlideInfo:
    properties = handle.properties
    x, y, width, height = (_number(properties, f"bounds-{name}") for name in ("x", "y", "width", "height"))
    tile_width, tile_height = (_number(properties, f"level[0].tile-{name}") for name in ("width", "height"))
    return SlideInfo(
        format=properties[openslide.PROPERTY_NAME_VENDOR],
        levels=tuple(dict.fromkeys(handle.level_dimensions)),
        tile_size=(round(tile_width) or 256, round(tile_height) or 256),
        pixel_size=stated_pixel_size(_number(properties, "mpp-x"), _number(properties, "mpp-y")),
        magnification=_number(properties, "objective-power"),
        profile=_profile(handle),
        bounds=Region(int(x), int(y), int(width), int(height)) if width and height else None,
        focal_planes=_stated_planes(properties),
    )


def _profile(handle: openslide.OpenSlide) -> bytes | None:
    with suppress(OSError, ImageCms.PyCMSError):  # a profile that cannot be parsed says nothing of the pixels
        if profile := handle.color_profile:
            return profile.tobytes()
    return None


def _stated_planes(properties: Mapping[str, str]) -> int:
    """Of a VMS, VMU or MRXS slide."""
    for name, value in properties.items():
        if name.startswith("mirax.HIERARCHICAL.HIER_") and value == "Microscope focus level":
            return int(properties.get(name.replace("_NAME", "_COUNT"), 1))
    return int(properties.get("hamamatsu.NoLayers", 1))


def _number(properties: Mapping[str, str], name: str) -> float:
    """One of OpenSlide's own properties, or 0."""
    return float(properties.get(f"openslide.{name}", 0))


def _focal_planes(tiff: TiffFile) -> int:
    """Scanners store each focal plane as a further page of the same size, or as the depth of one page."""
    if tiff.is_scn:  # whose pages of one size may also be separate regions
        return len(set(re.findall(r'<dimension [^>]*\bz="(\d+)"', tiff.pages.first.description))) or 1
    pages = [page.keyframe for page in tiff.pages]
    largest = max(pages, key=lambda page: page.imagewidth)
    return int(largest.imagedepth) * sum(
        (page.shape, page.is_tiled) == (largest.shape, largest.is_tiled) for page in pages
    )
