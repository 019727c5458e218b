"""TIFFs of no scanner's own kind: pyramids, OME-TIFF, strips, JPEG 2000 and WebP tiles, 16 bits, palettes."""

import re
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG, TIFF, TiffFile, TiffFrame, TiffPage, TiffPageSeries

from stainsvc.base.errors import InputError
from stainsvc.slides.limits import check_image_size, check_plane_count, check_slide_size
from stainsvc.slides.pixel_size import PixelSize, in_microns, stated_pixel_size
from stainsvc.slides.readers.channels import Channels
from stainsvc.slides.readers.ome_xml import count_planes, read_calibration, read_channels
from stainsvc.slides.readers.reader import AS_RGB, COPY_AGAIN, ColorModelError, SlideInfo, is_picture
from stainsvc.slides.readers.series import SeriesReader
from stainsvc.slides.readers.shared_file import SharedFile
from stainsvc.slides.readers.tiff_pages import find_truncation, page_grid, segment_size

LARGEST_PLAIN_TIFF = 4096 * 4096  # pixels; a larger TIFF is a slide even if it has no tiles

_MISREAD_CODECS = (COMPRESSION.APERIO_JP2000_YCBC, COMPRESSION.OJPEG)
_COLOR_MODELS = (PHOTOMETRIC.RGB, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.PALETTE)


class TiffReader(SeriesReader):
    """One image of the file, by default the largest, and its middle focal plane."""

    def __init__(self, path: Path, number: int | None = None) -> None:
        with ExitStack() as opened:
            # An OME-TIFF may name any other file as holding its pixels; only this one is read.
            tiff = opened.enter_context(TiffFile(path, _multifile=False))
            truncation = _check_header(path, tiff)
            file = SharedFile(path)
            opened.callback(file.close)
            try:
                areas, names = list(map(_area, tiff.series)), [each.name for each in tiff.series]
                series = tiff.series[self._choose(path, areas, names, number)]
                levels = [_middle_plane(path, series)]
                channels = _channels(tiff, series)
                self._grids = [page_grid(file, levels[0], channels)]
            except Exception as error:
                if truncation:  # the cause of whatever else seems wrong
                    raise InputError(path, f"is truncated: {truncation}", COPY_AGAIN) from error
                raise
            with suppress(Exception):  # results come from level 0 alone
                for pages in _reduced_levels(path, tiff, series):
                    self._grids.append(page_grid(file, pages, channels))
                    levels.append(pages)
            self.info = _describe(tiff, series, [pages[0].keyframe for pages in levels], truncation)
            self._opened = opened.pop_all()


def _check_header(path: Path, tiff: TiffFile) -> str | None:
    """Refuse what must not be looked into further. Returns where the file is truncated, if it is."""
    if not tiff.pages:
        raise InputError(
            path, f"is truncated: the file ends at byte {tiff.filehandle.size:,}, before its image 0", COPY_AGAIN
        )
    first, truncation = tiff.pages.first, find_truncation(tiff)
    # These scanners' tiles are not one plain grid, so only OpenSlide can place them.
    needs_openslide = tiff.is_ndpi or tiff.is_scn or tiff.is_bif
    if truncation and (needs_openslide or not first.imagewidth):
        raise InputError(path, f"is truncated: {truncation}", COPY_AGAIN)
    if needs_openslide:
        raise InputError(path, "is a scanner's file that OpenSlide does not recognize", AS_RGB)
    check_slide_size(path, (first.imagewidth, first.imagelength))
    if tiff.ome_metadata:
        check_plane_count(path, count_planes(tiff.ome_metadata))
    return truncation


def _reduced_levels(path: Path, tiff: TiffFile, series: TiffPageSeries) -> list[list[TiffPage | TiffFrame]]:
    """The pages that OpenSlide takes for levels, at any downsample; failing those, the ones that tifffile finds."""
    base = series.keyframe
    if base.is_tiled and len(series) == 1 and not (tiff.is_ome or base.subifds):
        pages = [page.aspage() for page in tiff.pages]
        reduced = {page.imagewidth: page for page in pages if page.is_tiled and page.is_reduced and not page.is_mask}
        if widths := sorted((width for width in reduced if width < base.imagewidth), reverse=True):
            return [_checked(path, [reduced[width]]) for width in widths]
    return [_middle_plane(path, level) for level in series.levels[1:]]


def _channels(tiff: TiffFile, series: TiffPageSeries) -> Channels:
    """A page that says it is RGB knows its own order."""
    stated = read_channels(tiff.ome_metadata, tiff.series.index(series)) if tiff.ome_metadata else Channels()
    return stated if series.keyframe.photometric == PHOTOMETRIC.MINISBLACK else Channels(bits=stated.bits)


