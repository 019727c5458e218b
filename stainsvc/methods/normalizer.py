"""The contracts that normalizer plugins fulfil."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

from pydantic import Field

from stainsvc.base.records import Record
from stainsvc.color.tissue import Stain
from stainsvc.color.transform import Transform
from stainsvc.methods.model import Model
from stainsvc.methods.template import Template
from stainsvc.methods.trainer import Trainer
from stainsvc.slides.sample import Sample


class Method(Record):
    """A Normalizer or a ModelNormalizer, together with its options.

    A subclass declares each option as a pydantic field with a default and a description, and is registered
    under the entry-point group ``stainsvc.normalizers``. The first line of its docstring is its summary.
    """

    uses_template: ClassVar[bool] = True
    """False for a method that converts to sRGB whatever the slide shows. It is also given slides without
    tissue, its output is tagged sRGB, and QC does not compare it with the template."""

    uses_gpu: ClassVar[bool] = False
    """True if its transform gains from one. The service then gives its jobs to workers that have one."""

    is_replica: ClassVar[bool] = False
    """True for a method that reproduces another program's result, faults included. It is also given slides
    without tissue, and what QC would hold is published for review instead."""

    keeps_profile: ClassVar[bool] = False
    """True for a method without a template whose output is tagged with the source's ICC profile, not as sRGB."""

    patch_options: ClassVar[Mapping[str, Any]] = {}
    """Other defaults for fitting each patch alone, where one step would cost more than all the rest."""

    @property
    def output_suffix(self) -> str:
        """Added to the name of each output, for a result that must not pass for the normalized slide."""
        return ""

    @abstractmethod
    def fit(self, sample: Sample, goal: Any, /) -> Transform:
        """`goal` is a Template or a Model, as the subclass says."""


class Normalizer(Method):
    """A method that takes each slide to a template."""

    def check_template(self, template: Template) -> None:
        """Raise UsageError if no slide can be taken to it. That is then said once, before any is read."""

    @abstractmethod
    def fit(self, sample: Sample, template: Template) -> Transform:
        """The one transform for the whole slide. The same arguments must give the same result."""


class DabKeeping(Normalizer):
    """A normalizer that changes only the counterstain of an immunostain, unless it is asked for more."""

    rescale_dab: bool = Field(False, description="Also change an immunostain's DAB, and so its positivity scores.")

    def keeps_dab(self, template: Template) -> bool:
        return template.stain is Stain.DAB and not self.rescale_dab


class ModelNormalizer(Method):
    """A method that takes one lab's slides to another lab's look, with a model that was trained for the two."""

    trainer: ClassVar[type[Trainer] | None] = None
    """None if its models are made from other models."""

    @abstractmethod
    def fit(self, sample: Sample, model: Model) -> Transform:
        """The one transform for the whole slide, which may have no tissue. `model` names this method."""
