import numpy as np
from pydantic import Field

from stainsvc.base.arrays import Floats, Triple, as_triple
from stainsvc.color.colormap import ColorMap, GlassMap
from stainsvc.color.lab import from_lab, to_lab
from stainsvc.methods.normalizer import DabKeeping
from stainsvc.methods.template import Template
from stainsvc.slides.sample import Sample

_PIXELS = 20_000
_CHECKED = 4096  # pixels
_FLATTEST = 0.3  # the slope at which brightened tissue runs into glass, instead of being clipped


class LightnessGain(ColorMap):
    balance: Triple
    """Factors for red, green and blue that give glass the target's tint, and leave its L*."""
    gain: float
    source_lightness: float
    """Of glass, as L*."""
    target_lightness: float

    def map_colors(self, rgb: Floats) -> Floats:
        lab = to_lab(rgb * self.balance)
        from_glass = lab[:, 0] - self.source_lightness
        near_glass = self.target_lightness + np.maximum(_FLATTEST * from_glass, from_glass)
        lab[:, 0] = np.minimum(self.gain * lab[:, 0], near_glass)
        return from_lab(lab, ceiling=np.inf)  # a pink that leaves the gamut is clipped, and so stays pink


class Luminosity(DabKeeping):
    """Scales lightness so that the brightest parts are as light as the template's glass. Stains keep their hues."""

    percentile: float = Field(95.0, ge=50, le=100, description="The percentile of L* that is taken for white.")
    max_gain: float = Field(1.5, ge=1, le=100, description="The most that tissue is brightened, beyond its glass.")
    max_clipped: float = Field(0.03, ge=0, le=1, description="The largest share of tissue that may reach level 255.")

    def fit(self, sample: Sample, template: Template) -> LightnessGain | GlassMap:
        if self.keeps_dab(template):
            return GlassMap(source_glass=sample.glass, target_glass=template.glass)
        source, target = to_lab(np.array([sample.glass, template.glass]))
        tinted = from_lab(np.array([[source[0], *target[1:]]]), ceiling=np.inf)[0]
        balance = tinted / sample.glass
        coverage = sample.coverage
        not_glass = coverage.tissue / max(1 - coverage.ink - coverage.left_out, 1e-6)
        white = source[0]
        if not_glass > self.percentile / 100:
            tissue = to_lab(sample.pixels[:_PIXELS] * balance)[:, 0]
            white = np.clip(np.percentile(tissue, self.percentile / min(not_glass, 1)), white / self.max_gain, white)
        for gain in target[0] / np.linspace(white, source[0], 21):
            scaling = LightnessGain(
                balance=as_triple(balance), gain=gain, source_lightness=source[0], target_lightness=target[0]
            )
            # A pink saturates in red well before it is as light as glass.
            brightest = scaling.map_colors(sample.pixels[:_CHECKED].astype(float)).max(axis=1)
            if np.mean(brightest > 254) <= self.max_clipped:
                break
        return scaling
