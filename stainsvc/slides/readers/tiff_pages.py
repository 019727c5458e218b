"""Decoding a TIFF's tiles and strips, with tifffile for the structure."""

import struct
from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TiffFile, TiffFileError, TiffFrame, TiffPage

from stainsvc.base.arrays import Pixels, to_levels
from stainsvc.slides.geometry import Size, ceil_div
from stainsvc.slides.readers import jpeg, jpeg2000
from stainsvc.slides.readers.channels import Channels
from stainsvc.slides.readers.reader import to_rgba
from stainsvc.slides.readers.shared_file import SharedFile
from stainsvc.slides.readers.tiles import TileGrid

_BAND_ROWS = 64
_DESCRIPTION = 270  # the code of the tag
_SHORTEST_XML = 256  # bytes
_JPEG_2000 = (COMPRESSION.JPEG2000, COMPRESSION.JPEG_2000_LOSSY, COMPRESSION.APERIO_JP2000_RGB)


def segment_size(page: TiffPage) -> Size:
    """Of what is decoded at once: a page's tiles, its strips, or bands of its one uncompressed strip."""
    if page.is_tiled:
        return page.tilewidth, page.tilelength
    return page.imagewidth, min(_BAND_ROWS if _is_one_raw_strip(page) else page.rowsperstrip, page.imagelength)


def _is_one_raw_strip(page: TiffPage) -> bool:
    is_raw = page.compression == COMPRESSION.NONE and page.predictor == page.fillorder == 1
    return bool(is_raw and not page.is_tiled and len(page.dataoffsets) == 1 and page.bitspersample in (8, 16))


def find_truncation(tiff: TiffFile) -> str | None:
    """Say where a file ends too early or was never filled, going by what its directories point to."""
    size = tiff.filehandle.size
    for index in range(len(tiff.pages)):
        try:
            page = tiff.pages[index]
        except (TiffFileError, struct.error):
            return f"the file of {size:,} bytes ends within the directory of its image {index}"
        if not any(page.databytecounts):  # a copy that was given its full size first has zeros here
            return f"the file holds nothing where its image {index} should be, at byte {page.offset:,}"
        if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False)), default=0) > size:
            return f"the file ends at byte {size:,}, before the last pixels of its image {index}"
    if _lacks_description(tiff):
        return f"the file of {size:,} bytes lacks the end of the description of its image 0"
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    link = tiff.filehandle.read(tiff.tiff.offsetsize)
    if len(link) < tiff.tiff.offsetsize or struct.unpack(tiff.tiff.offsetformat, link)[0] >= size:
        return f"the file ends at byte {size:,}, before its image {len(tiff.pages)}"
    return None


def _lacks_description(tiff: TiffFile) -> bool:
    """OME-XML is written last, and without it the pages of three channels would pass for three grey planes."""
    first, format = tiff.pages.first, tiff.tiff
    if first.description or format.is_ndpi:  # whose directories have another layout
        return "<OME" in first.description and "OME>" not in first.description
    # tifffile drops a tag whose value lies beyond the end, so the directory itself is asked.
    tiff.filehandle.seek(first.offset)
    (count,) = struct.unpack(format.tagnoformat, tiff.filehandle.read(format.tagnosize))
    entries = struct.iter_unpack(format.tagheaderformat, tiff.filehandle.read(count * format.tagsize))
    return any(code == _DESCRIPTION and length > _SHORTEST_XML for code, _, length, _ in entries)


def page_grid(file: SharedFile, pages: Sequence[TiffPage | TiffFrame], channels: Channels | None = None) -> TileGrid:
    """One level, stored as a single page or as a page for each channel."""
    layout = pages[0].keyframe
    for page in pages:
        _compact_index(page)
    decoder = _PageDecoder(file, pages, channels or Channels())
    return TileGrid((layout.imagewidth, layout.imagelength), segment_size(layout), decoder.tile)


def _compact_index(page: TiffPage | TiffFrame) -> None:
    """tifffile keeps each tile's offset and length as Python objects, which take five times the memory."""
    page.dataoffsets, page.databytecounts = array("Q", page.dataoffsets), array("Q", page.databytecounts)
    for name in ("TileOffsets", "TileByteCounts") if page is page.keyframe else ():
        if name in page.tags:
            del page.tags[name]


