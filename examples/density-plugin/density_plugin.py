import numpy as np
from pydantic import Field

import stainsvc


class ScaleDensity(stainsvc.ColorMap):
    source_glass: tuple[float, float, float]
    target_glass: tuple[float, float, float]
    gains: tuple[float, float, float]

    def map_colors(self, rgb):
        return self.target_glass * (np.maximum(rgb, 1) / self.source_glass) ** self.gains


class MeanDensity(stainsvc.Normalizer):
    """Matches the tissue's mean optical density in each channel."""

    strength: float = Field(1.0, ge=0, le=1, description="0 only corrects the glass; 1 matches in full.")

    def fit(self, sample, template):
        gains = (template.density.mean(axis=0).clip(0.05) / sample.density.mean(axis=0).clip(0.05)) ** self.strength
        return ScaleDensity(source_glass=sample.glass, target_glass=template.glass, gains=tuple(gains))
