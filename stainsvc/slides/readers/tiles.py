"""Assembling regions from a file's tiles or strips, decoding each about once."""

import math
import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import IO, TypeAlias

import numpy as np

from stainsvc.base.arrays import Packed, Pixels, packed, unpacked
from stainsvc.slides.geometry import Region, Size, ceil_div

Decoder: TypeAlias = Callable[[int, int], Pixels | None]
"""From a tile's row and column to its contiguous RGBA pixels, or None where nothing was scanned."""

_CACHE_PIXELS = 16_000_000
_WIDEST_CACHED = 4096  # wider tiles are strips, which a cache of any fixed size would decode over and over
_SPOOLED_WIDTH = 1024
_TOO_SMALL = "the tile is smaller than the header says"


class TileGrid:
    """One level of a slide. Tiles at the right and bottom edge may be padded or cut to size."""

    def __init__(self, size: Size, tile_size: Size, decode: Decoder) -> None:
        self._spool = None
        if tile_size[0] > _WIDEST_CACHED or tile_size[0] * tile_size[1] > _CACHE_PIXELS // 4:
            self._spool = _Spool(size, tile_size, decode)
            tile_size, decode = self._spool.piece_size, self._spool.piece
        self._tile_size = tile_size
        self._decode = decode
        self._decode_cached = lru_cache(_CACHE_PIXELS // (tile_size[0] * tile_size[1]))(decode)

    def read(self, region: Region) -> Pixels:
        """What is worked out for each tile is done under the interpreter lock, so it is kept to the least."""
        rgba = np.empty((region.height, region.width, 4), np.uint8)
        columns = list(_spans(region.x, region.width, self._tile_size[0]))
        rows = list(_spans(region.y, region.height, self._tile_size[1]))
        # A sample's windows are like that. Their tiles would fill the cache, and stay there for the whole run.
        is_most_of_one = len(rows) == len(columns) == 1 and region.area > 0.8 * math.prod(self._tile_size)
        for row, to_rows, from_rows, has_all_rows in rows:
            for column, to_columns, from_columns, has_all_columns in columns:
                # Only a tile that sticks out will be wanted again, by the neighbouring region.
                is_used_up = is_most_of_one or (has_all_rows and has_all_columns)
                pixels = (self._decode if is_used_up else self._decode_cached)(row, column)
                if pixels is not None and (len(pixels) < from_rows.stop or pixels.shape[1] < from_columns.stop):
                    raise ValueError(_TOO_SMALL)
                rgba[to_rows, to_columns] = 0 if pixels is None else pixels[from_rows, from_columns]
        return rgba

    def close(self) -> None:
        self._decode_cached.cache_clear()
        if self._spool:
            self._spool.close()


def _spans(start: int, length: int, side: int) -> Iterator[tuple[int, slice, slice, bool]]:
    """Along one axis: each tile's number, where it goes in the region, what of it does, and whether that is all."""
    for number in range(start // side, ceil_div(start + length, side)):
        first, last = max(number * side, start), min((number + 1) * side, start + length)
        within = slice(first - number * side, last - number * side)
        yield number, slice(first - start, last - start), within, last - first == side


class _Spool:
    """Decodes each strip or huge tile when first needed, and keeps it in a temporary file as narrow columns."""

    def __init__(self, size: Size, tile_size: Size, decode: Decoder) -> None:
        self.piece_size = min(tile_size[0], _SPOOLED_WIDTH), min(tile_size[1], _SPOOLED_WIDTH)
        self._whole = Region(0, 0, *size)
        self._tile_size = tile_size
        self._decode = decode
        self._file: IO[bytes] | None = None
        self._offsets: dict[Region, int | None] = {}
        self._lock = threading.Lock()

    def piece(self, row: int, column: int) -> Pixels:
        width, height = self.piece_size
        region = Region(column * width, row * height, width, height).overlap(self._whole)
        words = np.empty((region.height, region.width), np.uint32)
        with self._lock:
            for tile in region.tiles(self._tile_size):
                overlap = tile.overlap(region)
                words[overlap.within(region).slices] = self._load(overlap, tile.overlap(self._whole))
        return unpacked(words)

    def _load(self, piece: Region, tile: Region) -> Packed:
        self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115 - closed by close()
        if tile not in self._offsets:
            self._offsets[tile] = self._store(tile, self._file)
        if (offset := self._offsets[tile]) is None:
            return np.zeros((piece.height, piece.width), np.uint32)
        self._file.seek(offset + 4 * ((piece.x - tile.x) * tile.height + (piece.y - tile.y) * piece.width))
        return np.frombuffer(self._file.read(4 * piece.area), np.uint32).reshape(piece.height, piece.width)

    def _store(self, tile: Region, file: IO[bytes]) -> int | None:
        pixels = self._decode(tile.y // self._tile_size[1], tile.x // self._tile_size[0])
        if pixels is None:
            return None
        if pixels.shape[0] < tile.height or pixels.shape[1] < tile.width:
            raise ValueError(_TOO_SMALL)
        offset = file.seek(0, os.SEEK_END)
        for column in tile.pieces((self.piece_size[0], self._whole.height)):
            file.write(np.ascontiguousarray(packed(pixels)[column.within(tile).slices]).data)
        return offset

    def close(self) -> None:
        if self._file:
            self._file.close()