class _PageDecoder:
    def __init__(self, file: SharedFile, pages: Sequence[TiffPage | TiffFrame], channels: Channels) -> None:
        self._file = file
        self._channels = channels
        self._layout = layout = pages[0].keyframe
        self._decode = layout.decode  # built here because building it is not thread-safe
        self._size = width, height = segment_size(layout)
        self._columns = ceil_div(layout.imagewidth, width)
        self._is_banded = _is_one_raw_strip(layout)
        per_plane = 1 if self._is_banded else self._columns * ceil_div(layout.imagelength, height)
        planes = layout.samplesperpixel if layout.planarconfig == PLANARCONFIG.SEPARATE else 1
        if any(min(len(page.dataoffsets), len(page.databytecounts)) < planes * per_plane for page in pages):
            raise ValueError("it lists fewer tiles than its size needs")
        self._planes = [(page, plane * per_plane) for page in pages for plane in range(planes)]
        self._palette = _palette(layout) if layout.photometric == PHOTOMETRIC.PALETTE else None
        is_jpeg = layout.compression == COMPRESSION.JPEG and layout.bitspersample == 8
        self._is_rgb = layout.photometric == PHOTOMETRIC.RGB
        self._is_grey_jpeg = is_jpeg and layout.samplesperpixel == planes
        self._is_color_jpeg = (
            is_jpeg
            and layout.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR)
            and (len(self._planes), layout.samplesperpixel) == (1, 3)
        )
        self._tables = [_shared_tables(page) for page, _ in self._planes]

    def tile(self, row: int, column: int) -> Pixels | None:
        planes = []
        for (page, first), tables in zip(self._planes, self._tables, strict=True):
            if self._is_banded:
                planes.append(self._read_band(page, row))
                continue
            index = first + row * self._columns + column
            if not page.databytecounts[index]:
                return None
            data = self._file.read(page.dataoffsets[index], page.databytecounts[index])
            if self._layout.compression in _JPEG_2000:
                jpeg2000.check_fits(data, self._size)
            if self._is_color_jpeg:
                return jpeg.decode_tile(data, self._size, is_rgb=self._is_rgb, tables=tables)
            if self._is_grey_jpeg:
                planes.append(jpeg.decode_tile(data, self._size, is_rgb=False, tables=tables)[..., :1])
            else:
                planes.append(np.asarray(self._decode(data, index, jpegtables=page.jpegtables)[0])[0])
        return self._interpret(planes[0] if len(planes) == 1 else np.concatenate(planes, axis=-1))

    def _read_band(self, page: TiffPage | TiffFrame, band: int) -> NDArray[Any]:
        layout, (width, height) = self._layout, self._size
        dtype = np.dtype(layout.dtype).newbyteorder(layout.parent.byteorder)
        row_bytes = width * layout.samplesperpixel * dtype.itemsize
        rows = min(height, layout.imagelength - band * height)
        data = self._file.read(page.dataoffsets[0] + band * height * row_bytes, rows * row_bytes)
        return np.frombuffer(data, dtype).reshape(rows, width, -1)

    def _interpret(self, samples: NDArray[Any]) -> Pixels:
        if self._palette is not None:
            return to_rgba(self._palette[samples[..., 0]])
        samples = self._channels.arranged(samples)
        if self._layout.photometric == PHOTOMETRIC.SEPARATED:
            light = to_rgba(~samples).astype(np.uint16)
            return to_rgba((light[..., :3] * light[..., 3:] // 255).astype(np.uint8))
        if self._layout.photometric == PHOTOMETRIC.MINISWHITE:
            samples = np.concatenate([~samples[..., :1], samples[..., 1:]], axis=-1)
        rgba = to_rgba(samples)
        if EXTRASAMPLE.ASSOCALPHA in self._layout.extrasamples:  # premultiplied
            rgba[..., :3] = to_levels(rgba[..., :3] * (255 / np.maximum(rgba[..., 3:], 1)))
        elif EXTRASAMPLE.UNSPECIFIED in self._layout.extrasamples:  # padding
            rgba[..., 3] = 255
        return rgba


def _shared_tables(page: TiffPage | TiffFrame) -> bytes:
    return bytes(page.jpegtables or b"").removeprefix(jpeg.START).removesuffix(jpeg.END)


def _palette(page: TiffPage) -> Pixels:
    """(entries, 3). Writers scale 8-bit colours by 256 or 257, and old ones not at all."""
    colors = np.asarray(page.colormap).T
    return (colors >> 8 if colors.max() > 255 else colors).astype(np.uint8)
