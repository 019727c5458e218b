"""Two generated slides, as two labs might stain them, and a picture of what normalizing does."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from stainsvc.base.files import write_atomically
from stainsvc.outputs.sheets import Panel, picture_sheet
from stainsvc.pipeline.result import Result
from stainsvc.slides.geometry import Region
from stainsvc.slides.slide import open_slide
from stainsvc.slides.synthetic import apply_stains, generate_section, write_slide

_SIZE = (2400, 1800)
_PANEL = (400, 300)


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
    rows = [[*_panels(result, "before", result.input), *_panels(result, "after", result.output)] for result in results]
    write_atomically(path, picture_sheet(rows))


def _panels(result: Result, when: str, file: Path | None) -> list[Panel]:
    if file is None:
        return []
    with open_slide(file) as slide:
        whole = slide.read(slide.region)
    detail = Region(slide.region.width // 2, slide.region.height // 2, *_PANEL)
    small = np.asarray(Image.fromarray(whole).resize(_PANEL, Image.Resampling.BOX))
    return [(f"{result.input.stem}, {when}", small), ("", whole[detail.slices])]
