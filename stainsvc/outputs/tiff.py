"""A tiled pyramid BigTIFF, laid out like an Aperio slide.

That is the one TIFF dialect from which OpenSlide reads both pixel size and objective power. Tiles are
rendered in no row order, so the directories are written first, empty; tiles are appended as they come,
and the directories are filled in at the end.
"""

import math
import os
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

import imagecodecs
import numpy as np
import simplejpeg
import tifffile

from stainsvc.base.arrays import Pixels, packed, unpacked, without_alpha
from stainsvc.base.version import SOFTWARE
from stainsvc.outputs.pyramid import Chunk
from stainsvc.outputs.writer import EncodedTile, OutputInfo, Writer
from stainsvc.slides.geometry import Size, ceil_div

TILE = 512  # pixels a side
_FULL_CHROMA_FROM = 95  # JPEG quality
_PROVENANCE_FIELD = "|stainsvc = "
_THUMBNAIL = -1  # in place of a level


class TiffWriter(Writer):
    suffix = ".tif"

    def __init__(self, path: Path, info: OutputInfo) -> None:
        super().__init__(path, info)
        self._subsample = info.quality is not None and info.quality < _FULL_CHROMA_FROM
        levels = info.pyramid.stored
        counts = {level: math.prod(_tile_grid(info.pyramid.level_size(level))) for level in levels}
        # By page: the offset and the length of each tile. Aperio readers take the second page for a thumbnail.
        pages = (levels[0], _THUMBNAIL, *levels[1:])
        self._extents = {page: np.zeros((2, counts.get(page, 1)), np.int64) for page in pages}
        self._opened = ExitStack()

    @cached_property
    def _file(self) -> BinaryIO:
        """Made on first use, since a writer that is given only part of the chunks just encodes them."""
        self._write_directories()
        file = self._opened.enter_context(self._path.open("r+b"))
        file.seek(0, os.SEEK_END)
        return file

    def write(self, chunk: Chunk, rgba: Pixels) -> list[EncodedTile]:
        region = self._info.pyramid.region(chunk)
        columns, _ = _tile_grid(self._info.pyramid.level_size(chunk.level))
        tiles = []
        for piece in region.pieces((TILE, TILE)):
            pixels = rgba[piece.within(region).slices]
            if piece.area < TILE * TILE:  # repeat the edge, since a step would ring back into the picture
                pixels = unpacked(np.pad(packed(pixels), [(0, TILE - piece.height), (0, TILE - piece.width)], "edge"))
            tiles.append(EncodedTile(chunk.level, piece.y // TILE * columns + piece.x // TILE, self._encode(pixels)))
        return tiles

    def append(self, tiles: list[EncodedTile]) -> None:
        for tile in tiles:
            self._extents[tile.level][:, tile.position] = self._file.tell(), len(tile.data)
            self._file.write(tile.data)

    def finish(self, apex: Pixels) -> None:
        self.append([EncodedTile(_THUMBNAIL, 0, self._encode(apex))])
        self._file.seek(0)
        with tifffile.TiffFile(self._file) as tiff:
            for page, extents in zip(list(tiff.pages), self._extents.values(), strict=True):
                kind = "Tile" if page.keyframe.is_tiled else "Strip"
                for name, values in zip(("Offsets", "ByteCounts"), extents, strict=True):
                    page.keyframe.tags[kind + name].overwrite(values.tolist(), dtype=tifffile.DATATYPE.LONG8)
        self._file.flush()
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._opened.close()

    def _encode(self, rgba: Pixels) -> bytes:
        if self._info.quality is None:
            differences = imagecodecs.delta_encode(without_alpha(rgba), axis=1)
            return bytes(imagecodecs.deflate_encode(differences, 1))
        chroma = "420" if self._subsample else "444"
        data: bytes = simplejpeg.encode_jpeg(rgba, self._info.quality, "RGBX", chroma)
        return data

    def _write_directories(self) -> None:
        info = self._info
        codec: dict[str, Any] = {"compression": "adobe_deflate", "predictor": True, "photometric": "rgb"}
        if info.quality is not None:
            codec = {
                "compression": "jpeg",
                "photometric": "ycbcr",
                "subsampling": (2, 2) if self._subsample else (1, 1),
            }
        with tifffile.TiffWriter(self._path, bigtiff=True) as tiff:
            for page, extents in self._extents.items():
                level = info.pyramid.top if page == _THUMBNAIL else page
                width, height = info.pyramid.level_size(level)
                layout: dict[str, Any] = {"rowsperstrip": height} if page == _THUMBNAIL else {"tile": (TILE, TILE)}
                if info.pixel_size:
                    per_centimetre = tuple(10_000 / (step * 2**level) for step in info.pixel_size)
                    layout |= {"resolution": per_centimetre, "resolutionunit": "centimeter"}
                tiff.write(
                    iter([b"\0"] * extents.shape[1]),  # placeholders
                    shape=(height, width, 3),
                    dtype=np.uint8,
                    description=_description(info, (width, height), first=page == 0),
                    software=SOFTWARE,
                    iccprofile=info.profile if page == 0 else None,
                    metadata=None,
                    **codec,
                    **layout,
                )

    @staticmethod
    def read_provenance(path: Path) -> str:
        with tifffile.TiffFile(path) as tiff:
            return str(tiff.pages.first.description).partition(_PROVENANCE_FIELD)[2]


def _tile_grid(size: Size) -> Size:
    return ceil_div(size[0], TILE), ceil_div(size[1], TILE)


def _description(info: OutputInfo, size: Size, *, first: bool) -> str:
    text = f"Aperio Image Library (compatible), {SOFTWARE}\n{size[0]}x{size[1]} ({TILE}x{TILE})"
    if not first:
        return text
    if info.magnification:
        text += f"|AppMag = {info.magnification:g}"
    if info.pixel_size:
        text += f"|MPP = {sum(info.pixel_size) / 2:.8g}"
    # Both characters separate fields here. In JSON they occur only in strings, where they can be escaped.
    return text + _PROVENANCE_FIELD + info.provenance.replace("|", r"\u007c").replace("=", r"\u003d")
