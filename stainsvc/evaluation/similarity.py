"""PSNR and SSIM, of two (H, W, 3) pictures of the same shape."""

import numpy as np
from scipy.ndimage import uniform_filter

from stainsvc.base.arrays import Floats, Pixels

MOST_PSNR = 100.0
"""What identical pictures score, since infinity has no mean and no JSON."""

_WINDOW = 7
_STEADY_MEAN, _STEADY_VARIANCE = (0.01 * 255) ** 2, (0.03 * 255) ** 2


def squared_error(first: Pixels, second: Pixels) -> float:
    return float(np.square(first.astype(float) - second).mean())


def psnr(error: float) -> float:
    """In dB with a peak of 255, from the mean squared error of all of an image's tiles."""
    return min(float(10 * np.log10(255**2 / error)), MOST_PSNR) if error else MOST_PSNR


def ssim(first: Pixels, second: Pixels) -> float:
    """After Wang and others, 2004: the mean over channels and all whole 7 x 7 windows, with sample covariances."""
    x, y = (np.moveaxis(each, -1, 0).astype(float, "C") for each in (first, second))
    mean_x, mean_y = _window_means(x), _window_means(y)
    squares, product = mean_x**2 + mean_y**2, mean_x * mean_y
    unbias = _WINDOW**2 / (_WINDOW**2 - 1)
    variances = unbias * (_window_means(x * x + y * y) - squares)
    covariance = unbias * (_window_means(x * y) - product)
    brightness = (2 * product + _STEADY_MEAN) / (squares + _STEADY_MEAN)
    return float(np.mean(brightness * (2 * covariance + _STEADY_VARIANCE) / (variances + _STEADY_VARIANCE)))


def _window_means(planes: Floats) -> Floats:
    whole = slice(_WINDOW // 2, -(_WINDOW // 2))
    means: Floats = uniform_filter(planes, (1, _WINDOW, _WINDOW))[:, whole, whole]
    return means
