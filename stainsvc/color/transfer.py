"""Restaining: separate two stains, scale them, and put them back in other colours."""

import numpy as np

from stainsvc.base.arrays import Floats, Triple, mix
from stainsvc.color.colormap import ColorMap
from stainsvc.color.density import from_density, to_density
from stainsvc.color.stains import concentrations

_ONSET = 0.1  # OD; about 23 levels below glass


class StainTransfer(ColorMap):
    source_glass: Triple
    target_glass: Triple
    source_stains: tuple[Triple, Triple]
    target_stains: tuple[Triple, Triple]
    gains: tuple[float, float]
    """What each stain's concentration is multiplied by."""
    residual_gain: float = 1
    """The same for what the two stains do not explain, such as blood, pigment and ink."""

    def map_colors(self, rgb: Floats) -> Floats:
        density = to_density(rgb, self.source_glass)
        source = np.array(self.source_stains)
        target = np.array(self.target_stains) * np.array(self.gains)[:, np.newaxis]
        amounts = concentrations(density, source)
        change = mix(amounts, target - self.residual_gain * source) + (self.residual_gain - 1) * density
        return restain(density, change, self.target_glass)


def restain(density: Floats, change: Floats, glass: Triple) -> Floats:
    """The levels, under `glass`, of (N, 3) densities with a change added as far as that is safe."""
    # Darkening sets in gradually, or noise and uneven light on glass would be amplified into stain.
    onset = (density.max(axis=1, keepdims=True) / _ONSET).clip(0, 1) ** 2
    change = np.minimum(change, change * onset)
    # A residual can pull a channel below 0, where more stain would let more light through.
    return from_density(np.maximum(density + change, density.clip(-np.inf, 0)), glass)
