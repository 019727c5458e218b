"""Choosing where to look on a slide, and reading points there.

The order of the places depends on the slide's size alone, so a pen stroke in one moves no other.
"""

import math
from contextlib import closing
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stainsvc.base.arrays import Floats, Mask, Pixels, Triple
from stainsvc.base.threads import ordered_map
from stainsvc.slides.geometry import Region, ceil_div
from stainsvc.slides.glass import GAP_TINT, Glass, find_glass, tint
from stainsvc.slides.labels import inked_blocks, is_tissue, label_points
from stainsvc.slides.points import BLOCK_SIDE, MARGIN, Points, join_points, pick_all_over, pick_points
from stainsvc.slides.slide import Slide
from stainsvc.slides.strokes import StrokeMap

READ_WHOLE_BELOW = 4096 * 4096  # pixels
OVERVIEW_PIXELS = 4096 * 4096  # the largest pyramid level that is cheap enough to read whole
ENOUGH_TISSUE = 40_000  # points

_STRIDE = 7  # coprime with JPEG's blocks of 8, whose edges would otherwise be hit always or never
_WINDOW = 4 * BLOCK_SIDE * _STRIDE + 2 * MARGIN  # 236 pixels: it fits into the smallest common tile
_FIRST_WINDOWS = 512
_FIRST_PIXELS = 128_000_000  # large tiles make each window dear, so fewer are read at first
_MOST_WINDOWS = 16_384  # a gigapixel
_SAME_LABELS = 1  # levels by which glass can be off without changing what is tissue


@dataclass(frozen=True, eq=False)
class Survey:
    points: Points
    labels: NDArray[np.uint8]
    glass: Triple
    glass_points: Mask
    doubtful_glass: Triple | None
    blank_points: int
    """Scanned points in windows that were passed over, or not kept, because they show nothing."""
    all_points: int
    """Those, and all others inside the slide, scanned or not."""
    overview: Pixels | None
    """RGBA of the whole slide at some low resolution, where that is cheap to get."""


def survey_slide(slide: Slide, threads: int) -> Survey:
    region = slide.region
    if region.area <= READ_WHOLE_BELOW or min(region.width, region.height) < _WINDOW:
        return _survey_whole(slide, threads)
    return _survey_windows(slide, threads)


def _survey_whole(slide: Slide, threads: int) -> Survey:
    region = slide.region
    bands = list(region.pieces((region.width, max(1024, slide.first_tile.height))))
    rgba = np.concatenate(list(ordered_map(slide.read, bands, min(threads, len(bands)))))
    points = pick_all_over(rgba)
    (glass, glass_points, doubtful), labels = _judged(points, find_glass(points))
    inside = ceil_div(region.width, points.stride) * ceil_div(region.height, points.stride)
    return Survey(points, labels, glass, glass_points, doubtful, 0, inside, rgba)


