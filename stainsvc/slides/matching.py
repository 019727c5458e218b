"""Finding one picture in another, with OpenCV.

An affine is a 3 x 3 matrix that takes (x, y, 1) to the other picture. Whole numbers are the centres of pixels.
"""

from typing import NamedTuple

import cv2
import numpy as np

from stainsvc.base.arrays import Floats, Mask, Pixels, without_alpha
from stainsvc.slides.geometry import Size

_MOST_FEATURES = 2000
_FEWEST_AGREEING = 10  # any three points fit an affine, and a few more do by chance
_DETAIL_SIGMA = 6  # pixels; what is broader, such as the edge of a section, would match anywhere along it


class Shift(NamedTuple):
    offset: Floats
    """x and y, to a fraction of a pixel."""
    correlation: float


def translation(offset: Floats | tuple[float, float]) -> Floats:
    return np.array([[1, 0, offset[0]], [0, 1, offset[1]], [0, 0, 1]], float)


def moved(affine: Floats, points: Floats) -> Floats:
    """(..., 2) points, in the other picture."""
    return points @ affine[:2, :2].T + affine[:2, 2]


def stretches(affine: Floats) -> Floats:
    """The largest and the smallest factor by which it changes a length."""
    return np.linalg.svd(affine[:2, :2], compute_uv=False)


def match_features(first: Pixels, second: Pixels) -> Floats | None:
    """The affine between two grey pictures, at any rotation and scale; None if they have too little in common."""
    sift = cv2.SIFT.create(_MOST_FEATURES, 3, 0.02, 10, 1.6, enable_precise_upscale=True)
    (points, features), (other_points, other_features) = (
        sift.detectAndCompute(cv2.normalize(grey, grey.copy(), 0, 255, cv2.NORM_MINMAX), None)
        for grey in (first, second)
    )
    if min(len(points), len(other_points)) < _FEWEST_AGREEING:
        return None
    matches = {  # one for each place, or many features that all resemble one would agree with each other
        other_points[best.trainIdx].pt: points[best.queryIdx].pt
        for best, next_best in cv2.BFMatcher().knnMatch(features, other_features, k=2)
        if best.distance < 0.8 * next_best.distance
    }
    return fit_affine(np.array(list(matches.values())), np.array(list(matches)), tolerance=2)


def fit_affine(points: Floats, partners: Floats, tolerance: float) -> Floats | None:
    """By RANSAC, so pairs that are off by more than `tolerance` pixels have no say. None if too few are left."""
    if len(points) < _FEWEST_AGREEING:
        return None
    matrix, agreeing = cv2.estimateAffine2D(points, partners, ransacReprojThreshold=tolerance, maxIters=10_000)
    if matrix is None or agreeing.sum() < _FEWEST_AGREEING:
        return None
    return np.vstack([matrix, [0, 0, 1]])


def detail(grey: Pixels, known: Mask | None = None) -> Floats:
    """What is left without the broad shading. It is 0 where the picture is not `known`."""
    weights = np.ones(grey.shape, np.float32) if known is None else known.astype(np.float32)
    shading, share = (cv2.GaussianBlur(each, (0, 0), _DETAIL_SIGMA) for each in (grey * weights, weights))
    return np.asarray((grey - shading / np.maximum(share, 1e-3)) * weights, np.float32)


def find_shift(tile: Floats, window: Floats) -> Shift | None:
    """How far from the middle of `window` the tile fits best; None if that is at the limit of the search."""
    scores = cv2.matchTemplate(window, tile, cv2.TM_CCOEFF_NORMED)
    _, best, _, (x, y) = cv2.minMaxLoc(scores)
    rows, columns = scores.shape
    if not (0 < x < columns - 1 and 0 < y < rows - 1):
        return None
    peak = x + _summit(*scores[y, x - 1 : x + 2]), y + _summit(*scores[y - 1 : y + 2, x])
    return Shift(np.subtract(peak, ((columns - 1) / 2, (rows - 1) / 2)), best)


def _summit(before: float, at: float, after: float) -> float:
    """Of the parabola through three values, from the middle one."""
    return float((after - before) / (2 * (2 * at - before - after) + 1e-9))


def warp(rgba: Pixels, affine: Floats, size: Size) -> tuple[Pixels, Mask]:
    """RGB whose pixel p is that of `rgba` at affine(p), and where that is opaque. Whole-pixel moves copy pixels."""
    rgb, scale = without_alpha(rgba), stretches(affine)[0]
    if scale > 1.1:  # against aliasing: this widens a pixel to about the area of the new one
        rgb = np.asarray(cv2.GaussianBlur(rgb, (0, 0), 0.35 * np.sqrt(scale**2 - 1)))
    exact = np.array_equal(affine, np.rint(affine))
    flags = cv2.WARP_INVERSE_MAP | (cv2.INTER_NEAREST if exact else cv2.INTER_CUBIC)
    warped = cv2.warpAffine(rgb, affine[:2], size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    alpha = cv2.warpAffine(np.ascontiguousarray(rgba[..., 3]), affine[:2], size, flags=flags)
    return np.asarray(warped, np.uint8), np.asarray(alpha) >= 250
