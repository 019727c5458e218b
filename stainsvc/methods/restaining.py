"""What all methods that separate stains have in common. They differ only in how they find the vectors."""

from abc import abstractmethod
from functools import lru_cache

import numpy as np
from pydantic import Field

from stainsvc.base.arrays import Floats, as_triple
from stainsvc.color.estimation import macenko_stains
from stainsvc.color.staining import Staining, measure_staining
from stainsvc.color.stains import angle_between, concentrations, spread_apart
from stainsvc.color.tissue import Stain, TissueColors
from stainsvc.color.transfer import StainTransfer
from stainsvc.methods.normalizer import Normalizer
from stainsvc.methods.template import Template
from stainsvc.slides.sample import Sample

_DARKEST = 1.75  # times the template's median OD; the densest lymph nodes come near it
_LEAST_REAL_ANGLE = 30  # degrees between hematoxylin and the other stain
_BRIGHTNESS = np.array([0.45, 0.35, 0.2])  # the weight of each channel's OD; most of the light left in tissue is red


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
        gains = source.gains_to(target)
        if template.stain is Stain.HE:
            gains *= min(1, _headroom(gains, source.stains, target.stains, sample, template))
        gains = np.clip(gains, 1 / self.max_gain, self.max_gain)
        keep_dab = template.stain is Stain.DAB and not self.rescale_dab
        if keep_dab:
            gains[1] = 1
        if sample.lone_stain is None:
            even = 1.0 if keep_dab else float(np.sqrt(gains.prod()))
            gains = _darkening_gains(gains, even, source.stains, target.stains, sample)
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


def _headroom(gains: Floats, source: Floats, target: Floats, sample: Sample, template: Template) -> float:
    """By what factor the gains could grow before typical tissue is far darker than the template's.

    Where single nuclei are not resolved, as at low power, the densest pixels are hardly denser than the
    rest, and matching them to the template's nuclei would turn all of the tissue nearly black.
    """
    restained = concentrations(sample.density[:4096], source) @ (gains * target.sum(axis=1))
    return float(_DARKEST * np.median(template.density[:4096].sum(axis=1)) / max(np.median(restained), 1e-3))


def _darkening_gains(gains: Floats, even: float, source: Floats, target: Floats, sample: Sample) -> Floats:
    """The gains, brought as near to `even` as it takes for more of either real stain to come out darker.

    Estimated stains are mixtures of the real ones. Adding real eosin therefore reads as some less
    hematoxylin, which lightens the pixel if hematoxylin's gain is much the larger, and the other way round.
    """
    real = spread_apart(macenko_stains(sample.well_stained[:20_000]), _LEAST_REAL_ANGLE)
    amounts = real @ np.linalg.pinv(source)
    for share in np.linspace(1, 0, 21):
        tempered: Floats = even * (gains / even) ** share
        restained = real + amounts @ (target * tempered[:, np.newaxis] - source)
        if (restained @ _BRIGHTNESS >= 0.2 * tempered.min() * (real @ _BRIGHTNESS)).all():
            break
    return tempered


@lru_cache(maxsize=8)
def _measure_template(method: Restaining, template: Template) -> Staining:
    return method._measure(template, template.textbook_stains)