def _survey_windows(slide: Slide, threads: int) -> Survey:
    """Read a first set of windows, then more, only while there is too little tissue in them."""

    def read_window(corner: list[int]) -> Points:
        x, y = corner
        return pick_points(slide.read(Region(x, y, _WINDOW, _WINDOW)), (x + MARGIN, y + MARGIN), _STRIDE)

    corners = _window_corners(slide)
    first = int(np.clip(_FIRST_PIXELS // math.prod(slide.info.tile_size), _FIRST_WINDOWS // 4, _FIRST_WINDOWS))
    points = join_points(list(ordered_map(read_window, corners[:first].tolist(), threads)))
    overview = slide.read_smallest_level(OVERVIEW_PIXELS)
    queue: NDArray[np.intp] | None = None
    read = 0
    found = find_glass(points)
    strokes = StrokeMap(slide.region, overview, points, found.color)
    while True:
        (glass, glass_points, doubtful), labels = _judged(points, found, strokes.over(points))
        enough = np.count_nonzero(is_tissue(labels)) >= ENOUGH_TISSUE
        if queue is None and not enough:
            queue = np.flatnonzero(shows_something(overview, slide.region, corners, glass))
            queue = queue[queue >= first]
        if enough or queue is None or read >= min(len(queue), _MOST_WINDOWS):
            # Every window before the next in line has been read or passed over.
            covered = len(points.words) if queue is None else int(np.append(queue, len(corners))[read])
            per_window = points.words[0].size
            blank = round((covered - len(points.words)) * per_window * points.scanned[:first].mean())
            return Survey(points, labels, glass, glass_points, doubtful, blank, covered * per_window, overview)
        batch = queue[read : read + max(read, first // 4)]
        read += len(batch)
        with closing(ordered_map(read_window, corners[batch].tolist(), threads)) as windows:
            kept = [window for window in windows if _darker_than(window.rgb[window.scanned], glass, 0.85).any()]
        points = join_points([points, *kept])
        found = find_glass(points)


def _judged(points: Points, glass: Glass, bands: Floats | None = None) -> tuple[Glass, NDArray[np.uint8]]:
    """The glass once more, without any ink that its first estimate reveals, and the labels against it.

    Where little glass shows, ink can pass for it: green over pink is grey, and yellow is very bright in red.
    """
    labels = label_points(points, glass.color, bands)
    inked = inked_blocks(labels)
    if not inked.any() or np.count_nonzero(glass.points[inked]) < np.count_nonzero(glass.points) / 2:
        return glass, labels
    clear = find_glass(points.without(inked))
    if tint(clear.color) > max(tint(glass.color), GAP_TINT):  # the pale rim of the ink
        return glass, labels
    if np.abs(np.subtract(clear.color, glass.color)).max() > _SAME_LABELS:
        labels = label_points(points, clear.color, bands)
    return clear._replace(doubtful=glass.doubtful or clear.doubtful), labels  # a doubtful pink may be left out too


def _window_corners(slide: Slide) -> NDArray[np.int64]:
    """(N, 2) x and y of windows that cover the slide, ordered so that any first few are spread evenly."""
    axes = []
    for offset, tile, length in zip(slide.first_tile[:2], slide.first_tile[2:], slide.region[2:], strict=True):
        pitch = tile if _WINDOW <= tile <= 320 else 256  # a window then costs one tile, not four
        starts = np.arange(offset % pitch, length, pitch)
        axes.append(np.unique(np.minimum(starts, length - _WINDOW)) if len(starts) else np.array([0]))
    columns, rows = np.meshgrid(*(np.arange(len(axis)) for axis in axes))
    order = evenly_ordered(columns.ravel(), rows.ravel())
    return np.column_stack([axes[0][columns.ravel()[order]], axes[1][rows.ravel()[order]]])


def evenly_ordered(columns: NDArray[np.int64], rows: NDArray[np.int64]) -> NDArray[np.intp]:
    """By the R2 sequence as a dither mask: all cells below any threshold form an even, irregular lattice."""
    return np.argsort((0.7548776662466927 * columns + 0.5698402909980532 * rows) % 1, kind="stable")


def shows_something(overview: Pixels | None, region: Region, corners: NDArray[np.int64], glass: Triple) -> Mask:
    """Which windows are worth reading: all, unless the overview shows them as bare glass."""
    if overview is None:
        return np.ones(len(corners), bool)
    marked = _darker_than(overview[..., :3], glass, 0.97) & (overview[..., 3] > 0)
    sums = np.pad(marked.cumsum(axis=0, dtype=np.int32).cumsum(axis=1, dtype=np.int32), [(1, 0), (1, 0)])
    size = np.array(marked.shape[::-1])
    scale = size / (region.width, region.height)
    left, top = (corners * scale).astype(int).T
    right, bottom = np.minimum(np.ceil((corners + _WINDOW) * scale).astype(int), size).T
    inside: Mask = sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left] > 0
    return inside


def _darker_than(rgb: Pixels, glass: Triple, share: float) -> Mask:
    darker: Mask = np.any([rgb[..., channel] < int(share * glass[channel]) for channel in range(3)], axis=0)
    return darker
