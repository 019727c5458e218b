"""The contract for each kind of method. A test class inherits one, and names its `method`."""

import atexit
import shutil
import tempfile
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import pytest

from stainsvc.color.transform import Transform
from stainsvc.methods.contract.any_method import MethodContract, check_options
from stainsvc.methods.contract.scans import SOURCE, TARGET, picture, sample_of, section
from stainsvc.methods.lab import Lab
from stainsvc.methods.model import Look, Model
from stainsvc.methods.normalizer import ModelNormalizer, Normalizer
from stainsvc.methods.template import Template
from stainsvc.methods.trainer import Run, Trainer
from stainsvc.slides.sample import Sample


class NormalizerContract(MethodContract):
    @classmethod
    def fit(cls, sample: Sample, template: Template | None = None) -> Transform:
        normalizer = cls.normalizer()
        assert isinstance(normalizer, Normalizer), "use ModelNormalizerContract for a method that takes a model"
        return normalizer.fit(sample, template or _template())

    def test_a_template_from_a_file_gives_the_same_transform(self) -> None:
        restored = Template.from_bytes(_template().to_bytes(), "template")
        assert self.fit(sample_of(picture()), restored) == self.fitted()[0]


class ModelNormalizerContract(MethodContract):
    training: ClassVar[Mapping[str, Any]] = {}
    """Options for its trainer, with which it takes a second or two."""

    @classmethod
    def train(cls, source: Lab, target: Lab) -> Model:
        """From three paired slides of each lab. A method without a trainer overrides this."""
        trainer = cls._trainer()
        learned = trainer.train(source, target, Run(device="cpu"))
        return Model(
            method=cls.method,
            options=trainer.model_dump(mode="json"),
            source=Look.of(source),
            target=Look.of(target),
            pixel_size=learned.pixel_size,
            weights=learned.weights,
        )

    @classmethod
    @cache
    def model(cls) -> Model:
        return cls.train(*_labs())

    @classmethod
    def fit(cls, sample: Sample, model: Model | None = None) -> Transform:
        return cls._normalizer().fit(sample, model or cls.model())

    def test_the_trainers_options_are_documented_and_its_presets_are_valid(self) -> None:
        if self._normalizer().trainer is None:
            pytest.skip("it has no trainer")
        trainer = self._trainer()
        check_options(trainer)
        for values in trainer.presets.values():
            type(trainer).model_validate(values)

    def test_training_again_gives_the_same_model(self) -> None:
        assert self.train(*_labs()).digest == self.model().digest

    def test_a_model_from_a_file_gives_the_same_transform(self) -> None:
        restored = Model.from_bytes(self.model().to_bytes(), "model")
        assert restored.digest == self.model().digest
        assert self.fit(sample_of(picture()), restored) == self.fitted()[0]

    @classmethod
    def _normalizer(cls) -> ModelNormalizer:
        normalizer = cls.normalizer()
        assert isinstance(normalizer, ModelNormalizer), "use NormalizerContract for a method that takes a template"
        return normalizer

    @classmethod
    def _trainer(cls) -> Trainer:
        kind = cls._normalizer().trainer
        assert kind, "the method has no trainer, so its test class must override `train`"
        return kind.model_validate({**next(iter(kind.presets.values()), {}), **cls.training})


@cache
def _template() -> Template:
    return Template.create([TARGET.scan(section(1))])


@cache
def _labs() -> tuple[Lab, Lab]:
    folder = Path(tempfile.mkdtemp(prefix="stainsvc-contract-"))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return SOURCE.lab(folder / "source"), TARGET.lab(folder / "target")
