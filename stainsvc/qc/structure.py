"""Whether a transform keeps what a picture shows, and where it does not."""

import numpy as np

from stainsvc.base.arrays import Floats, Pixels
from stainsvc.base.compiled import kernel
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
    moments = _moments(_windows(first, side), _windows(second, side))
    return float(_score(moments, first.std() / second.std()))


def lost_cells(region: Region, before: Pixels, after: Pixels) -> list[Region]:
    """The cells of a tile at `region` whose detail was lost, inverted or made up. Looks at a quarter of each."""
    if min(before.shape[:2]) < CELL:
        return []
    moments = _cell_moments(before[..., 1], after[..., 1])
    detail_before, detail_after = np.sqrt(moments[:2].mean(axis=-1))
    has_detail = np.maximum(detail_before, detail_after) > _LEAST_DETAIL
    if not has_detail.any():
        return []
    contrast = np.clip(detail_before / np.maximum(detail_after, 1e-3), 1 / _MOST_CONTRAST, _MOST_CONTRAST)
    lost = has_detail & (_score(moments, contrast[..., np.newaxis]) < _LEAST_KEPT)
    return [Region(region.x + x * CELL, region.y + y * CELL, CELL, CELL) for y, x in np.argwhere(lost).tolist()]


def grey(rgb: Pixels) -> Floats:
    levels: Floats = (rgb[..., 0].astype(np.float32) + rgb[..., 1] + rgb[..., 2]) / 3
    return levels


def _windows(levels: Floats, side: int) -> Floats:
    """(H, W) as one row for each square, less its mean. What is left over at the far edges is dropped."""
    rows, columns = len(levels) // side, levels.shape[1] // side
    squares = levels[: rows * side, : columns * side].reshape(rows, side, columns, side).swapaxes(1, 2)
    windows = squares.reshape(-1, side * side)
    centred: Floats = windows - windows.mean(axis=-1, keepdims=True)
    return centred


def _moments(first: Floats, second: Floats) -> Floats:
    """Of centred windows: the variance of each, and their covariance."""
    sums = np.stack([np.vecdot(first, first), np.vecdot(second, second), np.vecdot(first, second)])
    moments: Floats = sums / first.shape[-1]
    return moments


@kernel
def _cell_moments(first: Pixels, second: Pixels) -> Floats:
    """(3, rows, columns, windows): `_moments` of every other window, down and across, in each whole cell.

    Compiled, since it sees every tile of a slide. A patch's QC must not wait for numba, and so cannot share it.
    """
    step, count = 2 * _WINDOW, _WINDOW**2
    across = CELL // step
    moments = np.empty((3, first.shape[0] // CELL, first.shape[1] // CELL, across**2), np.float32)
    for row, column in np.ndindex(moments.shape[1] * across, moments.shape[2] * across):
        sum_a = sum_b = sum_aa = sum_bb = sum_ab = np.int64(0)
        for y in range(row * step, row * step + _WINDOW):
            for x in range(column * step, column * step + _WINDOW):
                a, b = np.int64(first[y, x]), np.int64(second[y, x])
                sum_a, sum_b = sum_a + a, sum_b + b
                sum_aa, sum_bb, sum_ab = sum_aa + a * a, sum_bb + b * b, sum_ab + a * b
        window = moments[:, row // across, column // across, row % across * across + column % across]
        window[0] = (sum_aa - sum_a * sum_a / count) / count
        window[1] = (sum_bb - sum_b * sum_b / count) / count
        window[2] = (sum_ab - sum_a * sum_b / count) / count
    return moments


def _score(moments: Floats, contrast: Floats | float) -> Floats:
    """Over the windows along the last axis, with the second picture's contrast multiplied by `contrast`."""
    variances = moments[0] + moments[1] * contrast**2
    scores = (2 * moments[2] * contrast + _NOISE_VARIANCE) / (variances + _NOISE_VARIANCE)
    # Weighted by detail: flat windows would score 1 whatever happened to the rest.
    score: Floats = np.average(scores, axis=-1, weights=np.sqrt(variances) + 1e-3)
    return score
