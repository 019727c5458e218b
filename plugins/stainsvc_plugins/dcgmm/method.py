"""The options and presets."""

from typing import TYPE_CHECKING, ClassVar, Literal

from pydantic import Field

from stainsvc.methods.presets import Presets
from stainsvc.methods.tiling import Tiling
from stainsvc_plugins.mixture.method import MixtureNormalizer, MixtureTransform
from stainsvc_plugins.mixture.trainer import MixtureTrainer

if TYPE_CHECKING:
    from stainsvc_plugins.mixture.classes import Classifier


class DcgmmTrainer(MixtureTrainer):
    presets: ClassVar[Presets] = {
        "quick": {"steps": 1000, "batch": 2, "side": 48, "learning_rate": 1e-2},
        # The authors' code sets no practical end, so this is StainCUT's 30 epochs of 9,000 patches.
        "paper": {
            "network": "deep",
            "width": 32,
            "capped": True,
            "steps": 270_000,
            "batch": 1,
            "side": 512,
            "learning_rate": 1e-4,
            "schedule": "constant",
        },
    }

    side: int = Field(256, ge=8, le=2048, multiple_of=4, description="Of a training tile, in pixels.")
    network: Literal["shallow", "deep"] = Field("shallow", description="Three layers, or the authors' nine.")
    width: int = Field(8, ge=2, le=128, description="Channels of the first layer; the authors have 32.")

    def classifier(self) -> "Classifier":
        from stainsvc_plugins.dcgmm.networks import Deep, Shallow

        return (Deep if self.network == "deep" else Shallow)(self.width, self.classes)

    @property
    def tiling(self) -> Tiling:
        halo, alignment = (20, 4) if self.network == "deep" else (2, 1)
        return Tiling(size=512 + 2 * halo, overlap=0, halo=halo, alignment=alignment)


class DcgmmTransform(MixtureTransform):
    options: DcgmmTrainer


class Dcgmm(MixtureNormalizer):
    """A convolutional network finds tissue classes, and each takes on the colours that it has in the target lab."""

    trainer = DcgmmTrainer

    def _kind(self) -> type[DcgmmTransform]:
        return DcgmmTransform
