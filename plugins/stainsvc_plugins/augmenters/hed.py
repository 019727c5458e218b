"""Tellez et al., Whole-slide mitosis detection in H&E breast histology using PHH3 as a reference, 2018."""

from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from stainsvc.base.arrays import Floats, Pixels, Triple, as_triple, like
from stainsvc.color.jitter import Jitter
from stainsvc.methods.augmenter import Augmenter
from stainsvc.methods.presets import Presets
from stainsvc_plugins.augmenters.spaces import from_hed, to_hed

_STRENGTHS = {"lighter": 0.03, "light": 0.05, "strong": 0.2}
_STAINLIB_STRENGTHS = {"lighter": 0.03, "light": 0.1, "strong": 1.0}
_USABLE = (0.05, 0.95)  # mean intensity, where white is 1


class HedJitter(Jitter):
    gains: Triple
    shifts: Triple
    """In natural-log density."""
    offset: float
    """Levels that are added before the logarithm is taken."""

    def map_colors(self, rgb: Floats) -> Floats:
        offset = like(rgb, self.offset)
        levels: Floats = from_hed(to_hed(rgb + offset) * like(rgb, self.gains) + like(rgb, self.shifts)) - offset
        return levels


class Hed(Augmenter):
    """Scales and shifts hematoxylin, eosin and DAB, separated with fixed textbook vectors (Tellez 2018)."""

    presets: ClassVar[Presets] = {
        **{name: {"gain": each, "shift": each} for name, each in _STRENGTHS.items()},
        **{
            f"stainlib-{name}": {"gain": each, "shift": each, "unit": "stainlib"}
            for name, each in _STAINLIB_STRENGTHS.items()
        },
    }

    gain: float = Field(0.05, ge=0, le=1, description="Each stain is multiplied by 1 plus or minus up to this.")
    shift: float = Field(0.05, ge=0, le=1, description="The most density that is added to a stain, or taken.")
    unit: Literal["natural", "stainlib"] = Field(
        "natural", description="Of density: -ln(I), or stainlib's -log10(I + 2), in which a shift goes much further."
    )

    def draw(self, random: np.random.Generator, pixels: Pixels, fit: None) -> HedJitter | None:
        if not _USABLE[0] <= pixels.mean() / 255 <= _USABLE[1]:
            return None
        gains, shifts = random.uniform(-1, 1, (2, 3))
        scale, offset = (np.log(10), 2 * 255) if self.unit == "stainlib" else (1, 0)
        return HedJitter(
            gains=as_triple(1 + self.gain * gains), shifts=as_triple(scale * self.shift * shifts), offset=offset
        )
