"""The options and presets of training."""

import os
from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from pydantic import Field, PlainSerializer, PlainValidator, WithJsonSchema

from stainsvc.base.errors import UsageError
from stainsvc.color.transform import Transform
from stainsvc.color.transport import learn_transport
from stainsvc.learning.trainer import NetworkTrainer
from stainsvc.methods.lab import Lab
from stainsvc.methods.model import Model, is_same_pixel_size, resolve_model
from stainsvc.methods.normalizer import ModelNormalizer
from stainsvc.methods.presets import Presets
from stainsvc.methods.registry import make_normalizer
from stainsvc.methods.trainer import Learned, Run

if TYPE_CHECKING:
    from stainsvc.learning.learner import Learner

CHANNELS = 3, 32, 32, 3


def _loaded(value: object) -> Model | None:
    if not isinstance(value, Model | str | os.PathLike | None):
        raise ValueError("it must be a model file")
    return None if value is None else resolve_model(value)


# Recorded by its hash, so that a recipe names no file, and no checkpoint outlasts a change of teacher.
_Teacher = Annotated[
    Model | None,
    PlainValidator(_loaded),
    PlainSerializer(lambda model: model and model.digest),
    WithJsonSchema({"type": "string"}),
]


class StainNetTrainer(NetworkTrainer):
    presets: ClassVar[Presets] = {
        "quick": {"steps": 3000, "batch": 16, "side": 16, "learning_rate": 1e-2, "schedule": "cosine"},
        # 300 epochs of 9,000 patches
        "paper": {
            "optimizer": "sgd",
            "steps": 270_000,
            "batch": 10,
            "side": 256,
            "learning_rate": 1e-2,
            "schedule": "cosine",
        },
    }
    file_options: ClassVar[Collection[str]] = ("teacher",)

    teacher: _Teacher = Field(None, description="The model file to imitate. Without one, a transport map is learned.")
    optimizer: Literal["adam", "sgd"] = Field("adam", description="The paper has plain gradient descent.")

    def train(self, source: Lab, target: Lab, run: Run) -> Learned:
        if not self.teacher:
            return super().train(source, target, run)
        wanted, found = self.teacher.pixel_size, source.pixel_size
        if wanted and found and not is_same_pixel_size(wanted, found):
            raise UsageError(
                f"The teacher is for {wanted:.3g} µm a pixel, but the source slides have {found:.3g}. Choose another."
            )
        seen = *self.teacher.source.fingerprints, *self.teacher.target.fingerprints
        return replace(super().train(source, target, run), taught_by=seen)

    def learner(self, source: Lab, target: Lab) -> "Learner":
        from stainsvc_plugins.stainnet.learner import Pupil

        return Pupil(self._teaching(source, target), self.optimizer)

    def _teaching(self, source: Lab, target: Lab) -> Transform:
        if self.teacher:
            method = make_normalizer(self.teacher.method)
            if not isinstance(method, ModelNormalizer):
                raise UsageError(f"The teacher's method '{self.teacher.method}' takes no model. Choose another.")
            return method.fit(source.pooled, self.teacher)
        return learn_transport(source.pooled, target.pooled, self.seed)
