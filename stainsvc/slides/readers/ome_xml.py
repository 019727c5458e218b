"""What is needed of OME-XML, which OME-TIFF and OME-Zarr both carry."""

import math
from xml.etree import ElementTree

from stainsvc.slides.pixel_size import PixelSize, in_microns, stated_pixel_size
from stainsvc.slides.readers.channels import Channels, rgb_order


def read_calibration(xml: str | bytes, image_index: int = 0) -> tuple[PixelSize | None, float | None]:
    """One image's pixel size and objective magnification, each None if not stated."""
    root = ElementTree.fromstring(xml)
    image = root.findall("{*}Image")[image_index]
    pixels = _attributes(image, "{*}Pixels")
    x, y = (
        in_microns(pixels.get(f"PhysicalSize{axis}", 0), pixels.get(f"PhysicalSize{axis}Unit", "µm")) for axis in "XY"
    )
    objective_id = _attributes(image, "{*}ObjectiveSettings").get("ID")
    powers = [
        float(objective.get("NominalMagnification", 0))
        for objective in root.iterfind("{*}Instrument/{*}Objective")
        if objective_id in (None, objective.get("ID"))
    ]
    return stated_pixel_size(x, y), powers[0] if len(powers) == 1 else None


def read_channels(xml: str | bytes, image_index: int = 0) -> Channels:
    image = ElementTree.fromstring(xml).findall("{*}Image")[image_index]
    channels = image.findall("{*}Pixels/{*}Channel")
    colors = [f"{_integer(channel.get('Color'), -1) >> 8 & 0xFFFFFF:06X}" for channel in channels]  # from signed RGBA
    order = rgb_order([channel.get("Name", "") for channel in channels], colors)
    return Channels(order, _integer(_attributes(image, "{*}Pixels").get("SignificantBits"), 16))


def count_planes(xml: str | bytes) -> int:
    """How many planes all the images together claim."""
    images = ElementTree.fromstring(xml).iterfind("{*}Image/{*}Pixels")
    return sum(math.prod(int(pixels.get(f"Size{axis}", 1)) for axis in "ZCT") for pixels in images)


def _integer(text: str | None, default: int) -> int:
    try:
        return int(text or "")
    except ValueError:
        return default


def _attributes(parent: ElementTree.Element, name: str) -> dict[str, str]:
    child = parent.find(name)
    return {} if child is None else child.attrib
