import numpy as np

from stainsvc.base.arrays import Floats, Pixels
from stainsvc.color.colormap import ColorMap
from stainsvc.color.lab import to_lab
from stainsvc_plugins.replica.libraries import TORCHSTAIN, Library, Measured, convert

_BYTE_SCALES, _BYTE_OFFSETS = np.array([2.55, 1, 1]), np.array([0, 128, 128], np.float32)  # of OpenCV's 8-bit CIELAB


class ReinhardReplica(ColorMap):
    library: Library
    source: Measured
    target: Measured

    @staticmethod
    def measure(pixels: Pixels, library: Library) -> Measured | None:
        lab = _lab(pixels, library).astype(np.float64, order="F")
        return Measured(basis=lab.mean(axis=0), scales=lab.std(axis=0)) if np.ptp(lab, axis=0).all() else None

    def map_colors(self, rgb: Floats) -> Floats:
        # A byte of CIELAB is up to several levels, and the libraries truncate to it. So this rounds as they do.
        precision: type[np.floating] = np.float32 if self.library == "tiatoolbox" else np.float64
        numbers = self.source.basis, self.target.scales / self.source.scales, self.target.basis
        mean, gain, new_mean = (np.asarray(each, precision) for each in numbers)
        lab = (_lab(rgb, self.library) - mean) * gain + new_mean
        if self.library in TORCHSTAIN:
            return np.floor(255 * convert(lab.astype(np.float32), "LAB2RGB"), dtype=np.float64)
        as_bytes = np.clip(lab * _BYTE_SCALES.astype(precision) + _BYTE_OFFSETS, 0, 255).astype(np.uint8)
        return convert(as_bytes, "LAB2RGB").astype(np.float64)


def _lab(rgb: Pixels | Floats, library: Library) -> Floats:
    if library in TORCHSTAIN:
        return to_lab(rgb)
    scales = _BYTE_SCALES if library == "tiatoolbox" else _BYTE_SCALES.astype(np.float32)
    return ((convert(rgb.astype(np.uint8), "RGB2LAB") - _BYTE_OFFSETS) / scales).astype(np.float32)
