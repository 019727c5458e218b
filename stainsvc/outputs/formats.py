"""The output formats by name, and how large each turns out."""

from stainsvc.base.choices import Format
from stainsvc.outputs.ome_zarr import OmeZarrWriter
from stainsvc.outputs.png import PngWriter
from stainsvc.outputs.tiff import TiffWriter
from stainsvc.outputs.writer import Writer

WRITERS: dict[Format, type[Writer]] = {Format.ZARR: OmeZarrWriter, Format.TIFF: TiffWriter, Format.PNG: PngWriter}


def expected_bytes(format: Format, lossless: bool, pixels: int, source_bytes_per_pixel: float) -> int:
    """An estimate, usually within a factor of two.

    How well the source compressed says how much of it is tissue; the cap is for a slide that is all tissue.
    """
    if format is Format.ZARR:
        times_source, cap = 8.0, 3.5
    elif lossless:
        times_source, cap = 6.0, 2.6
    else:
        times_source, cap = 1.3, 0.45
    return round(pixels * min(times_source * source_bytes_per_pixel, cap))
