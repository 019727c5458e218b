"""Two generated slides, as two labs might stain them, and a picture of what normalizing does."""

import io
from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from stainsvc.base.files import write_atomically
from stainsvc.pipeline.result import Result
from stainsvc.slides.slide import open_slide
from stainsvc.slides.synthetic import apply_stains, generate_section, write_slide

_SIZE = (2400, 1800)
_PANEL = (400, 300)
_GAP = 8
_CAPTION = 34


def generate_slides(folder: Path) -> list[Path]:
    scans = {
        "demo-lab-a": apply_stains(
            generate_section(_SIZE, 1), ((0.72, 0.64, 0.27), (0.2, 0.93, 0.3)), (1.1, 0.5), (228, 230, 238)
        ),
        "demo-lab-b": apply_stains(
            generate_section(_SIZE, 2), ((0.5, 0.75, 0.43), (0.1, 0.78, 0.62)), (1.0, 1.1), (244, 239, 232)
        ),
    }
    paths = []
    for name, rgb in scans.items():
        file = io.BytesIO()
        write_slide(file, rgb)
        paths.append(folder / f"{name}.svs")
        write_atomically(paths[-1], file.getvalue())
    return paths


def draw_comparison(results: Sequence[Result], path: Path) -> None:
    """A row for each slide: whole and in detail, before and after."""
    width, height = _PANEL
    sheet = Image.new("RGB", (4 * (width + _GAP) + _GAP, len(results) * (height + _CAPTION) + _GAP), "white")
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(18)
    for row, result in enumerate(results):
        top = row * (height + _CAPTION) + _CAPTION
        for column, (when, file) in enumerate([("before", result.input), ("after", result.output)]):
            if file is None:
                continue
            with open_slide(file) as slide:
                whole = Image.fromarray(slide.read(slide.region))
            x, y = whole.width // 2, whole.height // 2
            left = _GAP + 2 * column * (width + _GAP)
            draw.text((left, top - 26), f"{result.input.stem}, {when}", "black", font)
            sheet.paste(whole.resize(_PANEL, Image.Resampling.BOX), (left, top))
            sheet.paste(whole.crop((x, y, x + width, y + height)), (left + width + _GAP, top))
    picture = io.BytesIO()
    sheet.save(picture, "PNG")
    write_atomically(path, picture.getvalue())
