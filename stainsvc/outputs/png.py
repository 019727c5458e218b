"""PNG, for plain images."""

import os
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import PngImagePlugin

from stainsvc.base.arrays import Pixels, copy_rgb
from stainsvc.outputs.pyramid import Chunk
from stainsvc.outputs.writer import EncodedTile, OutputInfo, Writer

_KEY = "stainsvc"
_HEADER_BYTES = 33  # the signature and IHDR, after which any chunk may follow


class PngWriter(Writer):
    suffix = ".png"

    def __init__(self, path: Path, info: OutputInfo) -> None:
        super().__init__(path, info)
        self._canvas = np.empty((*info.pyramid.size[::-1], 3), np.uint8)

    def write(self, chunk: Chunk, rgba: Pixels) -> list[EncodedTile]:
        copy_rgb(rgba, self._canvas[self._info.pyramid.region(chunk).slices])
        return []

    def finish(self, apex: Pixels) -> None:
        # One filter for all rows, and run-length matching: on tissue as small as a full search, and far faster.
        png = imagecodecs.png_encode(self._canvas, 1, strategy=zlib.Z_RLE, filter=imagecodecs.PNG.FILTER.PAETH)
        with self._path.open("wb") as file:
            file.write(png[:_HEADER_BYTES])
            for kind, content in _metadata(self._info):
                PngImagePlugin.putchunk(file, kind, content)
            file.write(memoryview(png)[_HEADER_BYTES:])
            file.flush()
            os.fsync(file.fileno())

    @staticmethod
    def read_provenance(path: Path) -> str:
        with PngImagePlugin.PngImageFile(path) as image:
            return str(image.info[_KEY])


def _metadata(info: OutputInfo) -> Iterator[tuple[bytes, bytes]]:
    if info.profile:
        yield b"iCCP", b"ICC Profile\0\0" + zlib.compress(info.profile)
    if info.pixel_size:
        per_metre = (min(round(1e6 / step), 2**31 - 1) for step in info.pixel_size)
        yield b"pHYs", struct.pack(">IIB", *per_metre, 1)
    yield b"iTXt", _KEY.encode() + 5 * b"\0" + info.provenance.encode()  # uncompressed, in no language
