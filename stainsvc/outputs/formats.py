"""The output formats by name, and how large each turns out."""

import math

from stainsvc.base.choices import Format
from stainsvc.outputs.ome_zarr import OmeZarrWriter
from stainsvc.outputs.png import PngWriter
from stainsvc.outputs.tiff import TiffWriter
from stainsvc.outputs.writer import Writer

WRITERS: dict[Format, type[Writer]] = {Format.ZARR: OmeZarrWriter, Format.TIFF: TiffWriter, Format.PNG: PngWriter}


def expected_bytes(format: Format, lossless: bool, pixels: int, source_bytes_per_pixel: float) -> int:
    """An estimate, usually within a factor of two.

    How well the source compressed says how much of it is tissue, but as much how coarsely it was coded, which the
    output does not share: hence the square root. The cap is for a slide that is all tissue.
    """
    if format is Format.ZARR:
        factor, cap = 5.5, 3.5
    elif lossless:
        factor, cap = 4.0, 2.6
    else:
        factor, cap = 0.75, 0.45
    detail = min(math.sqrt(source_bytes_per_pixel), 3 * source_bytes_per_pixel)  # even fill costs next to nothing
    return round(pixels * min(factor * detail, cap))
