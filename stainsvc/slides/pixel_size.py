"""Telling a real pixel size from a missing or absurd one."""

import math
from typing import Annotated, TypeAlias

from pydantic import Field

PixelSize: TypeAlias = tuple[float, float]
"""Micrometres per pixel, in x and y."""

MICRONS_PER_INCH = 25_400
PLAUSIBLE = (0.04, 100.0)  # from a 150x objective to a whole-slide overview
_POSSIBLE = (1e-4, 1e6)  # from an atom to a metre, all of which a TIFF can state

Microns: TypeAlias = Annotated[float, Field(ge=_POSSIBLE[0], le=_POSSIBLE[1])]
"""A field for the length of a pixel."""

_MICRONS_PER_UNIT = {
    **dict.fromkeys(("nm", "nanometer"), 1e-3),
    # The last is how ImageJ writes the first.
    **dict.fromkeys(("\N{MICRO SIGN}m", "μm", "um", "micrometer", "micron", "microns", r"\u00B5m"), 1.0),
    **dict.fromkeys(("mm", "millimeter"), 1e3),
    **dict.fromkeys(("cm", "centimeter"), 1e4),
    "inch": MICRONS_PER_INCH,
    **dict.fromkeys(("m", "meter"), 1e6),
}
# What editors and libraries write when they know nothing of microscopes.
_PRINT_DPI = (1, 25.4, 72, 75, 96, 100, 120, 144, 150, 180, 200, 240, 300, 600)


def in_microns(length: float | str, unit: str) -> float:
    """0 for an unknown unit, such as pixels."""
    return float(length) * _MICRONS_PER_UNIT.get(unit, 0)


def is_possible(length: float) -> bool:
    return _POSSIBLE[0] <= length <= _POSSIBLE[1]


def stated_pixel_size(x: float | None, y: float | None) -> PixelSize | None:
    """A file's pixel size, or None where it is absent, impossible or a placeholder. One axis stands for both."""
    x, y = x or y, y or x
    if not (x and y and is_possible(x) and is_possible(y)):
        return None
    if any(math.isclose(MICRONS_PER_INCH / x, dpi, rel_tol=2e-3) for dpi in _PRINT_DPI):
        return None
    return float(x), float(y)


def is_plausible(size: PixelSize) -> bool:
    return PLAUSIBLE[0] <= min(size) and max(size) <= min(PLAUSIBLE[1], 2 * min(size))
