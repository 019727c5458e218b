from functools import lru_cache

import numpy as np
from pydantic import Field

from stainsvc.base.arrays import Floats, Triple, mix
from stainsvc.base.records import Array
from stainsvc.color.colormap import ColorMap
from stainsvc.color.counterstain import Adjustable
from stainsvc.color.curves import GRID, bounded, changes, matching, quantiles
from stainsvc.color.density import from_density, to_density
from stainsvc.methods.normalizer import DabKeeping
from stainsvc.methods.template import Template
from stainsvc.slides.sample import Sample

_template_tissue = lru_cache(maxsize=8)(Adjustable.of)


class ChannelCurves(ColorMap):
    source_glass: Triple
    target_glass: Triple
    curves: Array = Field(repr=False)
    """For red, green and blue."""
    part: Array
    """Of a pixel's density that they apply to."""

    def map_colors(self, rgb: Floats) -> Floats:
        density = to_density(rgb, self.source_glass)
        return from_density(density + changes(self.curves, mix(density, self.part)), self.target_glass)


class Histogram(DabKeeping):
    """Gives the tissue the template's histogram in each of red, green and blue."""

    max_gain: float = Field(3.0, ge=1, le=100, description="The most that contrast is multiplied or divided by.")

    def fit(self, sample: Sample, template: Template) -> ChannelCurves:
        keep_dab = self.keeps_dab(template)
        source, target = Adjustable.of(sample, keep_dab), _template_tissue(template, keep_dab)
        curves = np.tile(GRID, (3, 1))
        if len(source.density) and len(target.density):
            for channel in range(3):
                curves[channel] = matching(*(quantiles(each.density[:, channel]) for each in (source, target)))
        return ChannelCurves(
            source_glass=sample.glass,
            target_glass=template.glass,
            curves=bounded(curves, 1 / self.max_gain, self.max_gain).round(5),
            part=source.part,
        )
