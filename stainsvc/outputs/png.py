"""PNG, for plain images."""

import os
import zlib
from pathlib import Path

import numpy as np
from PIL import Image, PngImagePlugin

from stainsvc.base.arrays import Pixels
from stainsvc.outputs.pyramid import Chunk
from stainsvc.outputs.writer import EncodedTile, OutputInfo, Writer
from stainsvc.slides.pixel_size import MICRONS_PER_INCH

_KEY = "stainsvc"


class PngWriter(Writer):
    suffix = ".png"

    def __init__(self, path: Path, info: OutputInfo) -> None:
        super().__init__(path, info)
        self._canvas = np.empty((*info.pyramid.size[::-1], 4), np.uint8)

    def write(self, chunk: Chunk, rgba: Pixels) -> list[EncodedTile]:
        self._canvas[self._info.pyramid.region(chunk).slices] = rgba
        return []

    def finish(self, apex: Pixels) -> None:
        info = self._info
        text = PngImagePlugin.PngInfo()
        text.add_text(_KEY, info.provenance)
        dpi = tuple(MICRONS_PER_INCH / step for step in info.pixel_size) if info.pixel_size else None
        image = Image.fromarray(self._canvas).convert("RGB")
        with self._path.open("wb") as file:
            # Tissue has few long repeats, so run-length matching is as small as a full search, and far faster.
            image.save(file, "PNG", pnginfo=text, dpi=dpi, icc_profile=info.profile, compress_type=zlib.Z_RLE)
            file.flush()
            os.fsync(file.fileno())

    @staticmethod
    def read_provenance(path: Path) -> str:
        with PngImagePlugin.PngImageFile(path) as image:
            return str(image.info[_KEY])
