"""Keeping a slide's label and macro image, which may name the patient, from being shown.

Readers never open those that a file declares. Here are the two other ways in which one could pass for a slide.
"""

from pathlib import Path

from stainsvc.base.errors import AccessError
from stainsvc.slides.framing import Framing
from stainsvc.slides.parts import companions
from stainsvc.slides.pixel_size import PixelSize

_COARSEST_SCAN = 4  # µm a pixel; a photograph of a whole slide has 10 and more


def refuse_photograph(path: Path, framing: Framing | None, pixel_size: PixelSize | None) -> None:
    """`framing` and `pixel_size` are those of the open slide, or of its QC report."""
    if framing and framing.series is not None and not (pixel_size and max(pixel_size) <= _COARSEST_SCAN):
        raise AccessError("This is not the main image of its file, and may be its label, so it is not shown.")
    if path.suffix.lower() in (".jpg", ".jpeg"):
        owners = [path.with_suffix(".tif"), *path.parent.glob("*.[vV][mM][sSuU]")]
        if any(path in companions(owner) for owner in owners):
            raise AccessError("This file is a part of another slide, and may show its label, so it is not shown.")
