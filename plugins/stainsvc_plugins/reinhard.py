from functools import lru_cache

import numpy as np
from pydantic import Field

from stainsvc.base.arrays import Floats, Triple, as_triple
from stainsvc.color.colormap import ColorMap
from stainsvc.color.density import from_density, to_density
from stainsvc.color.lab import from_lab, to_lab
from stainsvc.color.stains import DAB, HEMATOXYLIN
from stainsvc.color.tissue import Stain, TissueColors
from stainsvc.methods.normalizer import Normalizer
from stainsvc.methods.template import Template
from stainsvc.slides.sample import Sample

_GLASS_LIGHTNESS = 98.5  # L* from which a colour is glass with noise on it, and is left alone
_FLATTEST = 0.3  # the least slope of the tone curve on its way to glass and to black
_DAB_AMOUNT = np.linalg.pinv(np.array([HEMATOXYLIN, DAB]))[:, 1]  # OD @ this is DAB's concentration


class LabTransfer(ColorMap):
    """A gain and a shift in CIELAB across the tissue's range, fading out towards glass and black."""

    source_glass: Triple
    target_glass: Triple
    gains: Triple
    shifts: Triple
    tissue_range: tuple[float, float]
    """The source L* between which the gain and shift apply in full."""
    keep_dab: bool

    def map_colors(self, rgb: Floats) -> Floats:
        lab = _relative_lab(rgb, self.source_glass)
        matched = lab * self.gains + self.shifts
        lightness = lab[:, 0]
        knots = np.array([0, *self.tissue_range, _GLASS_LIGHTNESS])
        full = np.array([0, 1, 1, 0])
        weight = np.interp(lightness, knots, full)[:, np.newaxis]
        moved = lab + weight * (matched - lab)
        # Lightness follows straight lines between the knots, so that a darker colour stays darker.
        moved[:, 0] = lightness + np.interp(lightness, knots, full * (knots * (self.gains[0] - 1) + self.shifts[0]))
        levels = from_lab(moved)
        if self.keep_dab:
            density = to_density(levels)
            lost = (to_density(rgb, self.source_glass) - density) @ _DAB_AMOUNT
            levels = from_density(density + np.outer(lost, DAB))
        relit: Floats = levels * np.divide(self.target_glass, 255)
        return relit


class Reinhard(Normalizer):
    """Matches the mean and spread of the tissue's colours in CIELAB (Reinhard 2001)."""

    max_gain: float = Field(3.0, ge=1, le=100, description="The most that a spread is multiplied or divided by.")
    rescale_dab: bool = Field(False, description="Also match DAB's intensity, which changes positivity scores.")

    def fit(self, sample: Sample, template: Template) -> LabTransfer:
        (source_mean, source_spread), (target_mean, target_spread) = (_moments(sample), _template_moments(template))
        gains = np.clip(target_spread / source_spread, 1 / self.max_gain, self.max_gain)
        # Tissue may come no closer to glass, or go no further from it, than the gain allows.
        depth = 100 - source_mean[0]
        lightness = 100 - np.clip(100 - target_mean[0], depth / self.max_gain, depth * self.max_gain)
        shifts = np.array([lightness, *target_mean[1:]]) - gains * source_mean
        return LabTransfer(
            source_glass=sample.glass,
            target_glass=template.glass,
            gains=as_triple(gains),
            shifts=as_triple(shifts),
            tissue_range=_tissue_range(source_mean[0], source_spread[0], gains[0], shifts[0]),
            keep_dab=template.stain is Stain.DAB and not self.rescale_dab,
        )


def _relative_lab(rgb: Floats, glass: Triple) -> Floats:
    """CIELAB as if the glass were pure white."""
    return to_lab(rgb * np.divide(255, glass))


def _moments(colors: TissueColors) -> tuple[Floats, Floats]:
    lab = _relative_lab(colors.pixels.astype(float), colors.glass)
    return lab.mean(axis=0), np.maximum(lab.std(axis=0), 1e-3)


_template_moments = lru_cache(maxsize=8)(_moments)


def _tissue_range(mean: float, spread: float, gain: float, shift: float) -> tuple[float, float]:
    """The widest range around the mean whose ends leave room to fade to black and to glass."""
    top = _GLASS_LIGHTNESS
    levels = np.linspace(1, top - 1, 387)
    mapped = gain * levels + shift
    usable = (mapped >= _FLATTEST * levels) & (top - mapped >= _FLATTEST * (top - levels))
    usable &= (levels >= (mean - 2 * spread)) & (levels <= min(mean + spread, top - (top - mean) / 2))
    if not usable.any():
        middle = float(np.clip(mean, 1, top - 1))
        return middle, middle
    return float(levels[usable][0]), float(levels[usable][-1])
