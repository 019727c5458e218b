"""Transforms that look at one pixel's colour and nothing else, and so can leave no seams."""

from abc import abstractmethod
from functools import cached_property

import numpy as np

from stainsvc.base.arrays import Floats, Pixels, Triple
from stainsvc.color.density import WHITE
from stainsvc.color.lookup import LookupTable, evaluate
from stainsvc.color.transform import Transform


class ColorMap(Transform):
    """A frozen, pure function of colour. A subclass writes `map_colors` in plain NumPy."""

    @abstractmethod
    def map_colors(self, rgb: Floats) -> Floats:
        """Map (N, 3) float levels, 0..255, to new levels; the caller rounds and clips them.

        Each row's result must depend on that row alone.
        """

    def map_once(self, rgb: Pixels) -> Pixels:
        """For a map that will meet one picture only: in float32, which is quicker and can tip a rounding."""
        return evaluate(self.map_colors, rgb.reshape(-1, 3), np.float32).reshape(rgb.shape)

    def _map_pixels(self, rgb: Pixels) -> Pixels:
        return self._lookup.map(rgb)

    def apply_in_place(self, rgba: Pixels, glass: Triple = WHITE) -> None:
        """Map contiguous RGBA pixels. They come out opaque: what was transparent counts as `glass`."""
        self._lookup.apply(rgba, glass)

    @cached_property
    def _lookup(self) -> LookupTable:
        # Bound to a copy: a reference cycle would keep the 64 MB table alive until the next collection.
        return LookupTable(self.model_copy().map_colors)


class GlassMap(ColorMap):
    """Only changes the colour of the light: one glass becomes another. Used where there is no tissue."""

    source_glass: Triple
    target_glass: Triple

    def map_colors(self, rgb: Floats) -> Floats:
        levels: Floats = rgb * np.divide(self.target_glass, self.source_glass)
        return levels
