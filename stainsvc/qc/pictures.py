"""The small pictures that a QC report carries, so that a page can be made without the slides."""

import base64
import io
from collections.abc import Sequence
from typing import Self

import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import Image

from stainsvc.base.arrays import Floats, Pixels
from stainsvc.base.records import Record
from stainsvc.color.transform import Transform
from stainsvc.slides.geometry import Region, Size
from stainsvc.slides.labels import Label
from stainsvc.slides.overview import OVERVIEW_SIDE
from stainsvc.slides.sample import Sample

CHANGED = len(Label)
"""The mark, beside the labels, of where a tile transform lost or made up detail."""

MARK_COLORS: dict[int, tuple[int, int, int]] = {
    Label.TISSUE: (0, 158, 115),
    Label.BLURRED: (240, 228, 66),
    Label.WASH: (240, 228, 66),
    Label.INK: (0, 40, 120),
    Label.LEFT_OUT: (213, 94, 0),
    CHANGED: (0, 0, 0),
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

    def marking_changed(self, cells: Sequence[Region], slide_size: Size) -> Self:
        if not cells:
            return self
        canvas = np.array(Image.open(io.BytesIO(base64.b64decode(self.marks))))
        marks = np.column_stack([np.full(len(cells), CHANGED), np.divide(cells, slide_size * 2)])
        return self.model_copy(update={"marks": _drawn(marks, canvas)})


def take_pictures(sample: Sample, transform: Transform | None) -> Pictures:
    whole = sample.overview.rgb
    crops = (
        sample.patches[:: max(1, len(sample.patches) // _CROPS)][:_CROPS] if max(whole.shape) >= OVERVIEW_SIDE else ()
    )
    return Pictures(
        before=_jpeg(whole),
        after=_jpeg(transform(whole)) if transform else None,
        marks=_drawn(sample.overview.marks, np.zeros(whole.shape[:2], np.uint8)),
        crops_before=tuple(map(_jpeg, crops)),
        crops_after=tuple(_jpeg(transform(crop)) for crop in crops) if transform else (),
    )


def _jpeg(rgb: Pixels) -> str:
    return base64.b64encode(simplejpeg.encode_jpeg(np.ascontiguousarray(rgb), 72, "RGB", "420")).decode()


def _drawn(marks: Floats, canvas: NDArray[np.uint8]) -> str:
    """`marks` are as an Overview's."""
    scale = np.array(canvas.shape[::-1])
    labels, corners, sizes = np.split(marks, [1, 3], axis=1)
    starts = np.minimum((corners * scale).astype(int), scale - 1)
    stops = np.maximum(np.rint((corners + sizes) * scale).astype(int), starts + 2)  # a lone window must show
    for label, (left, top), (right, bottom) in zip(
        labels.ravel().tolist(), starts.tolist(), stops.tolist(), strict=True
    ):
        canvas[top:bottom, left:right] = label
    image = Image.fromarray(canvas)
    image.putpalette([level for label in range(CHANGED + 1) for level in MARK_COLORS.get(label, (0, 0, 0))])
    file = io.BytesIO()
    image.save(file, "PNG", transparency=0)
    return base64.b64encode(file.getvalue()).decode()
