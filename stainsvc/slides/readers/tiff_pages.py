"""Decoding a TIFF's tiles and strips, with tifffile for the structure."""

import struct
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import simplejpeg
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TiffFile, TiffFrame, TiffPage

from stainsvc.base.arrays import Pixels, to_levels
from stainsvc.slides.geometry import Size, ceil_div
from stainsvc.slides.readers.reader import to_rgba
from stainsvc.slides.readers.tiles import TileGrid

_START, _END = b"\xff\xd8", b"\xff\xd9"
_JFIF = b"\xff\xe0"
# JPEG decoders take three components for YCbCr unless this Adobe marker says that they are plain RGB.
_STORED_AS_RGB = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"


def segment_size(page: TiffPage) -> Size:
    """Of a page's tiles, or of its strips."""
    if page.is_tiled:
        return page.tilewidth, page.tilelength
    return page.imagewidth, min(page.rowsperstrip, page.imagelength)


def find_truncation(tiff: TiffFile) -> str | None:
    """Say where a file ends too early, going by what its directories point to."""
    size = tiff.filehandle.size
    for index, page in enumerate(tiff.pages):
        if max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False)), default=0) > size:
            return f"the file ends at byte {size:,}, before the last pixels of its image {index}"
    if not tiff.is_ndpi:  # whose links have another layout
        tiff.filehandle.seek(tiff.pages.next_page_offset)
        link = tiff.filehandle.read(tiff.tiff.offsetsize)
        if len(link) < tiff.tiff.offsetsize or struct.unpack(tiff.tiff.offsetformat, link)[0] >= size:
            return f"the file ends at byte {size:,}, before its image {len(tiff.pages)}"
    return None


class SharedFile:
    """One open file that many threads read from."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("rb", buffering=0)
        self._size = path.stat().st_size
        self._lock = threading.Lock()

    def read(self, offset: int, count: int) -> bytes:
        if offset + count > self._size:
            raise EOFError("the file ends before this tile")
        with self._lock:
            self._file.seek(offset)
            return self._file.read(count)

    def close(self) -> None:
        self._file.close()


def page_grid(file: SharedFile, pages: Sequence[TiffPage | TiffFrame]) -> TileGrid:
    """One level, stored as a single page or as a page for each channel."""
    decoder = _PageDecoder(file, pages)
    return TileGrid(segment_size(pages[0].keyframe), decoder.tile)


class _PageDecoder:
    def __init__(self, file: SharedFile, pages: Sequence[TiffPage | TiffFrame]) -> None:
        self._file = file
        self._layout = layout = pages[0].keyframe
        self._decode = layout.decode  # built here because building it is not thread-safe
        self._size = width, height = segment_size(layout)
        self._columns = ceil_div(layout.imagewidth, width)
        per_plane = self._columns * ceil_div(layout.imagelength, height)
        planes = layout.samplesperpixel if layout.planarconfig == PLANARCONFIG.SEPARATE else 1
        if any(min(len(page.dataoffsets), len(page.databytecounts)) < planes * per_plane for page in pages):
            raise ValueError("it lists fewer tiles than its size needs")
        self._planes = [(page, plane * per_plane) for page in pages for plane in range(planes)]
        self._palette = layout.colormap if layout.photometric == PHOTOMETRIC.PALETTE else None
        self._is_color_jpeg = (
            layout.compression == COMPRESSION.JPEG
            and layout.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR)
            and (len(self._planes), layout.samplesperpixel, layout.bitspersample) == (1, 3, 8)
        )
        self._jpeg_tables = (layout.jpegtables or b"").removeprefix(_START).removesuffix(_END)

    def tile(self, row: int, column: int) -> Pixels | None:
        planes = []
        for page, first in self._planes:
            index = first + row * self._columns + column
            if not page.databytecounts[index]:
                return None
            data = self._file.read(page.dataoffsets[index], page.databytecounts[index])
            if self._is_color_jpeg:
                return self._decode_jpeg(data)
            plane, _, _ = self._decode(data, index, jpegtables=self._layout.jpegtables)
            planes.append(np.asarray(plane)[0])
        return self._interpret(planes[0] if len(planes) == 1 else np.concatenate(planes, axis=-1))

    def _decode_jpeg(self, data: bytes) -> Pixels:
        """Unlike tifffile's decoder, this one reports corrupt data rather than painting over it."""
        if not data.startswith(_START):
            raise ValueError("the tile holds no JPEG data")
        is_rgb = self._layout.photometric == PHOTOMETRIC.RGB and not data.startswith(_JFIF, 2)
        stream = b"".join((_START, _STORED_AS_RGB if is_rgb else b"", self._jpeg_tables, data[2:]))
        # Decoding into a buffer of the stated size refuses a tile that claims to be huge.
        buffer = np.empty(4 * self._size[0] * self._size[1], np.uint8)
        rgba: Pixels = simplejpeg.decode_jpeg(stream, "RGBA", buffer=buffer, strict=True)
        return rgba

    def _interpret(self, samples: NDArray[Any]) -> Pixels:
        if self._palette is not None:
            samples = self._palette.T[samples[..., 0]]
        elif self._layout.photometric == PHOTOMETRIC.MINISWHITE:
            samples = ~samples
        rgba = to_rgba(samples)
        if EXTRASAMPLE.ASSOCALPHA in self._layout.extrasamples:  # premultiplied
            rgba[..., :3] = to_levels(rgba[..., :3] * (255 / np.maximum(rgba[..., 3:], 1)))
        elif EXTRASAMPLE.UNSPECIFIED in self._layout.extrasamples:  # padding
            rgba[..., 3] = 255
        return rgba
