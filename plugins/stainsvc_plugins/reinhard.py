from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any, ClassVar, TypeAlias

import numpy as np
from pydantic import Field

from stainsvc.base.arrays import Floats, Pixels, Triple, as_triple, flat_levels, like, mix
from stainsvc.base.compiled import kernel
from stainsvc.base.formulas import Channel, channels_of, clipped, formula, rows_of, single, smaller
from stainsvc.color.colormap import ColorMap
from stainsvc.color.darkening import boldest_share
from stainsvc.color.density import from_density, to_density
from stainsvc.color.estimation import macenko_stains
from stainsvc.color.lab import Channels, lab_of_light, level_of, light_of, light_of_lab, light_of_level, to_lab
from stainsvc.color.staining import measure_staining
from stainsvc.color.stains import unmixing
from stainsvc.color.tissue import TissueColors
from stainsvc.methods.normalizer import DabKeeping
from stainsvc.methods.template import Template
from stainsvc.slides.sample import Sample

_GLASS_LIGHTNESS = 98.5  # L* from which a colour is glass with noise on it, and is left alone
_LIGHTNESSES = np.linspace(1, _GLASS_LIGHTNESS - 1, 387)
_FLATTEST = 0.3  # the least slope of the tone curve on its way to glass and to black

_Move: TypeAlias = tuple[float, float, float, float]  # of one channel: the range that is stretched, gain and shift
_Numbers: TypeAlias = tuple[Triple, tuple[_Move, ...], float, Triple]


class LabTransfer(ColorMap):
    """A gain and a shift in CIELAB across the tissue's range, fading out towards glass and black."""

    source_glass: Triple
    target_glass: Triple
    gains: Triple
    shifts: Triple
    stretched: tuple[Triple, Triple]
    """The lowest and highest source L*, a* and b* to which the gains apply."""
    kept_stains: tuple[Triple, Triple] | None
    """The source's hematoxylin and DAB, if each pixel is to keep its amount of DAB."""

    def map_colors(self, rgb: Floats) -> Floats:
        levels: Floats = rows_of(_transferred(*channels_of(rgb), self._numbers()))
        if self.kept_stains:
            before, after = to_density(rgb, self.source_glass), to_density(levels, self.target_glass)
            levels = from_density(_restore_dab(before, after, self.kept_stains), self.target_glass)
        return levels

    def map_once(self, rgb: Pixels) -> Pixels:
        if self.kept_stains:
            return super().map_once(rgb)
        return _transfer_all(flat_levels(rgb), single(self._numbers())).reshape(rgb.shape)

    def _numbers(self) -> _Numbers:
        moves = tuple(zip(*self.stretched, self.gains, self.shifts, strict=True))
        return self.source_glass, moves, light_of_level(255 * 255 / min(self.target_glass)), self.target_glass


@formula
def _transferred(red: Channel, green: Channel, blue: Channel, numbers: _Numbers) -> Channels:
    (from_red, from_green, from_blue), (of_lightness, of_a, of_b), top, (to_red, to_green, to_blue) = numbers
    lightness, a, b = lab_of_light(
        light_of(red * (255 / from_red)), light_of(green * (255 / from_green)), light_of(blue * (255 / from_blue))
    )
    # The fades make L* follow straight lines to black and to glass, so that a darker colour stays darker.
    lowest, highest, _, _ = of_lightness
    weight = clipped(smaller(lightness / lowest, (_GLASS_LIGHTNESS - lightness) / (_GLASS_LIGHTNESS - highest)), 0, 1)
    red, green, blue = light_of_lab(
        _moved(lightness, of_lightness, weight), _moved(a, of_a, weight), _moved(b, of_b, weight), top
    )
    return level_of(red) * (to_red / 255), level_of(green) * (to_green / 255), level_of(blue) * (to_blue / 255)


@formula
def _moved(values: Channel, move: _Move, weight: Channel) -> Channel:
    """Hues far outside the tissue's are only shifted: stretching them too would drive them out of gamut."""
    lowest, highest, gain, shift = move
    return values + weight * (clipped(values, lowest, highest) * (gain - 1) + shift)


@formula
def _whole(level: float) -> np.int32:
    return np.int32(clipped(level, 0, 255) + 0.5)


