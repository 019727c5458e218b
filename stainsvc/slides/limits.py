"""The largest inputs that are accepted. Headers are checked against these before any pixel is decoded."""

from pathlib import Path

from stainsvc.base.errors import InputError
from stainsvc.slides.geometry import Size

MAX_SIDE = 1_000_000
MAX_SLIDE_PIXELS = 250_000_000_000  # a whole 75 x 25 mm slide at 0.1 µm is 190 billion
MAX_IMAGE_PIXELS = 400_000_000  # for whatever is decoded in one piece: a plain image, a tile or a strip
MAX_PLANES = 100_000  # focal planes, channels and time points together
MAX_METADATA_BYTES = 64_000_000  # of an ICC profile or a Zarr's OME-XML; scanners' profiles reach 13 MB
MIN_TILE_PIXELS = 16 * 16  # as in TIFF. Each tile takes its time, however small
_SLIVER_SIDES = (256, 250_000)  # a slide that is narrower than the first is surveyed whole

_DAMAGED = "The file is probably damaged; export it again."
_RETILE = "Save it as a tiled TIFF, with tiles of 256 to 1024 pixels."


def check_slide_size(path: Path, size: Size) -> None:
    _check(path, size, MAX_SLIDE_PIXELS, "slide", _DAMAGED)


def check_image_size(path: Path, size: Size, kind: str = "plain image", planes: int = 1) -> None:
    """For pixels that are decoded in one piece, `planes` deep."""
    kind = kind if planes == 1 else f"{kind} with {planes:,} planes"
    _check(path, size, MAX_IMAGE_PIXELS // max(planes, 1), kind, _RETILE)


def check_tile_size(path: Path, size: Size, level: Size, kind: str, planes: int = 1) -> None:
    """For formats whose tiles need not be stored, so that a small file can claim any number."""
    check_image_size(path, size, kind, planes)
    if size[0] * size[1] < min(MIN_TILE_PIXELS, level[0] * level[1]):
        raise InputError(path, f"has {kind}s of only {size[0]} x {size[1]} pixels", _RETILE)


def check_is_no_sliver(path: Path, size: Size) -> None:
    if min(size) < _SLIVER_SIDES[0] and max(size) > _SLIVER_SIDES[1]:
        raise InputError(path, f"claims a slide of {size[0]:,} x {size[1]:,} pixels, which is a sliver", _DAMAGED)


def check_plane_count(path: Path, count: int) -> None:
    if count > MAX_PLANES:
        raise InputError(path, f"claims {count:,} planes; the limit is {MAX_PLANES:,}", "Export one focal plane.")


def _check(path: Path, size: Size, max_pixels: int, kind: str, remedy: str) -> None:
    width, height = size
    if not (0 < width <= MAX_SIDE and 0 < height <= MAX_SIDE and width * height <= max_pixels):
        cause = (
            f"claims a {kind} of {width:,} x {height:,} pixels; "
            f"the limit is {max_pixels:,} pixels and {MAX_SIDE:,} a side"
        )
        raise InputError(path, cause, remedy)
