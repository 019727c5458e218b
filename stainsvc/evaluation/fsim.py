"""FSIM, after Zhang, Zhang, Mou and Zhang, 2011: how alike two pictures' edges are, in phase and in strength."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy import fft, ndimage

from stainsvc.base.arrays import Floats, Pixels

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_SCHARR = np.outer([3, 10, 3], [-1, 0, 1]) / 16
_WAVELENGTHS = np.array([6, 12, 24, 48])  # pixels
_ORIENTATIONS = np.arange(4) * np.pi / 4
_TINY = 1e-7


def fsim(reference: Pixels, pictures: Sequence[Pixels]) -> list[float]:
    """Of each (H, W, 3) picture with the reference, on luma. 1 for the same picture."""
    congruency, gradient = _features(reference)
    scores = []
    for other_congruency, other_gradient in map(_features, pictures):
        alike = _alike(congruency, other_congruency, 0.85) * _alike(gradient, other_gradient, 160)
        scores.append(float(np.average(alike, weights=np.maximum(congruency, other_congruency) + _TINY)))
    return scores


def _alike(first: Floats, second: Floats, steady: float) -> Floats:
    alike: Floats = (2 * first * second + steady) / (first**2 + second**2 + steady)
    return alike


def _features(rgb: Pixels) -> tuple[Floats, Floats]:
    factor = max(1, round(min(rgb.shape[:2]) / 256))
    rows, columns = (length // factor for length in rgb.shape[:2])
    luma = (rgb[: rows * factor, : columns * factor] @ _LUMA).reshape(rows, factor, columns, factor).mean(axis=(1, 3))
    slopes = (ndimage.correlate(luma, kernel, mode="constant") for kernel in (_SCHARR, _SCHARR.T))
    return _phase_congruency(luma), np.hypot(*slopes)


def _phase_congruency(luma: Floats) -> Floats:
    """After Kovesi: near 1 where the waves of all lengths are in step, as at an edge or a line."""
    spectrum = fft.fft2(luma)
    energy, amplitude = np.zeros_like(luma), np.zeros_like(luma)
    for filters, noise_gain in zip(*_filter_bank(*luma.shape), strict=True):
        responses = fft.ifft2(spectrum * filters)
        total, sizes = responses.sum(axis=0), np.abs(responses)
        turned = responses * (total.conj() / (np.abs(total) + _TINY))
        noise = noise_gain * np.median(sizes[0])  # the shortest wave sees mostly noise
        energy += np.maximum((turned.real - np.abs(turned.imag)).sum(axis=0) - noise, 0)
        amplitude += sizes.sum(axis=0)
    return energy / (amplitude + _TINY)


@lru_cache(maxsize=4)
def _filter_bank(rows: int, columns: int) -> tuple[Floats, Floats]:
    """(orientations, wavelengths, rows, columns) log-Gabor filters, and what noise each orientation lets through."""
    # As in the authors' code, an odd length reaches exactly half a cycle a pixel.
    down, across = (fft.fftfreq(length) * length / (length - length % 2) for length in (rows, columns))
    radius, angle = np.hypot(down[:, np.newaxis], across), np.arctan2(-across, down[:, np.newaxis])
    radius[0, 0] = 1
    bands = np.exp(-(np.log(np.multiply.outer(_WAVELENGTHS, radius)) ** 2) / (2 * np.log(0.55) ** 2))
    bands /= 1 + (radius / 0.45) ** 30
    bands[:, 0, 0] = 0
    turn = (np.subtract.outer(_ORIENTATIONS, angle) + np.pi) % (2 * np.pi) - np.pi
    filters = np.exp(-(turn**2) / (2 * (np.pi / 4.8) ** 2))[:, np.newaxis] * bands
    passed = rows * columns * np.square(fft.ifft2(filters.sum(axis=1)).real).sum(axis=(1, 2))
    spread = np.sqrt(passed / (np.log(2) * np.square(filters[:, 0]).sum(axis=(1, 2))))
    threshold = (np.sqrt(np.pi / 2) + 2 * np.sqrt(2 - np.pi / 2)) / 1.7  # a Rayleigh mean and two deviations
    filters[filters < 1e-20] = 0  # they would be subnormal as float32, which is slow
    return filters.astype(np.float32), spread * threshold
