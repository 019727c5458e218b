"""Decoding JPEG tiles with simplejpeg, which reports corrupt data where other libraries paint over it."""

import numpy as np
import simplejpeg

from stainsvc.base.arrays import Pixels
from stainsvc.slides.geometry import Size

START, END = b"\xff\xd8", b"\xff\xd9"
_JFIF = b"\xff\xe0"
# JPEG decoders take three components for YCbCr unless this Adobe marker says that they are plain RGB.
_STORED_AS_RGB = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00\x00"


def decode_tile(data: bytes, size: Size, *, is_rgb: bool, tables: bytes = b"") -> Pixels:
    """RGBA of at most `size`. `is_rgb` is the container's word, which the tile's own markers overrule.

    `tables` are the markers that all tiles share, without START and END.
    """
    if not data.startswith(START):
        raise ValueError("the tile holds no JPEG data")
    marker = _STORED_AS_RGB if is_rgb and not data.startswith(_JFIF, 2) else b""
    # Decoding into a buffer of the stated size refuses a tile that claims to be huge.
    buffer = np.empty(4 * size[0] * size[1], np.uint8)
    rgba: Pixels = simplejpeg.decode_jpeg(
        b"".join((START, marker, tables, data[2:])), "RGBA", buffer=buffer, strict=True
    )
    return rgba
