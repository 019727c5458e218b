"""A small picture of a whole slide, with what the sample took from where."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from stainsvc.base.arrays import OPAQUE, Pixels, over_glass, packed, unpacked
from stainsvc.slides.geometry import Region
from stainsvc.slides.labels import Label
from stainsvc.slides.points import BLOCK_SIDE, Points
from stainsvc.slides.survey import Survey

OVERVIEW_SIDE = 320


@dataclass(frozen=True, eq=False)
class Overview:
    rgb: Pixels
    """At most `OVERVIEW_SIDE` a side. A coarse mosaic for a large slide without a pyramid."""
    marks: NDArray[np.float32]
    """(N, 5) for each block that was looked at and is not just glass or doubted tissue: its `Label`, then x, y,
    width and height as shares of the slide's."""


def make_overview(region: Region, survey: Survey, points: Points, labels: NDArray[np.uint8]) -> Overview:
    """`points` are those that the sample is from."""
    scale = min(1.0, OVERVIEW_SIDE / max(region.width, region.height))
    size = math.ceil(region.width * scale), math.ceil(region.height * scale)
    rgba = _mosaic(region, survey) if survey.overview is None else survey.overview
    # Pillow multiplies by alpha before it resizes and divides after, which takes longer than the resizing.
    mode = "RGBX" if packed(rgba).min() >= OPAQUE else "RGBA"
    image = Image.frombuffer(mode, rgba.shape[1::-1], np.ascontiguousarray(rgba), "raw", mode, 0, 1)
    small = image.resize(size, Image.Resampling.BOX)
    return Overview(over_glass(np.asarray(small), survey.glass), _marks(region, points, labels))


def _mosaic(region: Region, survey: Survey) -> Pixels:
    """Each cell of a coarse grid takes the mean colour of the nearest window."""
    points = survey.points
    colors = unpacked(points.words).mean(axis=(1, 2, 3)).astype(np.uint8)[:1024]
    cell = max(region.width, region.height) / 48
    x, y = np.meshgrid(
        np.arange(cell / 2, region.width + cell / 2, cell), np.arange(cell / 2, region.height + cell / 2, cell)
    )
    left, top = points.corners[: len(colors)].T
    mosaic: Pixels = colors[np.hypot(x[..., np.newaxis] - left, y[..., np.newaxis] - top).argmin(axis=-1)]
    return mosaic


def _marks(region: Region, points: Points, labels: NDArray[np.uint8]) -> NDArray[np.float32]:
    kinds = list(Label)[Label.TISSUE : Label.DOUBTED]
    counts = np.stack([np.count_nonzero(labels == kind, axis=-1) for kind in kinds], axis=-1)
    shown = counts.max(axis=-1) >= 4
    extent = np.array([region.width, region.height])
    corners = points.block_corners()[shown] / extent
    sizes = np.broadcast_to(BLOCK_SIDE * points.stride / extent, corners.shape)
    return np.column_stack([np.take(kinds, counts[shown].argmax(axis=-1)), corners, sizes]).astype(np.float32)
