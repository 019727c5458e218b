"""Runs any colour function at the speed of memory, by remembering its answers.

The table has one word for each of the 2**24 colours and is filled on demand. A slide uses a million or
two of them, so the function itself runs on a tiny share of the pixels, and every pixel is exact.
"""

import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from stainsvc.base.arrays import (
    OPAQUE,
    Floats,
    Packed,
    Pixels,
    Triple,
    copy_rgb,
    flat_levels,
    over_glass,
    packed,
    reuse_freed_memory,
    to_levels,
    unpacked,
    with_alpha,
)
from stainsvc.base.compiled import inlined, kernel
from stainsvc.base.errors import PluginError
from stainsvc.color.density import WHITE

_COLOR = np.uint32(0x00FFFFFF)
_PIXELS_BEFORE_TABLE = 400_000  # up to here, which covers all that QC maps, evaluating beats setting up the table
_SHORT_PASS = 1 << 16  # pixels; while most colours are new, each pass learns from those before it
_LONG_PASS = 1 << 20  # bounds the list of misses
_PIXELS_OF_SHORT_PASSES = 1 << 22
_RUN = 256  # pixels that are looked up together
_BYTES_PER_CALL = 1 << 16  # of one channel; keeps the function's temporaries in the processor's cache


class LookupTable:
    """A thread-safe memo of one function from (N, 3) float levels to (N, 3) float levels."""

    def __init__(self, function: Callable[[Floats], Floats]) -> None:
        self._function = function
        self._table: Packed | None = None  # 0 means "not known yet"; a known colour is opaque
        # Until there is a table, the latest pixels and their result: a patch's QC thumbnail is the patch itself.
        self._last: tuple[Pixels, Pixels] | None = None
        self._pixels_seen = 0
        self._lock = threading.Lock()

    def map(self, rgb: Pixels) -> Pixels:
        """A mapped copy of (..., 3) pixels."""
        rows, table = flat_levels(rgb).reshape(-1, 3), self._table_for(rgb.size // 3)
        if table is None:
            return self._without_table(rows).reshape(rgb.shape)
        mapped = np.empty(rows.shape, np.uint8)
        for start in range(0, len(rows), _SHORT_PASS):
            words = _as_words(rows[start : start + _SHORT_PASS].reshape(-1))
            self._replace(words, table, WHITE)
            _into_levels(words, mapped[start : start + _SHORT_PASS].reshape(-1))
        return mapped.reshape(rgb.shape)

    def apply(self, rgba: Pixels, glass: Triple) -> None:
        """Map contiguous RGBA pixels in place. What is transparent is first laid over `glass`."""
        words = packed(rgba).reshape(-1, copy=False)
        table = self._table_for(words.size)
        if table is None:
            words[:] = packed(with_alpha(self._without_table(over_glass(unpacked(words), glass))))
            return
        step = _SHORT_PASS if self._pixels_seen < _PIXELS_OF_SHORT_PASSES else _LONG_PASS
        for start in range(0, words.size, step):
            self._replace(words[start : start + step], table, glass)

    def _replace(self, words: Packed, table: Packed, glass: Triple) -> None:
        misses = np.empty(words.size, np.uint32)
        missed = misses[: _look_up(words, table, _word_of(*glass), misses)].astype(np.intp)
        if missed.size:
            colors = _flatten(words.take(missed), glass)
            self._learn(table, colors)
            words[missed] = table.take(_place(colors))

    def _table_for(self, pixel_count: int) -> Packed | None:
        with self._lock:
            self._pixels_seen += pixel_count
            if self._table is None and self._pixels_seen > _PIXELS_BEFORE_TABLE:
                self._table = np.zeros(1 << 24, np.uint32)
            return self._table

    def _learn(self, table: Packed, colors: Packed) -> None:
        ordered = np.sort(colors)
        distinct = ordered[np.append(True, ordered[1:] != ordered[:-1])]
        table[_place(distinct)] = packed(with_alpha(evaluate(self._function, unpacked(distinct)[:, :3])))

    def _without_table(self, rows: Pixels) -> Pixels:
        last = self._last
        if last is None or not np.array_equal(last[0], rows):
            self._last = last = rows.copy(), evaluate(self._function, rows)
        return last[1].copy()


def evaluate(function: Callable[[Floats], Floats], rgb: Pixels, precision: type[np.floating] = np.float64) -> Pixels:
    """The one way in which (N, 3) colours become their results. In float64, how they are batched tips no rounding."""
    reuse_freed_memory()
    mapped, step = np.empty(rgb.shape, np.uint8), _BYTES_PER_CALL // np.dtype(precision).itemsize
    for start in range(0, len(rgb), step):
        colors = rgb[start : start + step].astype(precision, order="F")
        levels = np.asarray(function(colors))
        if levels.shape != colors.shape or np.isnan(levels.min()):
            raise PluginError(
                f"{function.__qualname__} must return an (N, 3) array without NaN for every colour. "
                "Report this to the plugin's author, or choose another method."
            )
        copy_rgb(to_levels(levels), mapped[start : start + step])
    return mapped


@lru_cache(maxsize=64)
def _word_of(*color: float) -> np.uint32:
    return np.uint32(packed(with_alpha(to_levels(np.array([color]))))[0])


def _flatten(words: Packed, glass: Triple) -> Packed:
    """Lay pixels that are not opaque over glass, in place."""
    see_through = np.flatnonzero(words < OPAQUE)
    if see_through.size:
        words[see_through] = packed(with_alpha(over_glass(unpacked(words[see_through]), glass)))
    return words


@inlined()
def _place(word: Any) -> Any:
    """Of a colour in the table, or of each in an array.

    Neighbours there differ only in brightness, as the pixels of a slide mostly do. That keeps the part that is in
    use small, and so in the processor's cache: looking up takes a third less time than by red, green and blue.
    """
    green = word >> 8 & 0xFF
    return np.uint32(green | ((word - green) & 0xFF) << 8 | (((word >> 16) - green) & 0xFF) << 16)


@kernel
def _look_up(words: Packed, table: Packed, glass: np.uint32, misses: NDArray[np.uint32]) -> int:
    """Replace the pixels that the table knows. List the positions of the others and return their count."""
    count, found = 0, np.empty(_RUN, np.uint32)
    for start in range(0, words.size, _RUN):
        run, shared_bits = words[start : start + _RUN], OPAQUE
        for index in range(run.size):  # three loops without branches, which are vectorized
            found[index] = _place(run[index])
        for index in range(run.size):
            found[index] = table[found[index]]
        for index in range(run.size):
            shared_bits = np.uint32(shared_bits & found[index] & run[index])
        if shared_bits == OPAQUE:  # one test for both rare cases: unknown, or not opaque
            for index in range(run.size):
                run[index] = found[index]
            continue
        for index in range(run.size):
            mapped = found[index] if run[index] >= OPAQUE else table[_place(glass)] * (run[index] <= _COLOR)
            if mapped:
                run[index] = mapped
            else:
                misses[count] = start + index
                count += 1
    return count


@kernel
def _as_words(levels: Pixels) -> Packed:
    """From flat RGB, many times as fast as NumPy."""
    words = np.empty(levels.size // 3, np.uint32)
    for pixel in range(words.size):
        words[pixel] = OPAQUE | levels[3 * pixel] | levels[3 * pixel + 1] << 8 | levels[3 * pixel + 2] << 16
    return words


@kernel
def _into_levels(words: Packed, levels: Pixels) -> None:
    for pixel in range(words.size):
        word = words[pixel]
        levels[3 * pixel], levels[3 * pixel + 1], levels[3 * pixel + 2] = word, word >> 8, word >> 16