def _area(series: TiffPageSeries) -> int:
    return int(series.keyframe.imagewidth * series.keyframe.imagelength)


def _stack_axes(series: TiffPageSeries) -> dict[str, int]:
    """The axes along which a series has several pages, with their lengths."""
    count = len(series.axes) - len(series.keyframe.axes)
    return dict(zip(series.axes[:count], series.shape[:count], strict=True))


def _middle_plane(path: Path, series: TiffPageSeries) -> list[TiffPage | TiffFrame]:
    """The one page, or the pages of separate channels, to read."""
    axes = _stack_axes(series)
    choice: tuple[Any, ...] = tuple(slice(None) if axis in "CS" else length // 2 for axis, length in axes.items())
    indices = np.arange(len(series)).reshape(tuple(axes.values()))[choice]
    pages = [page for index in np.ravel(indices).tolist() if (page := series[index]) is not None]
    if len(pages) < np.size(indices):
        raise InputError(path, "some of its planes are missing or lie in other files", AS_RGB)
    return _checked(path, pages)


def _checked(path: Path, pages: list[TiffPage | TiffFrame]) -> list[TiffPage | TiffFrame]:
    layout = pages[0].keyframe
    check_slide_size(path, (layout.imagewidth, layout.imagelength))
    check_image_size(path, segment_size(layout), "tile or strip", layout.tiledepth)
    channels = len(pages) * layout.samplesperpixel
    cause = f"has {channels} channels of {layout.bitspersample}-bit {layout.dtype}, not a brightfield picture"
    if layout.bitspersample < 8 and layout.photometric != PHOTOMETRIC.PALETTE:
        raise ColorModelError(path, cause, AS_RGB)
    if not is_picture(layout.dtype, channels) or layout.bitspersample not in (4, 8, 16) or len(pages) not in (1, 3):
        raise InputError(path, cause, AS_RGB)
    if layout.compression not in TIFF.DECOMPRESSORS or layout.compression in _MISREAD_CODECS:
        name = getattr(layout.compression, "name", layout.compression)
        raise ColorModelError(path, f"its compression ({name}) is not read", AS_RGB)
    is_jpeg = layout.compression == COMPRESSION.JPEG
    is_cmyk = layout.photometric == PHOTOMETRIC.SEPARATED and channels == 4 and not is_jpeg
    is_ycbcr = layout.photometric == PHOTOMETRIC.YCBCR and is_jpeg and layout.planarconfig == PLANARCONFIG.CONTIG
    if not (layout.photometric in _COLOR_MODELS or is_cmyk or is_ycbcr):
        raise ColorModelError(path, "its colours are stored neither as RGB nor as grey", AS_RGB)
    return pages


def _describe(tiff: TiffFile, series: TiffPageSeries, levels: list[TiffPage], truncation: str | None) -> SlideInfo:
    page = series.keyframe
    if tiff.ome_metadata:
        pixel_size, magnification = read_calibration(tiff.ome_metadata, tiff.series.index(series))
    elif tiff.is_svs:
        pixel_size, magnification = stated_pixel_size(_aperio_field(page, "MPP"), None), _aperio_field(page, "AppMag")
    else:
        pixel_size, magnification = _resolution(tiff, page), None
    is_slide = page.is_tiled or tiff.is_ome or len(levels) > 1 or _area(series) > LARGEST_PLAIN_TIFF
    planes = [length for axis, length in _stack_axes(series).items() if axis not in "CS"]
    return SlideInfo(
        format="ome-tiff" if tiff.is_ome else "aperio" if tiff.is_svs else "tiff",
        levels=tuple((level.imagewidth, level.imagelength) for level in levels),
        tile_size=segment_size(page),
        pixel_size=pixel_size,
        magnification=magnification,
        profile=page.iccprofile,
        focal_planes=int(np.prod(planes)) * page.imagedepth,
        plain=not is_slide,
        truncation=truncation,
    )


def _aperio_field(page: TiffPage, name: str) -> float | None:
    match = re.search(rf"\|{name} = (\d+\.?\d*)", page.description)
    return float(match[1]) if match else None


def _resolution(tiff: TiffFile, page: TiffPage) -> PixelSize | None:
    units = (tiff.imagej_metadata or {}).get("unit", ""), getattr(page.resolutionunit, "name", "").lower()
    unit = in_microns(1, units[0]) or in_microns(1, units[1])
    if page.resolution == (1, 1) or not all(page.resolution):
        return None
    return stated_pixel_size(unit / page.resolution[0], unit / page.resolution[1])
