"""Assembling regions from a file's tiles or strips, decoding each about once."""

import tempfile
import threading
from collections.abc import Callable
from functools import lru_cache
from typing import IO, TypeAlias

import numpy as np

from stainsvc.base.arrays import Packed, Pixels, packed, unpacked
from stainsvc.slides.geometry import Region, Size

Decoder: TypeAlias = Callable[[int, int], Pixels | None]
"""From a tile's row and column to its contiguous RGBA pixels, or None where nothing was scanned."""

_CACHE_PIXELS = 16_000_000
_WIDEST_CACHED = 4096  # wider tiles are strips, which a cache of any fixed size would decode over and over
_SPOOLED_WIDTH = 1024


class TileGrid:
    """One level of a slide. Tiles at the right and bottom edge may be padded or cut to size."""

    def __init__(self, tile_size: Size, decode: Decoder) -> None:
        self._spool = None
        if tile_size[0] > _WIDEST_CACHED or tile_size[0] * tile_size[1] > _CACHE_PIXELS // 4:
            self._spool = _Spool(tile_size, decode)
            tile_size, decode = self._spool.piece_size, self._spool.piece
        self._tile_size = tile_size
        self._decode = decode
        self._decode_cached = lru_cache(_CACHE_PIXELS // (tile_size[0] * tile_size[1]))(decode)

    def read(self, region: Region) -> Pixels:
        words = np.empty((region.height, region.width), np.uint32)
        for tile in region.tiles(self._tile_size):
            piece = tile.overlap(region)
            # Only a tile that sticks out will be wanted again, by the neighbouring region.
            decode = self._decode if piece == tile else self._decode_cached
            pixels = decode(tile.y // tile.height, tile.x // tile.width)
            target = words[piece.within(region).slices]
            if pixels is None:
                target[:] = 0
                continue
            source = packed(pixels)[piece.within(tile).slices]
            if source.shape != target.shape:
                raise ValueError("the tile is smaller than the header says")
            target[:] = source
        return unpacked(words)

    def close(self) -> None:
        self._decode_cached.cache_clear()
        if self._spool:
            self._spool.close()


class _Spool:
    """Cuts each strip or huge tile into pieces when first needed, and keeps them in a temporary file."""

    def __init__(self, tile_size: Size, decode: Decoder) -> None:
        self.piece_size = min(tile_size[0], _SPOOLED_WIDTH), min(tile_size[1], _SPOOLED_WIDTH)
        self._tile_size = tile_size
        self._decode = decode
        self._file: IO[bytes] | None = None
        self._offsets: dict[Region, int] = {}
        self._lock = threading.Lock()

    def piece(self, row: int, column: int) -> Pixels:
        width, height = self.piece_size
        region = Region(column * width, row * height, width, height)
        words = np.zeros((height, width), np.uint32)
        with self._lock:
            for tile in region.tiles(self._tile_size):
                overlap = tile.overlap(region)
                words[overlap.within(region).slices] = self._load(overlap, tile)
        return unpacked(words)

    def _load(self, piece: Region, tile: Region) -> Packed:
        self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115 - closed by close()
        if piece not in self._offsets:
            self._store(tile, self._file)
        self._file.seek(self._offsets[piece])
        return np.frombuffer(self._file.read(4 * piece.area), np.uint32).reshape(piece.height, piece.width)

    def _store(self, tile: Region, file: IO[bytes]) -> None:
        pixels = self._decode(tile.y // tile.height, tile.x // tile.width)
        file.seek(0, 2)
        for piece in tile.pieces(self.piece_size):
            words = np.zeros((piece.height, piece.width), np.uint32)
            if pixels is not None:
                known = packed(pixels)[piece.within(tile).slices]
                words[: known.shape[0], : known.shape[1]] = known
            offset = file.tell()
            file.write(words.data)
            self._offsets[piece] = offset

    def close(self) -> None:
        if self._file:
            self._file.close()
