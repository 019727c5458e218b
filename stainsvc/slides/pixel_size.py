"""Telling a real pixel size from a missing or absurd one."""

import math
from typing import TypeAlias

PixelSize: TypeAlias = tuple[float, float]
"""Micrometres per pixel, in x and y."""

MICRONS_PER_INCH = 25_400
PLAUSIBLE = (0.04, 100.0)  # from a 150x objective to a whole-slide overview

# What editors and libraries write when they know nothing of microscopes.
_PRINT_DPI = (1, 25.4, 72, 75, 96, 100, 120, 144, 150, 180, 200, 240, 300, 600)


def stated_pixel_size(x: float | None, y: float | None) -> PixelSize | None:
    """A file's pixel size, or None where it is absent or a placeholder. One axis stands for both."""
    x, y = x or y, y or x
    if not (x and y and 0 < x < math.inf and 0 < y < math.inf):
        return None
    if any(math.isclose(MICRONS_PER_INCH / x, dpi, rel_tol=2e-3) for dpi in _PRINT_DPI):
        return None
    return float(x), float(y)


def is_plausible(size: PixelSize) -> bool:
    return PLAUSIBLE[0] <= min(size) and max(size) <= min(PLAUSIBLE[1], 2 * min(size))
