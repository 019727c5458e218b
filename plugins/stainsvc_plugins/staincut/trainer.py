"""The options and presets of training."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar, Literal, Self, TypeAlias

from pydantic import Field, model_validator

from stainsvc.learning.trainer import NetworkTrainer
from stainsvc.methods.lab import Lab
from stainsvc.methods.presets import Presets

if TYPE_CHECKING:
    from stainsvc.learning.learner import Learner

GeneratorName: TypeAlias = Literal["correction", "4B", "6B", "8B"]

STAGES: Mapping[GeneratorName, int] = {"correction": 0, "4B": 5, "6B": 7, "8B": 9}
"""How often each generator halves a tile."""

TRANSPORT = "transport.matrix"
"""Among the weights of a `correction`, the map that it corrects."""


class StainCutTrainer(NetworkTrainer):
    presets: ClassVar[Presets] = {
        "quick": {"generator": "correction", "width": 16, "steps": 1500, "batch": 8, "side": 32, "learning_rate": 1e-3},
        # 30 epochs of 9,000 patches
        "paper": {"generator": "4B", "width": 64, "steps": 67_500, "batch": 4, "side": 512, "learning_rate": 2e-4},
    }

    generator: GeneratorName = Field(
        "correction", description="A small network that corrects the transport map, or one of the paper's U-Nets."
    )
    width: int = Field(16, ge=2, le=128, description="Channels of the first layers; the paper has 64.")
    gan_loss: Literal["least-squares", "log"] = Field("least-squares", description="The paper prints the log form.")
    content_weight: float = Field(1, ge=0, le=100, description="Of PatchNCE, against the GAN loss.")

    @model_validator(mode="after")
    def _side_suits_generator(self) -> Self:
        multiple = max(2 ** STAGES[self.generator], 32)  # the discriminator needs 32
        if self.side % multiple:
            raise ValueError(f"the {self.generator} generator needs a side that is a multiple of {multiple}")
        return self

    def learner(self, source: Lab, target: Lab) -> "Learner":
        from stainsvc_plugins.staincut.learners import CorrectionLearner, PaperLearner

        return CorrectionLearner(self, source, target) if self.generator == "correction" else PaperLearner(self)
