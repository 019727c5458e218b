"""What all methods that separate stains have in common. They differ only in how they find the vectors."""

from abc import abstractmethod
from functools import lru_cache

import numpy as np
from pydantic import Field

from stainsvc.base.arrays import Floats, as_triple
from stainsvc.color.staining import Staining, measure_staining
from stainsvc.color.stains import angle_between, spread_apart
from stainsvc.color.tissue import Stain, TissueColors
from stainsvc.color.transfer import StainTransfer
from stainsvc.methods.normalizer import Normalizer
from stainsvc.methods.template import Template
from stainsvc.slides.sample import Sample


class Restaining(Normalizer):
    """Subclass this and write `estimate_stains`."""

    strength_percentile: float = Field(
        99.0, ge=50, le=100, description="The percentile of each stain's concentration that is matched."
    )
    max_gain: float = Field(3.0, ge=1, le=100, description="The most that a stain is multiplied or divided by.")
    keep_residual: bool = Field(True, description="Keep what the two stains do not explain, such as blood and pigment.")
    rescale_dab: bool = Field(False, description="Also match DAB's intensity, which changes positivity scores.")

    @abstractmethod
    def estimate_stains(self, density: Floats, textbook: Floats) -> Floats:
        """The (2, 3) stain matrix of shuffled (N, 3) tissue densities; `textbook` is the one to expect."""

    def fit(self, sample: Sample, template: Template) -> StainTransfer:
        target = _measure_template(self, template)
        # Pulling two similar stains far apart amplifies noise in hue, just as a gain does in intensity.
        source = self._measure(sample, target.stains, angle_between(*target.stains) / self.max_gain)
        gains = np.clip(source.gains_to(target), 1 / self.max_gain, self.max_gain)
        if template.stain is Stain.DAB and not self.rescale_dab:
            gains[1] = 1
        return StainTransfer(
            source_glass=sample.glass,
            target_glass=template.glass,
            source_stains=(as_triple(source.stains[0]), as_triple(source.stains[1])),
            target_stains=(as_triple(target.stains[0]), as_triple(target.stains[1])),
            gains=(gains[0], gains[1]),
            keep_residual=self.keep_residual,
        )

    def _measure(self, colors: TissueColors, target_stains: Floats, least_angle: float = 0) -> Staining:
        def estimate(density: Floats) -> Floats:
            return spread_apart(self.estimate_stains(density, colors.textbook_stains), least_angle)

        return measure_staining(colors, estimate, target_stains, self.strength_percentile)


@lru_cache(maxsize=8)
def _measure_template(method: Restaining, template: Template) -> Staining:
    return method._measure(template, template.textbook_stains)
