from typing import Literal

import numpy as np

from stainsvc.base.arrays import Floats, Mask, Pixels, mix
from stainsvc.color.colormap import ColorMap
from stainsvc.color.density import to_density
from stainsvc.color.stains import concentrations, hematoxylin_first
from stainsvc_plugins.replica.libraries import TORCHSTAIN, Library, Measured, convert

_TORCHSTAIN_WHITE = 240
_TORCHSTAIN_FAINTEST = 0.15  # OD, in every channel
_LIGHTEST_TISSUE = 0.8 * 255  # 8-bit L*
_LASSO = 0.01


class MacenkoReplica(ColorMap):
    library: Library
    source: Measured
    target: Measured

    @staticmethod
    def measure(pixels: Pixels, library: Library) -> Measured | None:
        density = _density(pixels, library)
        tissue = density[_is_tissue(pixels, density, library)]
        if len(tissue) < 2:
            return None
        _, minor, major = np.linalg.eigh(np.cov(tissue.T)).eigenvectors.T
        # The axes decide where angles wrap around, which matters if the hues lie all around the origin.
        plane = np.array([minor, major] if library in TORCHSTAIN else [major, minor])
        if library not in TORCHSTAIN:
            plane *= np.where(plane[:, :1] < 0, -1, 1)
        along, across = mix(tissue, plane.T).T
        between: Literal["nearest", "linear"] = "nearest" if library == "torchstain-torch" else "linear"
        extremes = np.percentile(np.arctan2(across, along), [1, 99], method=between)
        stains = hematoxylin_first(np.column_stack([np.cos(extremes), np.sin(extremes)]) @ plane)
        strengths = np.percentile(_amounts(density, stains, library), 99, axis=0, method=between)
        return Measured(basis=stains, scales=strengths) if strengths.all() else None

    def map_colors(self, rgb: Floats) -> Floats:
        amounts = _amounts(_density(rgb, self.library), self.source.basis, self.library)
        density = mix(amounts * (self.target.scales / self.source.scales), self.target.basis)
        white = _TORCHSTAIN_WHITE if self.library in TORCHSTAIN else 255
        levels: Floats = np.floor(white * np.exp(np.minimum(-density, 20)))
        return levels % 256 if self.library == "staintools" else levels  # which lets a byte overflow


def _density(rgb: Pixels | Floats, library: Library) -> Floats:
    if library in TORCHSTAIN:
        return to_density(rgb + 1.0, (_TORCHSTAIN_WHITE,) * 3)
    return np.maximum(to_density(rgb), 1e-6)


def _is_tissue(pixels: Pixels, density: Floats, library: Library) -> Mask:
    if library in TORCHSTAIN:
        return np.asarray(density.min(axis=1) >= _TORCHSTAIN_FAINTEST)
    judged = _stretched(pixels) if library == "tiatoolbox" else pixels
    return convert(judged, "RGB2LAB")[:, 0] < _LIGHTEST_TISSUE


def _stretched(pixels: Pixels) -> Pixels:
    """With the middle 96% of all levels, or failing that all of them, spread over the whole range."""
    for low, high in np.percentile(pixels, [[2, 98], [0, 100]]):
        if low < high:
            table: Pixels = (np.clip((np.arange(256) - low) / (high - low), 0, 1) * 255).astype(np.uint8)
            return table[pixels]
    return pixels


def _amounts(density: Floats, stains: Floats, library: Library) -> Floats:
    return concentrations(density, stains, _LASSO) if library == "staintools" else mix(density, np.linalg.pinv(stains))
