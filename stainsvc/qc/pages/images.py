"""A report's pictures as data URLs. Each is checked first, and one that is damaged or oversized is left out."""

import base64
import io
import struct

import simplejpeg
from PIL import Image

SMALL_SIDE = 96  # pixels

_LONGEST = 400_000  # characters of base64; five times a busy thumbnail
_LARGEST_SIDE = 1024  # pixels; a small file can claim enough of them to stall a browser
_PNG_START = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"


def jpeg_url(encoded: str | None) -> str | None:
    data = _checked_jpeg(encoded)
    return data_url("jpeg", data) if data else None


def small_jpeg_url(encoded: str | None) -> str | None:
    """At most `SMALL_SIDE` a side: about a tenth of the bytes."""
    if not (data := _checked_jpeg(encoded)):
        return None
    try:
        image = Image.fromarray(simplejpeg.decode_jpeg(data, min_height=SMALL_SIDE // 2, min_width=SMALL_SIDE))
    except ValueError:
        return None
    image.thumbnail((SMALL_SIDE, SMALL_SIDE), Image.Resampling.BOX)
    file = io.BytesIO()
    image.save(file, "JPEG", quality=70, optimize=True)
    return data_url("jpeg", file.getvalue())


def png_url(encoded: str) -> str | None:
    data = _decoded(encoded)
    if not data.startswith(_PNG_START) or len(data) < len(_PNG_START) + 8:
        return None
    return data_url("png", data) if max(struct.unpack_from(">II", data, len(_PNG_START))) <= _LARGEST_SIDE else None


def _checked_jpeg(encoded: str | None) -> bytes | None:
    if not (data := _decoded(encoded or "")):
        return None
    try:
        height, width, *_ = simplejpeg.decode_jpeg_header(data)
    except (ValueError, KeyError):  # the latter for a colour space that it has no name for
        return None
    return data if max(height, width) <= _LARGEST_SIDE else None


def _decoded(encoded: str) -> bytes:
    try:
        return base64.b64decode(encoded, validate=True) if len(encoded) <= _LONGEST else b""
    except ValueError:
        return b""


def data_url(kind: str, data: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"
