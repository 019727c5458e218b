"""TIFFs that OpenSlide refuses or misreads: OME-TIFF, strips, JPEG 2000 and WebP tiles, 16 bits, palettes."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, RESUNIT, TiffFile, TiffFrame, TiffPage, TiffPageSeries

from stainsvc.base.arrays import Pixels
from stainsvc.base.errors import InputError
from stainsvc.slides.geometry import Region
from stainsvc.slides.limits import check_image_size, check_slide_size
from stainsvc.slides.pixel_size import MICRONS_PER_INCH, PixelSize, stated_pixel_size
from stainsvc.slides.readers.ome_xml import read_calibration
from stainsvc.slides.readers.reader import Reader, SlideInfo, is_picture
from stainsvc.slides.readers.tiff_pages import SharedFile, find_truncation, page_grid, segment_size

LARGEST_PLAIN_TIFF = 4096 * 4096  # pixels; a larger TIFF is a slide even if it has no tiles

_MICRONS_PER_UNIT = {RESUNIT.INCH: MICRONS_PER_INCH, RESUNIT.CENTIMETER: 10_000}
_IMAGEJ_MICRONS = ("micron", "microns", "um", "µm", "\\u00B5m")
_COLOR_MODELS = (PHOTOMETRIC.RGB, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.PALETTE)
_AS_RGB = "Export it as an 8-bit RGB tiled TIFF or OME-TIFF."


class TiffReader(Reader):
    """The largest image in the file, and its middle focal plane."""

    def __init__(self, path: Path) -> None:
        with ExitStack() as opened:
            # An OME-TIFF may name any other file as holding its pixels; only this one is read.
            tiff = opened.enter_context(TiffFile(path, _multifile=False))
            check_slide_size(path, (tiff.pages.first.imagewidth, tiff.pages.first.imagelength))
            series = max(tiff.series, key=_area)
            planes = [_middle_plane(path, level) for level in series.levels]
            file = SharedFile(path)
            opened.callback(file.close)
            self._grids = [page_grid(file, pages) for pages in planes]
            for grid in self._grids:
                opened.callback(grid.close)
            self.info = _describe(tiff, series)
            self._opened = opened.pop_all()

    def read(self, region: Region, level: int = 0) -> Pixels:
        return self._grids[level].read(region)

    def close(self) -> None:
        self._opened.close()


def _area(series: TiffPageSeries) -> int:
    return int(series.keyframe.imagewidth * series.keyframe.imagelength)


def _stack_axes(series: TiffPageSeries) -> dict[str, int]:
    """The axes along which a series has several pages, with their lengths."""
    count = len(series.axes) - len(series.keyframe.axes)
    return dict(zip(series.axes[:count], series.shape[:count], strict=True))


def _middle_plane(path: Path, series: TiffPageSeries) -> list[TiffPage | TiffFrame]:
    """The one page, or the pages of separate channels, to read."""
    layout, axes = series.keyframe, _stack_axes(series)
    check_slide_size(path, (layout.imagewidth, layout.imagelength))
    check_image_size(path, segment_size(layout), "tile or strip")
    choice: tuple[Any, ...] = tuple(slice(None) if axis in "CS" else length // 2 for axis, length in axes.items())
    indices = np.arange(len(series)).reshape(tuple(axes.values()))[choice]
    pages = [page for index in np.ravel(indices).tolist() if (page := series[index]) is not None]
    if len(pages) < np.size(indices):
        raise InputError(path, "some of its planes are missing or lie in other files", _AS_RGB)
    channels = len(pages) * layout.samplesperpixel
    if not is_picture(layout.dtype, channels) or layout.bitspersample not in (8, 16) or len(pages) not in (1, 3):
        cause = f"has {channels} channels of {layout.bitspersample}-bit {layout.dtype}, not a brightfield picture"
        raise InputError(path, cause, _AS_RGB)
    decoded_to_rgb = layout.photometric == PHOTOMETRIC.YCBCR and layout.compression == COMPRESSION.JPEG
    if (
        not (layout.photometric in _COLOR_MODELS or decoded_to_rgb)
        or layout.compression == COMPRESSION.APERIO_JP2000_YCBC
    ):
        raise InputError(path, "its colours are stored neither as RGB nor as grey", _AS_RGB)
    return pages


def _describe(tiff: TiffFile, series: TiffPageSeries) -> SlideInfo:
    page = series.keyframe
    if tiff.ome_metadata:
        pixel_size, magnification = read_calibration(tiff.ome_metadata, tiff.series.index(series))
    else:
        pixel_size, magnification = _resolution(tiff, page), None
    is_slide = page.is_tiled or tiff.is_ome or len(series.levels) > 1 or _area(series) > LARGEST_PLAIN_TIFF
    planes = [length for axis, length in _stack_axes(series).items() if axis not in "CS"]
    return SlideInfo(
        format="ome-tiff" if tiff.is_ome else "tiff",
        levels=tuple((level.keyframe.imagewidth, level.keyframe.imagelength) for level in series.levels),
        tile_size=segment_size(page),
        pixel_size=pixel_size,
        magnification=magnification,
        profile=page.iccprofile,
        focal_planes=int(np.prod(planes)),
        plain=not is_slide,
        truncation=find_truncation(tiff),
    )


def _resolution(tiff: TiffFile, page: TiffPage) -> PixelSize | None:
    in_microns = (tiff.imagej_metadata or {}).get("unit") in _IMAGEJ_MICRONS
    unit = 1 if in_microns else _MICRONS_PER_UNIT.get(page.resolutionunit)
    if unit is None or page.resolution == (1, 1) or not all(page.resolution):
        return None
    return stated_pixel_size(unit / page.resolution[0], unit / page.resolution[1])
