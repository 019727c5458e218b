"""Narrowing a survey to some regions. Glass is still that of the whole slide."""

from contextlib import closing
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stainsvc.base.arrays import Mask
from stainsvc.base.threads import ordered_map
from stainsvc.slides.geometry import Region, ceil_div
from stainsvc.slides.labels import Label, is_tissue, label_points, may_be_tissue
from stainsvc.slides.points import BLOCK_SIDE, MARGIN, Points, join_points, pick_points
from stainsvc.slides.regions import Regions
from stainsvc.slides.slide import Slide
from stainsvc.slides.strokes import StrokeMap
from stainsvc.slides.survey import ENOUGH_TISSUE, Survey, evenly_ordered, shows_something

_CELL = 224  # pixels a side: whole blocks at each of the strides
_STRIDES = (7, 4, 2)
_MOST_POINTS = 4_000_000
_PROBES = 8  # a side, in each cell


class Focus(NamedTuple):
    points: Points
    labels: NDArray[np.uint8]
    """Whatever lies outside the regions is UNSCANNED."""


def focus_on(regions: Regions, slide: Slide, survey: Survey, threads: int) -> Focus:
    """The survey's own points if enough of them are tissue in the regions. Otherwise the regions are read anew."""
    focus = _within(regions, survey.points, survey.labels)
    if _tissue_in(focus) >= ENOUGH_TISSUE / 2:
        return focus
    corners = _cells_touching(regions, slide.region)
    corners = corners[shows_something(survey.overview, slide.region, corners, survey.glass)]
    if not len(corners):
        return focus
    stride = _stride_for(regions, corners)

    def read_cell(corner: list[int]) -> Points:
        x, y = corner
        padded = Region(x - MARGIN, y - MARGIN, _CELL + 2 * MARGIN, _CELL + 2 * MARGIN)
        inside = padded.overlap(slide.region)
        return pick_points(np.pad(slide.read(inside), [*inside.margins_in(padded), (0, 0)]), (x, y), stride)

    most = min(len(corners), _MOST_POINTS // (_CELL // stride) ** 2)
    strokes = StrokeMap(slide.region, survey.overview, survey.points, survey.glass)
    cells: list[Points] = []
    while True:
        batch = corners[len(cells) : min(max(2 * len(cells), 128), most)]
        with closing(ordered_map(read_cell, batch.tolist(), threads)) as read:
            cells += read
        points = join_points(cells)
        closer = _within(regions, points, label_points(points, survey.glass, strokes.over(points)))
        if len(cells) == most or _tissue_in(closer) >= ENOUGH_TISSUE:
            return max(focus, closer, key=lambda each: np.count_nonzero(may_be_tissue(each.labels)))


def _tissue_in(focus: Focus) -> int:
    return int(np.count_nonzero(is_tissue(focus.labels)))


def _within(regions: Regions, points: Points, labels: NDArray[np.uint8]) -> Focus:
    marked = np.nonzero(labels > Label.GLASS)
    down, right = np.divmod(marked[-1], BLOCK_SIDE)
    pixels = points.block_corners()[marked[:-1]] + np.column_stack([right, down]) * points.stride
    kept = np.zeros_like(labels)
    kept[marked] = labels[marked] * regions.contains(pixels)
    return Focus(points, kept)


def _cells_touching(regions: Regions, whole: Region) -> NDArray[np.int64]:
    """(N, 2) x and y of their corners, ordered so that any first few are spread evenly."""
    counts = np.array([ceil_div(whole.width, _CELL), ceil_div(whole.height, _CELL)])
    columns, rows = np.meshgrid(*map(np.arange, counts))
    corners = np.stack([columns, rows], axis=-1) * _CELL
    touched: Mask = regions.contains(corners + _CELL // 2)
    for points in (regions.included or regions.excluded).trace(_CELL / 4):
        cells = (points // _CELL).astype(int)
        column, row = cells[((cells >= 0) & (cells < counts)).all(axis=1)].T
        touched[row, column] = True
    touching: NDArray[np.int64] = corners[touched][evenly_ordered(columns[touched], rows[touched])]
    return touching


def _stride_for(regions: Regions, corners: NDArray[np.int64]) -> int:
    """The widest that still gives plenty of points."""
    probes = (np.indices((_PROBES, _PROBES)).reshape(2, -1).T * 2 + 1) * _CELL // (2 * _PROBES)
    area = regions.contains(corners[:1024, np.newaxis] + probes).mean() * len(corners) * _CELL**2
    return next((stride for stride in _STRIDES if area / stride**2 >= ENOUGH_TISSUE), 1)
