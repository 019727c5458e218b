"""Running a trained mixture."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import Field, model_validator

from stainsvc.base.arrays import Triple
from stainsvc.base.records import Array
from stainsvc.color.quantiles import percentile
from stainsvc.color.tissue import TissueColors
from stainsvc.learning.transform import NetworkNormalizer, NetworkTransform
from stainsvc.methods.model import Model
from stainsvc.slides.sample import Sample
from stainsvc_plugins.mixture.trainer import MixtureTrainer

if TYPE_CHECKING:
    from torch import nn

SOURCE_MOMENTS, TARGET_MOMENTS = "moments.source", "moments.target"
"""Among the weights: (2, classes, 3) means and spreads."""
SOURCE_RANGE = "range.source"

_LEAST_RANGE = 0.1  # OD


def density_range(tissue: TissueColors) -> float:
    """The mean OD that a classifier is shown as 1; glass is 0. The very darkest pixel would be a speck of dirt."""
    return max(round(float(percentile(tissue.density.mean(axis=1), 99)), 4), _LEAST_RANGE)


class MixtureTransform(NetworkTransform):
    """A subclass narrows the type of `options`."""

    options: MixtureTrainer
    glass: Triple
    """The same as `source_glass`. This network depends on it, and so cannot be shared with slides of another."""
    density_range: float
    source_moments: Array
    target_moments: Array

    @model_validator(mode="after")
    def _has_moments_for_each_class(self) -> Self:
        if not self.source_moments.shape == self.target_moments.shape == (2, self.options.classes, 3):
            raise ValueError("moments must be (2, classes, 3)")
        return self

    def network(self) -> "nn.Module":
        from stainsvc_plugins.mixture.transfer import Transfer

        return Transfer(self)


class MixtureNormalizer(NetworkNormalizer):
    trainer: ClassVar[type[MixtureTrainer]]

    moments: Literal["lab", "slide"] = Field(
        "lab", description="Slide measures each slide's own classes, and so evens out differences within the lab."
    )

    @abstractmethod
    def _kind(self) -> type[MixtureTransform]: ...

    def fit(self, sample: Sample, model: Model) -> MixtureTransform:
        options = self.trainer.from_user("The model", model.options)
        shape, glass = (2, options.classes, 3), model.source.glass_of(sample)
        fields: dict[str, Any] = {"grid": options.tiling, "precision": self.precision, "options": options}
        transform = self._kind().of(
            sample,
            model,
            glass=glass,
            density_range=model.weight(SOURCE_RANGE, (1,)).item(),
            source_moments=model.weight(SOURCE_MOMENTS, shape),
            target_moments=model.weight(TARGET_MOMENTS, shape),
            **fields,
        )
        if self.moments == "lab" or not sample.has_tissue or not sample.patches:
            return transform
        from stainsvc_plugins.mixture.transfer import with_own_moments

        own_range = density_range(TissueColors(pixels=sample.pixels, glass=glass))
        return with_own_moments(transform.model_copy(update={"density_range": own_range}), sample.patches)
