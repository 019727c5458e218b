"""The options and presets."""

from typing import TYPE_CHECKING, ClassVar

from pydantic import Field

from stainsvc.methods.presets import Presets
from stainsvc.methods.tiling import Tiling
from stainsvc_plugins.mixture.method import MixtureNormalizer, MixtureTransform
from stainsvc_plugins.mixture.trainer import MixtureTrainer

if TYPE_CHECKING:
    from stainsvc_plugins.mixture.classes import Classifier


class ResflowTrainer(MixtureTrainer):
    presets: ClassVar[Presets] = {
        "quick": {"steps": 600, "batch": 2, "side": 32, "learning_rate": 3e-2},
        # stainlib's defaults, with half of its batch from each lab
        "paper": {
            "blocks": 16,
            "width": 128,
            "capped": True,
            "steps": 1_000_000,
            "batch": 32,
            "side": 32,
            "learning_rate": 1e-3,
            "schedule": "constant",
        },
    }

    blocks: int = Field(2, ge=1, le=32, description="Of the flow; stainlib has 16.")
    width: int = Field(8, ge=2, le=256, description="Channels within a block; stainlib has 128.")

    def classifier(self) -> "Classifier":
        from stainsvc_plugins.resflow.flow import Flow

        return Flow(self.classes, self.blocks, self.width)

    @property
    def tiling(self) -> Tiling:
        return Tiling(size=512 + 4 * self.blocks, overlap=0, halo=2 * self.blocks)


class ResflowTransform(MixtureTransform):
    options: ResflowTrainer


class Resflow(MixtureNormalizer):
    """A residual flow finds tissue classes, and each takes on the colours that it has in the target lab."""

    trainer = ResflowTrainer

    def _kind(self) -> type[ResflowTransform]:
        return ResflowTransform
