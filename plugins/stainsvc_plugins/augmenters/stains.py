"""Augmenters that vary the two stains that the tissue itself shows."""

from abc import abstractmethod
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from stainsvc.base.arrays import Floats, Pixels, Triple, as_triple, at_least, like, mix, namespace
from stainsvc.color.density import from_density, to_density
from stainsvc.color.estimation import macenko_stains, vahadane_stains
from stainsvc.color.jitter import Jitter
from stainsvc.color.stains import concentrations, spread_apart, unit
from stainsvc.methods.augmenter import Augmenter, FromText
from stainsvc.methods.presets import Presets
from stainsvc.slides.sample import Sample

_ONSET = (0.05, 0.3)  # OD in the strongest channel: from noise on glass, which stays, to tissue, at about L* 80
_LEAST_ANGLE = 10  # degrees; between stains that are closer, noise decides which of them a pixel holds
_MOST_PIXELS = 20_000

_Density = Annotated[float, Field(ge=0)]
_Level = Annotated[float, Field(ge=1, le=255)]


class StainJitter(Jitter):
    glass: Triple
    stains: tuple[Triple, Triple]
    gains: tuple[float, float]
    shifts: tuple[float, float]

    def map_colors(self, rgb: Floats) -> Floats:
        density, stains = to_density(rgb, self.glass), np.asarray(self.stains)
        amounts = concentrations(density, stains)
        change = at_least(amounts * like(rgb, self.gains) + like(rgb, self.shifts), 0) - amounts
        strength = namespace(rgb).amax(density, axis=-1, keepdims=True)
        tissue = (strength.clip(*_ONSET) - _ONSET[0]) / (_ONSET[1] - _ONSET[0])
        return from_density(density + mix(change * tissue, stains), self.glass)


class Found(NamedTuple):
    glass: Triple
    stains: Floats | None
    """None without tissue."""


class StainAugmenter(Augmenter):
    """Subclass this and write `estimate_stains`."""

    presets: ClassVar[Presets] = {
        "light": {"gain": 0.1, "shift": 0.1},
        "medium": {"gain": 0.2, "shift": 0.2},
        "strong": {"gain": 0.5, "shift": 0.3},
    }

    gain: float = Field(0.2, ge=0, le=1, description="Each stain is multiplied by 1 plus or minus up to this.")
    shift: float = Field(0.2, ge=0, le=1, description="The most density that is added to a stain in tissue, or taken.")
    stains: Annotated[tuple[tuple[_Density, _Density, _Density], ...] | None, FromText] = Field(
        None, min_length=2, max_length=2, description="Two known stain vectors, such as a fit's `source_stains`."
    )
    glass: Annotated[tuple[_Level, _Level, _Level] | None, FromText] = Field(
        None, description="The known colour of glass, such as a fit's `source_glass`."
    )

    @abstractmethod
    def estimate_stains(self, density: Floats) -> Floats:
        """The (2, 3) stain matrix of shuffled (N, 3) tissue densities."""

    def fit(self, sample: Sample) -> Found:
        glass = self.glass or sample.glass
        if self.stains:
            return Found(glass, unit(np.array(self.stains)))
        if not sample.has_tissue:
            return Found(glass, None)
        return Found(glass, spread_apart(self.estimate_stains(sample.well_stained[:_MOST_PIXELS]), _LEAST_ANGLE))

    def draw(self, random: np.random.Generator, pixels: Pixels, fit: Found) -> StainJitter | None:
        if fit.stains is None:
            return None
        gains, shifts = random.uniform(-1, 1, (2, 2))
        return StainJitter(
            glass=fit.glass,
            stains=(as_triple(fit.stains[0]), as_triple(fit.stains[1])),
            gains=tuple(1 + self.gain * gains),
            shifts=tuple(self.shift * shifts),
        )


class MacenkoJitter(StainAugmenter):
    """Scales and shifts the tissue's own two stains, found by Macenko's method. Glass stays as it is."""

    def estimate_stains(self, density: Floats) -> Floats:
        return macenko_stains(density)


class VahadaneJitter(StainAugmenter):
    """Scales and shifts the tissue's own two stains, found by Vahadane's method. Glass stays as it is."""

    def estimate_stains(self, density: Floats) -> Floats:
        return vahadane_stains(density, settled=2e-4)  # closer than a patch's few pixels can tell the stains
