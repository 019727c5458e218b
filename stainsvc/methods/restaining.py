"""What all methods that separate stains have in common. They differ only in how they find the vectors."""

from abc import abstractmethod
from functools import lru_cache

import numpy as np
from pydantic import Field

from stainsvc.base.arrays import Floats, as_triple
from stainsvc.color.darkening import boldest_share, shortfall
from stainsvc.color.quantiles import percentile
from stainsvc.color.staining import Staining, measure_staining
from stainsvc.color.stains import angle_between, concentrations, spread_apart, unit
from stainsvc.color.tissue import Stain, TissueColors
from stainsvc.color.transfer import StainTransfer
from stainsvc.methods.normalizer import DabKeeping
from stainsvc.methods.template import Template
from stainsvc.slides.sample import Sample

_MOST_PARTING = 2  # times their angle; pulling two similar stains further apart amplifies any stray hue
_DARKEST = 1.75  # times the template's median OD; the densest lymph nodes come near it


class Restaining(DabKeeping):
    """Subclass this and write `estimate_stains`."""

    strength_percentile: float | None = Field(
        None, ge=50, le=100, description="Of each stain's concentration, to be matched. Without one, its dense mean is."
    )
    max_gain: float = Field(3.0, ge=1, le=100, description="The most that a stain is multiplied or divided by.")
    keep_residual: bool = Field(True, description="Keep what the two stains do not explain, such as blood and pigment.")

    @abstractmethod
    def estimate_stains(self, density: Floats, textbook: Floats) -> Floats:
        """The (2, 3) stain matrix of shuffled (N, 3) tissue densities; `textbook` is the one to expect."""

    def fit(self, sample: Sample, template: Template) -> StainTransfer:
        keep_dab = self.keeps_dab(template)
        target = _measure_template(self, template)
        source = self._measure(sample, template, target.stains, angle_between(*target.stains) / _MOST_PARTING)
        gains = source.gains_to(target)
        if template.stain is Stain.HE:
            gains *= min(1, _headroom(gains, source.stains, target.stains, sample, template))
        gains = np.clip(gains, 1 / self.max_gain, self.max_gain)
        residual_gain = (1.0 if keep_dab else min(1.0, *gains)) if self.keep_residual else 0.0
        wanted = target.stains * gains[:, np.newaxis]
        if keep_dab:  # in another hue, a scoring program would read another amount of it
            wanted[1] = source.stains[1]
        lacking = shortfall(sample.textbook_stains, source.stains, wanted, residual_gain)
        if keep_dab:
            lacking[1] = 0

        def transfer(share: float) -> StainTransfer:
            stains = wanted + (1 - share) * lacking
            return StainTransfer(
                source_glass=sample.glass,
                target_glass=template.glass,
                source_stains=(as_triple(source.stains[0]), as_triple(source.stains[1])),
                target_stains=(as_triple(unit(stains[0])), as_triple(unit(stains[1]))),
                gains=np.linalg.norm(stains, axis=1).round(12).tolist(),
                residual_gain=residual_gain,
            )

        return transfer(boldest_share(transfer, sample.glass, [sample.textbook_stains]))

    def _measure(self, colors: TissueColors, template: Template, stand_ins: Floats, least_angle: float = 0) -> Staining:
        def estimate(density: Floats) -> Floats:
            return spread_apart(self.estimate_stains(density, colors.textbook_stains), least_angle, density)

        # In an immunostain, either stain may be in so few pixels that the noise in all the others would outweigh them.
        power = 2 if template.stain is Stain.DAB else 1
        keep_dab = self.keeps_dab(template)
        return measure_staining(colors, estimate, stand_ins, self.strength_percentile, keep_dab=keep_dab, power=power)


def _headroom(gains: Floats, source: Floats, target: Floats, sample: Sample, template: Template) -> float:
    """By what factor the gains could grow before typical tissue is far darker than the template's.

    Where single nuclei are not resolved, as at low power, the densest pixels are hardly denser than the
    rest, and matching them to the template's nuclei would turn all of the tissue nearly black.
    """
    restained = concentrations(sample.density[:4096], source) @ (gains * target.sum(axis=1))
    return float(
        _DARKEST * percentile(template.density[:4096].sum(axis=1), 50) / np.maximum(percentile(restained, 50), 1e-3)
    )


@lru_cache(maxsize=256)  # the augmenter `labs` goes through many
def _measure_template(method: Restaining, template: Template) -> Staining:
    return method._measure(template, template, template.textbook_stains)
