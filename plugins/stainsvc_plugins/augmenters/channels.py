"""Augmenters that know nothing of stains."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from stainsvc.base.arrays import Floats, Pixels, Triple, as_triple, like, mix
from stainsvc.color.jitter import Jitter
from stainsvc.methods.augmenter import Augmenter
from stainsvc.methods.presets import Presets
from stainsvc_plugins.augmenters.spaces import from_hsv, to_hsv

_LUMA = np.repeat([[0.2125], [0.7154], [0.0721]], 3, axis=1)


class RgbJitter(Jitter):
    gains: Triple
    shifts: Triple
    """In levels."""

    def map_colors(self, rgb: Floats) -> Floats:
        levels: Floats = rgb * like(rgb, self.gains) + like(rgb, self.shifts)
        return levels


class GreyJitter(RgbJitter):
    def map_colors(self, rgb: Floats) -> Floats:
        return super().map_colors(mix(rgb, _LUMA))


class HsvJitter(Jitter):
    gains: Triple
    shifts: Triple

    def map_colors(self, rgb: Floats) -> Floats:
        return from_hsv(to_hsv(rgb) * like(rgb, self.gains) + like(rgb, self.shifts))


class Rgb(Augmenter):
    """Scales and shifts red, green and blue, each on its own."""

    presets: ClassVar[Presets] = {
        "light": {"gain": 0.1, "shift": 0.05},
        "medium": {"gain": 0.2, "shift": 0.1},
        "strong": {"gain": 0.4, "shift": 0.2},
    }

    gain: float = Field(0.2, ge=0, le=1, description="Each channel is multiplied by 1 plus or minus up to this.")
    shift: float = Field(0.1, ge=0, le=1, description="The most that is added or taken, where white is 1.")

    def draw(self, random: np.random.Generator, pixels: Pixels, fit: None) -> RgbJitter:
        gains, shifts = random.uniform(-1, 1, (2, 3))
        return RgbJitter(gains=as_triple(1 + self.gain * gains), shifts=as_triple(255 * self.shift * shifts))


class Grayscale(Augmenter):
    """Turns to grey, in three equal channels, and varies contrast and brightness."""

    presets: ClassVar[Presets] = {
        "light": {"gain": 0.1, "shift": 0.1},
        "medium": {"gain": 0.2, "shift": 0.2},
        "strong": {"gain": 0.3, "shift": 0.3},
    }

    gain: float = Field(0.2, ge=0, le=1, description="Grey is multiplied by 1 plus or minus up to this.")
    shift: float = Field(0.2, ge=0, le=1, description="The most that is added or taken, where white is 1.")

    def draw(self, random: np.random.Generator, pixels: Pixels, fit: None) -> GreyJitter:
        gain, shift = random.uniform(-1, 1, (2, 1)).repeat(3, axis=1)
        return GreyJitter(gains=as_triple(1 + self.gain * gain), shifts=as_triple(255 * self.shift * shift))


class Hsv(Augmenter):
    """Turns the hue, and scales saturation and brightness."""

    presets: ClassVar[Presets] = {
        "light": {"hue": 0.02, "saturation": 0.15, "value": 0.05},
        "medium": {"hue": 0.05, "saturation": 0.3, "value": 0.1},
        "strong": {"hue": 0.5, "saturation": 0.6, "value": 0.2},
    }

    hue: float = Field(0.05, ge=0, le=0.5, description="The most that hues turn either way; 1 is a full circle.")
    saturation: float = Field(0.3, ge=0, le=1, description="Saturation is multiplied by 1 plus or minus up to this.")
    value: float = Field(0.1, ge=0, le=1, description="Brightness is multiplied by 1 plus or minus up to this.")

    def draw(self, random: np.random.Generator, pixels: Pixels, fit: None) -> HsvJitter:
        hue, saturation, value = random.uniform(-1, 1, 3) * (self.hue, self.saturation, self.value)
        return HsvJitter(gains=(1, 1 + saturation, 1 + value), shifts=(hue, 0, 0))
