"""Captioned pictures in rows, as one PNG."""

import io
from collections.abc import Sequence

from PIL import Image, ImageDraw, ImageFont

from stainsvc.base.arrays import Pixels

Panel = tuple[str, Pixels]
"""A caption, which may be empty, and an RGB or RGBA picture."""

_GAP = 8
_CAPTION = 30


def picture_sheet(rows: Sequence[Sequence[Panel]]) -> bytes:
    """Every cell has the size of the largest picture."""
    height, width = (max(picture.shape[axis] for row in rows for _, picture in row) for axis in (0, 1))
    size = max(map(len, rows)) * (width + _GAP) + _GAP, len(rows) * (height + _CAPTION) + _GAP
    sheet = Image.new("RGB", size, "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(15)
    for down, row in enumerate(rows):
        for across, (caption, picture) in enumerate(row):
            left, top = _GAP + across * (width + _GAP), down * (height + _CAPTION) + _CAPTION
            while draw.textlength(caption, font) > width and len(caption) > 3:
                caption = f"..{caption[3:]}"
            draw.text((left, top - 22), caption, "black", font)
            sheet.paste(Image.fromarray(picture), (left, top))
    file = io.BytesIO()
    sheet.save(file, "PNG")
    return file.getvalue()
