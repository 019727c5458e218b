"""What a JPEG 2000 codestream says of itself, before it is decoded."""

import struct

from stainsvc.slides.geometry import Size

START = b"\xff\x4f\xff\x51"
_CODING_STYLE = b"\xff\x52"


def check_fits(data: bytes, size: Size) -> None:
    """Raises ValueError for a tile that claims more than `size`, all of which the decoder would allocate and fill."""
    if (start := data.find(START)) < 0:
        raise ValueError("the tile holds no JPEG 2000 data")
    right, bottom, left, top, components = struct.unpack_from(">4I16xH", data, start + 8)
    if right - left > size[0] or bottom - top > size[1] or components > 4:
        raise ValueError("the tile is larger than the header says")


def decodes_to_rgb(data: bytes) -> bool:
    """Whether the decoder itself undoes YCbCr: it does if the codestream says so, or has subsampled chroma."""
    start = data.index(START)
    has_transform = data[data.index(_CODING_STYLE, start + 51) + 8]  # 51 bytes state the size of three components
    return bool(has_transform) or data[start + 46] > 1
