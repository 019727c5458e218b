"""Which tiles of a grid show tissue, judged at low resolution."""

import math

import numpy as np
from numpy.typing import NDArray

from stainsvc.base.arrays import Mask, Pixels, Triple
from stainsvc.base.threads import ordered_map
from stainsvc.slides.geometry import Region, Size, ceil_div
from stainsvc.slides.labels import Label, label_points
from stainsvc.slides.points import BLOCK_SIDE, pick_all_over
from stainsvc.slides.slide import Slide
from stainsvc.slides.survey import OVERVIEW_PIXELS

_MOST_POINTS = 2_000_000
_POINTS_PER_SIDE = 16  # of a tile, unless that makes too many


def tissue_tiles(
    slide: Slide, glass: Triple, size: Size, side: int, stride: int, least: float, threads: int = 1
) -> NDArray[np.int32]:
    """(N, 2) x and y, row by row, of the whole tiles of which at least the share `least` is stained and not ink.

    All lengths are in the pixels of the slide resampled to `size`.
    """
    columns, rows = (np.arange(0, length - side + 1, stride) for length in size)
    spacing = max(side / _POINTS_PER_SIDE * slide.region.width / size[0], math.sqrt(slide.region.area / _MOST_POINTS))
    mask = _tissue_mask(slide, glass, math.ceil(spacing), threads)
    sums = np.pad(mask.cumsum(axis=0, dtype=np.int32).cumsum(axis=1, dtype=np.int32), [(1, 0), (1, 0)])

    def spans(starts: NDArray[np.int_], points: int, length: int) -> tuple[NDArray[np.int_], NDArray[np.int_]]:
        first = starts * points // length
        return first, np.maximum((starts + side) * points // length, first + 1)

    left, right = spans(columns, mask.shape[1], size[0])
    top, bottom = spans(rows[:, np.newaxis], mask.shape[0], size[1])
    inside = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left]
    row, column = np.nonzero(inside >= least * (bottom - top) * (right - left))
    return np.column_stack([columns[column], rows[row]]).astype(np.int32)


def _tissue_mask(slide: Slide, glass: Triple, spacing: int, threads: int) -> Mask:
    """With a point about every `spacing` pixels, or as closely as the slide's smallest level has them."""
    rgba = slide.read_smallest_level(OVERVIEW_PIXELS)
    if rgba is None:
        rgba = _thinned(slide, spacing, threads)
    stride = max(round(spacing * rgba.shape[1] / slide.region.width), 1)
    points = pick_all_over(rgba, stride)
    labels = label_points(points, glass)[0]
    rows, columns = labels.shape[:2]
    labels = labels.reshape(rows, columns, BLOCK_SIDE, BLOCK_SIDE).swapaxes(1, 2).reshape(rows * BLOCK_SIDE, -1)
    labels = labels[: ceil_div(rgba.shape[0], stride), : ceil_div(rgba.shape[1], stride)]
    tissue: Mask = (labels >= Label.TISSUE) & (labels != Label.INK)
    return tissue


def _thinned(slide: Slide, step: int, threads: int) -> Pixels:
    """Every `step`-th pixel of a slide without a pyramid, all of which is read for that."""
    rgba = np.empty((ceil_div(slide.region.height, step), ceil_div(slide.region.width, step), 4), np.uint8)

    def read(piece: Region) -> None:
        pixels = slide.read(piece)[::step, ::step]
        rgba[Region(piece.x // step, piece.y // step, pixels.shape[1], pixels.shape[0]).slices] = pixels

    side = step * ceil_div(2048, step)
    list(ordered_map(read, slide.region.pieces((side, side)), threads))
    return rgba
