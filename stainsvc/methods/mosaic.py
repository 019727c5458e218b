"""The StainCUT paper's templates: one picture, pieced together from many of a lab's images."""

import re
from dataclasses import replace

from stainsvc.base.arrays import Pixels
from stainsvc.base.errors import UsageError
from stainsvc.methods.lab import Lab
from stainsvc.methods.template import Template

SIZE = (1539, 1376)
"""That of the paper's frames, which 3x4, 9x8 and 19x16 pieces fill exactly."""

_MOST_PIECES = 64  # a side


def parse_grid(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*([0-9]{1,3})\s*[xX\N{MULTIPLICATION SIGN}]\s*([0-9]{1,3})\s*", text)
    if not match or not all(1 <= int(count) <= _MOST_PIECES for count in match.groups()):
        raise UsageError(f"--mosaic {text}: expected COLUMNSxROWS, each from 1 to {_MOST_PIECES}, such as 9x8.")
    return int(match[1]), int(match[2])


def make_mosaic(lab: Lab, columns: int, rows: int, threads: int = 1) -> Pixels:
    """Each image gives as many pieces as any other, so all are from different ones if there are enough."""
    width, height = SIZE[0] // columns, SIZE[1] // rows
    pieces = lab.tiles(columns * rows, max(width, height), lab.pixel_size, 0, threads)[:, :height, :width]
    return pieces.reshape(rows, columns, height, width, 3).swapaxes(1, 2).reshape(rows * height, columns * width, 3)


def mosaic_template(lab: Lab, mosaic: Pixels, *, force: bool = False) -> Template:
    """The lab's slides know its glass and profile better than the pieces do."""
    return replace(Template.create([mosaic], force=force), glass=lab.pooled.glass, profile=lab.pooled.profile)