@kernel
def _transfer_all(levels: Pixels, numbers: _Numbers) -> Pixels:
    mapped = np.empty(levels.size, np.uint8)
    for pixel in range(levels.size // 3):
        red, green, blue = levels[3 * pixel], levels[3 * pixel + 1], levels[3 * pixel + 2]
        red, green, blue = _transferred(np.float32(red), np.float32(green), np.float32(blue), numbers)
        mapped[3 * pixel], mapped[3 * pixel + 1], mapped[3 * pixel + 2] = _whole(red), _whole(green), _whole(blue)
    return mapped


class Reinhard(DabKeeping):
    """Matches the mean and spread of the tissue's colours in CIELAB (Reinhard 2001)."""

    patch_options: ClassVar[Mapping[str, Any]] = {"check_darkening": False}

    max_gain: float = Field(3.0, ge=1, le=100, description="The most that a spread is multiplied or divided by.")
    check_darkening: bool = Field(
        True, description="Move hues less wherever more stain would come out lighter. Off in a PatchNormalizer."
    )

    def fit(self, sample: Sample, template: Template) -> LabTransfer:
        (source_mean, source_spread), (target_mean, target_spread) = (_moments(sample), _template_moments(template))
        wanted = (target_spread / source_spread).clip(1 / self.max_gain, self.max_gain)
        # Tissue may come no closer to glass, or go no further from it, than the gain allows.
        depth = 100 - source_mean[0]
        lightness = 100 - min(max(100 - target_mean[0], depth / self.max_gain), depth * self.max_gain)
        keep_dab, stains = self.keeps_dab(template), template.textbook_stains
        if keep_dab or self.check_darkening:
            stains = measure_staining(sample, macenko_stains, stains).stains

        def transfer(move: float, stretch: float) -> LabTransfer:
            """L* always falls with more stain, but where hues move far, the mean level can rise all the same."""
            gains = wanted ** np.array([1, stretch, stretch])
            hue = move * target_mean[1:] + (1 - move) * source_mean[1:]
            shifts = np.array([lightness, *hue]) - gains * source_mean
            lowest, highest = source_mean - 2.5 * source_spread, source_mean + 2.5 * source_spread
            lowest[0], highest[0] = _lightness_range(source_mean[0], source_spread[0], gains[0], shifts[0])
            return LabTransfer(
                source_glass=sample.glass,
                target_glass=template.glass,
                gains=as_triple(gains),
                shifts=as_triple(shifts),
                stretched=(as_triple(lowest), as_triple(highest)),
                kept_stains=(as_triple(stains[0]), as_triple(stains[1])) if keep_dab else None,
            )

        if not self.check_darkening:
            return transfer(1, 1)
        real = [stains, template.textbook_stains]
        move = boldest_share(partial(transfer, stretch=0), sample.glass, real)
        return transfer(move, boldest_share(partial(transfer, move), sample.glass, real))


def _restore_dab(before: Floats, after: Floats, stains: tuple[Triple, Triple]) -> Floats:
    """`after`, with the DAB of `before`, and without negative hematoxylin, which would cancel some of it."""
    separate = unmixing(np.array(stains))
    had, has = mix(before, separate), mix(after, separate)
    missing = had - has
    missing[:, 0] = np.maximum(np.minimum(had[:, 0], 0) - has[:, 0], 0)
    restored: Floats = after + mix(missing, np.array(stains))
    return restored


def _moments(colors: TissueColors) -> tuple[Floats, Floats]:
    """In CIELAB, as if the glass were pure white."""
    rgb = colors.pixels.astype(np.float32, order="F")
    lab = to_lab(rgb * like(rgb, np.divide(255, colors.glass))).T.astype(float)
    mean = lab.sum(axis=1) / lab.shape[1]
    return mean, np.sqrt(np.maximum(np.vecdot(lab, lab) / lab.shape[1] - mean**2, 1e-6))


_template_moments = lru_cache(maxsize=256)(_moments)


def _lightness_range(mean: float, spread: float, gain: float, shift: float) -> tuple[float, float]:
    """The widest range around the mean whose ends leave room to fade to black and to glass."""
    top, levels = _GLASS_LIGHTNESS, _LIGHTNESSES
    mapped = gain * levels + shift
    usable = (mapped >= _FLATTEST * levels) & (top - mapped >= _FLATTEST * (top - levels))
    usable &= (levels >= (mean - 2 * spread)) & (levels <= min(mean + spread, top - (top - mean) / 2))
    if not usable.any():
        middle = float(np.clip(mean, 1, top - 1))
        return middle, middle
    return float(levels[usable][0]), float(levels[usable][-1])
