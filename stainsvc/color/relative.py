"""Colour maps that work on the light relative to glass, so that one lab's model suits slides of any lighting."""

from abc import abstractmethod

import numpy as np

from stainsvc.base.arrays import Floats, Triple
from stainsvc.color.colormap import ColorMap

_FADE = 0.05  # of the glass's light; a colour so much brighter in every channel holds no stain, and is only relit


class RelativeMap(ColorMap):
    source_glass: Triple
    target_glass: Triple

    @abstractmethod
    def map_light(self, light: Floats) -> Floats:
        """Map (N, 3) levels divided by the glass's, so that glass is 1. It must stay 1."""

    def map_colors(self, rgb: Floats) -> Floats:
        light = np.maximum(rgb, 1) / self.source_glass
        weight = np.clip(1 + (1 - light.min(axis=1, keepdims=True)) / _FADE, 0, 1)
        levels: Floats = (light + weight * (self.map_light(light) - light)) * self.target_glass
        return levels
