"""Runs any colour function at the speed of memory, by remembering its answers.

The table has one word for each of the 2**24 colours and is filled on demand. A slide uses a million or
two of them, so the function itself runs on a tiny share of the pixels, and every pixel is exact.
"""

import threading
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from stainsvc.base.arrays import (
    OPAQUE,
    Floats,
    Packed,
    Pixels,
    Triple,
    over_glass,
    packed,
    to_levels,
    unpacked,
    with_alpha,
)
from stainsvc.base.compiled import kernel
from stainsvc.base.errors import PluginError

_COLOR = np.uint32(0x00FFFFFF)
_PIXELS_BEFORE_TABLE = 400_000  # up to here, which covers all that QC maps, evaluating beats setting up the table
_PIXELS_PER_PASS = 1 << 20  # bounds the list of misses
_COLORS_PER_CALL = 1 << 13  # keeps the function's temporaries in the processor's cache


class LookupTable:
    """A thread-safe memo of one function from (N, 3) float levels to (N, 3) float levels."""

    def __init__(self, function: Callable[[Floats], Floats]) -> None:
        self._function = function
        self._table: Packed | None = None  # 0 means "not known yet"; a known colour is opaque
        # Until there is a table, the latest pixels and their result: a patch's QC thumbnail is the patch itself.
        self._last: tuple[Packed, Packed] | None = None
        self._pixels_seen = 0
        self._lock = threading.Lock()

    def apply(self, rgba: Pixels, glass: Triple) -> None:
        """Map contiguous RGBA pixels in place. What is transparent is first laid over `glass`."""
        words = packed(rgba).reshape(-1, copy=False)
        table = self._table_for(words.size)
        if table is None:
            colors, last = _flatten(words, glass), self._last
            if last is None or not np.array_equal(last[0], colors):
                self._last = last = colors.copy(), self._evaluate(colors)
            words[:] = last[1]
            return
        glass_word = packed(with_alpha(to_levels(np.array([glass]))))[0]
        misses = np.empty(min(words.size, _PIXELS_PER_PASS), np.uint32)
        for start in range(0, words.size, _PIXELS_PER_PASS):
            run = words[start : start + _PIXELS_PER_PASS]
            missed = misses[: _look_up(run, table, glass_word, misses)]
            if missed.size:
                colors = _flatten(run[missed], glass) & _COLOR
                distinct = np.sort(colors)
                distinct = distinct[np.append(True, distinct[1:] != distinct[:-1])]
                table[distinct] = self._evaluate(distinct)
                run[missed] = table[colors]

    def _table_for(self, pixel_count: int) -> Packed | None:
        with self._lock:
            self._pixels_seen += pixel_count
            if self._table is None and self._pixels_seen > _PIXELS_BEFORE_TABLE:
                self._table = np.zeros(1 << 24, np.uint32)
            return self._table

    def _evaluate(self, colors: Packed) -> Packed:
        mapped = np.empty((colors.size, 4), np.uint8)
        for start in range(0, colors.size, _COLORS_PER_CALL):
            batch = slice(start, start + _COLORS_PER_CALL)
            # In float64, so that how colours happen to be batched cannot tip a rounding.
            rgb = unpacked(colors[batch])[:, :3].astype(np.float64, order="F")
            levels = np.asarray(self._function(rgb))
            if levels.shape != rgb.shape or np.isnan(levels).any():
                raise PluginError(
                    f"{self._function.__qualname__} must return an (N, 3) array without NaN for every colour. "
                    "Report this to the plugin's author, or choose another method."
                )
            mapped[batch] = with_alpha(to_levels(levels))
        return packed(mapped)


def _flatten(words: Packed, glass: Triple) -> Packed:
    """Lay pixels that are not opaque over glass, in place."""
    see_through = np.flatnonzero(words < OPAQUE)
    if see_through.size:
        words[see_through] = packed(with_alpha(over_glass(unpacked(words[see_through]), glass)))
    return words


@kernel
def _look_up(words: Packed, table: Packed, glass: np.uint32, misses: NDArray[np.uint32]) -> int:
    """Replace the pixels that the table knows. List the positions of the others and return their count."""
    count = 0
    for position in range(words.size):
        word = words[position]
        mapped = table[word & _COLOR]
        if (mapped & word) < OPAQUE:  # one test for both rare cases: unknown, or not opaque
            mapped = table[glass & _COLOR] if word <= _COLOR else np.uint32(0)
            if mapped == 0:
                misses[count] = position
                count += 1
                continue
        words[position] = mapped
    return count
