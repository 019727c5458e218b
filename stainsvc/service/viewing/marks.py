"""What a QC report says about places on its slide, as rectangles for a viewer to draw."""

import base64
import io
from collections.abc import Sequence
from typing import TypedDict

import numpy as np
from PIL import Image

from stainsvc.base.arrays import Floats, Mask
from stainsvc.qc.pages.batch import MARK_NAMES
from stainsvc.qc.pages.images import png_url
from stainsvc.qc.pages.plots import hex_color
from stainsvc.qc.pictures import CHANGED, MARK_COLORS
from stainsvc.qc.report import Report
from stainsvc.slides.framing import Window
from stainsvc.slides.geometry import Region
from stainsvc.slides.labels import Label

_DAMAGE_COLOR = "#cc0000"
_PATTERNS = {Label.TISSUE: "dots", Label.BLURRED: "rows", Label.INK: "rising", Label.LEFT_OUT: "falling"}


class Layer(TypedDict):
    name: str
    color: str
    pattern: str
    """Tells it from the others without its colour."""
    is_trouble: bool
    rectangles: list[list[float]]
    """Each x, y, width and height, in the slide's pixels as it is shown."""


def layers_of(report: Report, window: Window | None) -> list[Layer]:
    """Those that have anything. Damage is recorded in the file's own coordinates, so it needs the slide's `window`."""
    found: list[tuple[str, str, str, Floats | Sequence[Region]]] = []
    if url := png_url(report.pictures.marks):
        labels = np.array(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))))
        labels[labels == Label.WASH] = Label.BLURRED
        scale = np.tile(np.divide((report.source.width, report.source.height), labels.shape[1::-1]), 2)
        found += [
            (MARK_NAMES[label], hex_color(MARK_COLORS[label]), pattern, _runs(labels == label) * scale)
            for label, pattern in _PATTERNS.items()
        ]
    found.append((MARK_NAMES[CHANGED], hex_color(MARK_COLORS[CHANGED]), "grid", report.changed))
    if window:
        found.append(("Unreadable, filled", _DAMAGE_COLOR, "crosses", list(map(window.from_source, report.damage))))
    return [
        Layer(
            name=name,
            color=color,
            pattern=pattern,
            is_trouble=name != MARK_NAMES[Label.TISSUE],
            rectangles=np.round(places, 1).tolist(),
        )
        for name, color, pattern, places in found
        if len(places)
    ]


def _runs(mask: Mask) -> Floats:
    """(N, 4) rectangles, one pixel high."""
    edges = np.diff(mask.astype(np.int8), prepend=0, append=0)
    (rows, starts), (_, stops) = np.nonzero(edges == 1), np.nonzero(edges == -1)
    return np.column_stack([starts, rows, stops - starts, np.ones_like(rows)]).astype(np.float64)
