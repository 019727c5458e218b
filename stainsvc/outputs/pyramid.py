"""The shape of a pyramid, and building one from the bottom up in bounded memory.

Level n is level n - 1 halved, rounding up. Each pixel is the mean of the two by two below it, or of as
many of those as exist. A chunk is averaged from its four children while they are still in memory.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from stainsvc.base.arrays import Packed, Pixels, packed, unpacked
from stainsvc.base.compiled import kernel
from stainsvc.slides.geometry import Region, Size, ceil_div

CHUNK = 1024  # pixels a side
_APEX = 512  # halving stops once a level is no larger
_LARGEST_LAST_LEVEL = 4096  # what a viewer can load whole


class Chunk(NamedTuple):
    level: int
    row: int
    column: int


@dataclass(frozen=True)
class Pyramid:
    size: Size
    stored: tuple[int, ...]
    """The levels that are written, ascending from 0."""
    top: int
    """The last level that is computed."""

    @classmethod
    def flat(cls, size: Size) -> Self:
        return cls(size, (0,), 0)

    @classmethod
    def halving(cls, size: Size) -> Self:
        top = (ceil_div(max(size), _APEX) - 1).bit_length()
        return cls(size, tuple(range(top + 1)), top)

    @classmethod
    def like(cls, size: Size, source_levels: Sequence[Size]) -> Self:
        """With the source's downsamples, each as its nearest power of two, and more if those end too soon."""
        complete = cls.halving(size)
        stored = sorted({round(math.log2(max(source_levels[0]) / max(level))) for level in source_levels})
        if len(stored) == 1:
            return complete
        while max(complete.level_size(stored[-1])) > _LARGEST_LAST_LEVEL:
            stored.append(stored[-1] + 2)
        return cls(size, tuple(stored), max(complete.top, stored[-1]))

    def level_size(self, level: int) -> Size:
        return ceil_div(self.size[0], 1 << level), ceil_div(self.size[1], 1 << level)

    def grid(self, level: int) -> Size:
        """Columns and rows of chunks."""
        width, height = self.level_size(level)
        return ceil_div(width, CHUNK), ceil_div(height, CHUNK)

    def region(self, chunk: Chunk) -> Region:
        """In the pixels of the chunk's own level."""
        whole = Region(chunk.column * CHUNK, chunk.row * CHUNK, CHUNK, CHUNK)
        return whole.overlap(Region(0, 0, *self.level_size(chunk.level)))

    def roots(self) -> list[Chunk]:
        columns, rows = self.grid(self.top)
        return [Chunk(self.top, row, column) for row in range(rows) for column in range(columns)]

    def descendants(self, chunk: Chunk, level: int) -> Iterator[Chunk]:
        """The chunks of `level` under `chunk`, in the order in which `build` asks for them."""
        if chunk.level == level:
            yield chunk
            return
        columns, rows = self.grid(chunk.level - 1)
        for row in range(2 * chunk.row, min(2 * chunk.row + 2, rows)):
            for column in range(2 * chunk.column, min(2 * chunk.column + 2, columns)):
                yield from self.descendants(Chunk(chunk.level - 1, row, column), level)

    def build(
        self, chunk: Chunk, base: int, fetch: Callable[[Chunk], Pixels], emit: Callable[[Chunk, Pixels], None]
    ) -> Pixels:
        """A chunk's RGBA pixels, averaged up from those that `fetch` gives for level `base`.

        Every chunk made on the way, above `base`, goes to `emit` if its level is stored.
        """
        if chunk.level == base:
            return fetch(chunk)
        region = self.region(chunk)
        words = np.empty((region.height, region.width), np.uint32)
        for child in self.descendants(chunk, chunk.level - 1):
            below = packed(self.build(child, base, fetch, emit))
            _halve_into(below, words, child.row % 2 * CHUNK // 2, child.column % 2 * CHUNK // 2)
        if chunk.level in self.stored:
            emit(chunk, unpacked(words))
        return unpacked(words)


@kernel
def _halve_into(source: Packed, target: Packed, top: int, left: int) -> None:
    """Sums two channels at once, in the halves of a word. Ties round to even, so levels do not brighten."""
    lanes, ones = np.uint32(0x00FF00FF), np.uint32(0x00010001)

    def mean(a: np.uint32, b: np.uint32, c: np.uint32, d: np.uint32) -> np.uint32:
        even = np.uint32((a & lanes) + (b & lanes) + (c & lanes) + (d & lanes))
        odd = np.uint32((a >> 8 & lanes) + (b >> 8 & lanes) + (c >> 8 & lanes) + (d >> 8 & lanes))
        even = np.uint32(even + ones + (even >> 2 & ones)) >> 2 & lanes
        odd = np.uint32(odd + ones + (odd >> 2 & ones)) >> 2 & lanes
        return np.uint32(even | odd << 8)

    height, width = source.shape
    for y in range((height + 1) // 2):
        upper, lower = source[2 * y], source[min(2 * y + 1, height - 1)]
        row = target[top + y, left:]
        for x in range(width // 2):
            row[x] = mean(upper[2 * x], upper[2 * x + 1], lower[2 * x], lower[2 * x + 1])
        if width % 2:
            row[width // 2] = mean(upper[-1], upper[-1], lower[-1], lower[-1])
