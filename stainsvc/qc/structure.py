"""Whether a transform keeps what a picture shows, and where it does not."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from stainsvc.base.arrays import Floats, Pixels
from stainsvc.slides.geometry import Region

CELL = 128  # pixels a side, of the squares in which a slide's structure is checked

_WINDOW = 8  # pixels a side
_NOISE_VARIANCE = 6.5  # levels squared; smaller differences are not detail
_LEAST_KEPT = 0.6  # of a cell's structure
_LEAST_DETAIL = 6  # levels; a cell with less, both before and after, shows glass
_MOST_CONTRAST = 2  # the change in contrast, either way, that a cell is forgiven


def structure_kept(before: Pixels, after: Pixels) -> float:
    """SSIM's contrast and structure terms on grey, once overall contrast is matched.

    1 if detail is kept, near 0 if it is lost, and negative if it is inverted.
    """
    first, second = grey(before), grey(after)
    if second.std() < 0.5:
        return float(first.std() < 1)
    side = min(_WINDOW, *first.shape)
    moments = _moments(*(_squares(each, side).reshape(-1, side * side) for each in (first, second)))
    return float(_score(moments, first.std() / second.std()))


def lost_cells(region: Region, before: Pixels, after: Pixels) -> list[Region]:
    """The cells of a tile at `region` whose detail was lost, inverted or made up. Looks at a quarter of each."""
    if min(before.shape[:2]) < CELL:
        return []
    windows = (_squares(_squares(each[..., 1], CELL), _WINDOW)[:, :, ::2, ::2] for each in (before, after))
    moments = _moments(*(each.astype(np.float32, "C").reshape(*each.shape[:2], -1, _WINDOW**2) for each in windows))
    detail_before, detail_after = np.sqrt(moments[:2].mean(axis=-1))
    contrast = np.clip(detail_before / np.maximum(detail_after, 1e-3), 1 / _MOST_CONTRAST, _MOST_CONTRAST)
    scores = _score(moments, contrast[..., np.newaxis])
    lost = (scores < _LEAST_KEPT) & (np.maximum(detail_before, detail_after) > _LEAST_DETAIL)
    return [Region(region.x + x * CELL, region.y + y * CELL, CELL, CELL) for y, x in np.argwhere(lost).tolist()]


def grey(rgb: Pixels) -> Floats:
    levels: Floats = (rgb[..., 0].astype(np.float32) + rgb[..., 1] + rgb[..., 2]) / 3
    return levels


def _squares(levels: NDArray[Any], side: int) -> NDArray[Any]:
    """(..., H, W) as (..., rows, columns, side, side), without what is left over at the far edges."""
    *leading, height, width = levels.shape
    rows, columns = height // side, width // side
    return levels[..., : rows * side, : columns * side].reshape(*leading, rows, side, columns, side).swapaxes(-3, -2)


def _moments(first: Floats, second: Floats) -> Floats:
    """Of windows along the last axis: the variance of each, and their covariance."""
    first, second = (each - each.mean(axis=-1, keepdims=True) for each in (first, second))
    sums = np.stack([np.vecdot(first, first), np.vecdot(second, second), np.vecdot(first, second)])
    moments: Floats = sums / first.shape[-1]
    return moments


def _score(moments: Floats, contrast: Floats | float) -> Floats:
    """Over the windows along the last axis, with the second picture's contrast multiplied by `contrast`."""
    variances = moments[0] + moments[1] * contrast**2
    scores = (2 * moments[2] * contrast + _NOISE_VARIANCE) / (variances + _NOISE_VARIANCE)
    # Weighted by detail: flat windows would score 1 whatever happened to the rest.
    score: Floats = np.average(scores, axis=-1, weights=np.sqrt(variances) + 1e-3)
    return score
