"""The small pictures that a QC report carries, so that a page can be made without the slides."""

import base64
import io

import numpy as np
import simplejpeg
from PIL import Image

from stainsvc.base.arrays import Pixels
from stainsvc.base.records import Record
from stainsvc.color.colormap import ColorMap
from stainsvc.slides.labels import Label
from stainsvc.slides.overview import OVERVIEW_SIDE, Overview
from stainsvc.slides.sample import Sample

MARK_COLORS = {
    Label.TISSUE: (0, 158, 115),
    Label.BLURRED: (240, 228, 66),
    Label.WASH: (240, 228, 66),
    Label.INK: (0, 40, 120),
    Label.LEFT_OUT: (213, 94, 0),
}
"""From the Okabe-Ito palette, and distinct in lightness too."""

_CROPS = 2


class Pictures(Record):
    """Each in base64. The 'after' pictures are absent where nothing was fitted."""

    before: str
    """JPEG of the whole slide."""
    after: str | None
    marks: str
    """PNG, transparent but for `MARK_COLORS`, to lay over `before`: what the fit used and left out."""
    crops_before: tuple[str, ...]
    """JPEGs at full resolution. None for an image so small that `before` is at full resolution."""
    crops_after: tuple[str, ...]


def take_pictures(sample: Sample, transform: ColorMap | None) -> Pictures:
    whole = sample.overview.rgb
    crops = (
        sample.patches[:: max(1, len(sample.patches) // _CROPS)][:_CROPS] if max(whole.shape) >= OVERVIEW_SIDE else ()
    )
    return Pictures(
        before=_jpeg(whole),
        after=_jpeg(transform(whole)) if transform else None,
        marks=_marks(sample.overview),
        crops_before=tuple(map(_jpeg, crops)),
        crops_after=tuple(_jpeg(transform(crop)) for crop in crops) if transform else (),
    )


def _jpeg(rgb: Pixels) -> str:
    return base64.b64encode(simplejpeg.encode_jpeg(np.ascontiguousarray(rgb), 72, "RGB", "420")).decode()


def _marks(overview: Overview) -> str:
    height, width = overview.rgb.shape[:2]
    scale = np.array([width, height])
    labels, corners, sizes = np.split(overview.marks, [1, 3], axis=1)
    starts = np.minimum((corners * scale).astype(int), scale - 1)
    stops = np.maximum(np.rint((corners + sizes) * scale).astype(int), starts + 2)  # a lone window must show
    canvas = np.zeros((height, width), np.uint8)
    for label, (left, top), (right, bottom) in zip(
        labels.ravel().tolist(), starts.tolist(), stops.tolist(), strict=True
    ):
        canvas[top:bottom, left:right] = label
    image = Image.fromarray(canvas)
    image.putpalette([level for label in Label for level in MARK_COLORS.get(label, (0, 0, 0))])
    file = io.BytesIO()
    image.save(file, "PNG", transparency=0)
    return base64.b64encode(file.getvalue()).decode()
