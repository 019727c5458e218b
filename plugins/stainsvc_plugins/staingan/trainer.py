"""The options and presets of training."""

from typing import TYPE_CHECKING, ClassVar, Literal

from pydantic import Field

from stainsvc.learning.trainer import NetworkTrainer
from stainsvc.methods.lab import Lab
from stainsvc.methods.presets import Presets

if TYPE_CHECKING:
    from stainsvc.learning.learner import Learner


class StainGanTrainer(NetworkTrainer):
    presets: ClassVar[Presets] = {
        "quick": {"steps": 1200, "batch": 8, "side": 32, "learning_rate": 1e-3},
        # 30 epochs of 9,000 patches
        "paper": {
            "generator": "resnet",
            "width": 64,
            "identity_weight": 5,
            "pool": 50,
            "steps": 135_000,
            "batch": 2,
            "side": 384,
            "learning_rate": 2e-4,
        },
    }

    side: int = Field(256, ge=32, le=2048, multiple_of=4, description="Of a training tile, in pixels.")
    generator: Literal["correction", "resnet"] = Field(
        "correction", description="StainCUT's small network that corrects the transport map, or the paper's."
    )
    width: int = Field(16, ge=2, le=128, description="Channels of the first layers; the paper has 64.")
    blocks: int = Field(9, ge=1, le=16, description="Residual blocks of the resnet.")
    cycle_weight: float = Field(10, ge=0, le=100, description="Of the error after going there and back.")
    identity_weight: float = Field(0, ge=0, le=100, description="Of the change to tiles that have the look already.")
    pool: int = Field(0, ge=0, le=200, description="Earlier results that each discriminator may be shown again.")

    def learner(self, source: Lab, target: Lab) -> "Learner":
        from stainsvc_plugins.staingan.learners import CorrectionLearner, PaperLearner

        return CorrectionLearner(self, source, target) if self.generator == "correction" else PaperLearner(self)
