"""Transforms that look at one pixel's colour and nothing else, and so can leave no seams."""

from abc import abstractmethod
from functools import cached_property
from typing import Any, Self

import numpy as np

from stainsvc.base.arrays import Floats, Pixels, Triple, with_alpha
from stainsvc.base.errors import PluginError, UsageError
from stainsvc.base.records import Record
from stainsvc.color.density import WHITE
from stainsvc.color.lookup import LookupTable


class ColorMap(Record):
    """A frozen, pure function of colour.

    A subclass declares its fitted numbers as fields and writes `map_colors` in plain NumPy. It can then be
    called on images, shared between threads, pickled, and stored with `model_dump_json`.
    """

    @abstractmethod
    def map_colors(self, rgb: Floats) -> Floats:
        """Map (N, 3) float64 levels, 0..255, to new levels; the caller rounds and clips them.

        Each row's result must depend on that row alone.
        """

    def __call__(self, image: Pixels) -> Pixels:
        """A normalized copy of uint8 RGB pixels with channels last, such as HWC or NHWC."""
        rgb = np.asarray(image)
        if rgb.dtype != np.uint8 or rgb.ndim < 2 or rgb.shape[-1] != 3:
            raise UsageError(f"Expected uint8 RGB pixels with channels last, but got {rgb.dtype} of shape {rgb.shape}.")
        rgba = with_alpha(rgb)
        self.apply_in_place(rgba)
        mapped = np.empty(rgb.shape, np.uint8)
        for channel in range(3):
            mapped[..., channel] = rgba[..., channel]
        return mapped

    def apply_in_place(self, rgba: Pixels, glass: Triple = WHITE) -> None:
        """Map contiguous RGBA pixels. They come out opaque: what was transparent counts as `glass`."""
        self._lookup.apply(rgba, glass)

    @classmethod
    def type_name(cls) -> str:
        return f"{cls.__module__}:{cls.__qualname__}"

    @classmethod
    def restore(cls, type_name: str, fields: str) -> "ColorMap":
        """From `type_name()` and `model_dump_json()`. Nothing is imported, so its plugin must be loaded already."""
        candidates = [cls]
        while candidates:
            candidate = candidates.pop()
            if candidate.type_name() == type_name:
                return candidate.model_validate_json(fields)
            candidates += candidate.__subclasses__()
        raise PluginError(f"No loaded plugin defines {type_name}. Install the same plugins on every machine.")

    @cached_property
    def _lookup(self) -> LookupTable:
        # Bound to a copy: a reference cycle would keep the 64 MB table alive until the next collection.
        return LookupTable(self.model_copy().map_colors)

    def __getstate__(self) -> dict[Any, Any]:
        return {**super().__getstate__(), "__dict__": self._fields()}

    def __copy__(self) -> Self:
        return self.model_construct(**self._fields())

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        return self.__copy__()

    def _fields(self) -> dict[str, Any]:
        """The state without the table, which is large and would be wrong in an updated copy."""
        return {name: getattr(self, name) for name in type(self).model_fields}


class GlassMap(ColorMap):
    """Only changes the colour of the light: one glass becomes another. Used where there is no tissue."""

    source_glass: Triple
    target_glass: Triple

    def map_colors(self, rgb: Floats) -> Floats:
        levels: Floats = rgb * np.divide(self.target_glass, self.source_glass)
        return levels
