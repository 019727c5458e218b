"""Running a trained StainGAN model."""

from typing import TYPE_CHECKING

from pydantic import Field

from stainsvc.learning.transform import NetworkNormalizer, NetworkTransform
from stainsvc.methods.model import Model
from stainsvc.methods.tiling import Tiling
from stainsvc.slides.sample import Sample
from stainsvc_plugins.staincut.method import correction_of
from stainsvc_plugins.staingan.trainer import StainGanTrainer

if TYPE_CHECKING:
    from torch import nn

_STRIDE = 768  # pixels; each of the paper's outer layers then takes 230 MB


class StainGanTransform(NetworkTransform):
    width: int = Field(ge=2, le=128)
    blocks: int = Field(ge=1, le=16)

    def network(self) -> "nn.Module":
        from stainsvc_plugins.staingan.resnet import make_resnet

        return make_resnet(self.width, self.blocks)


class StainGan(NetworkNormalizer):
    """A network that learns one lab's look from another's together with the way back, on unpaired slides."""

    trainer = StainGanTrainer

    def fit(self, sample: Sample, model: Model) -> NetworkTransform:
        options = StainGanTrainer.from_user("The model", model.options)
        fields = {"width": options.width, **self.model_dump()}
        if options.generator == "correction":
            return correction_of(sample, model, **fields)
        halo = 16 + 8 * options.blocks  # all that the network can see, so that tiles join exactly
        grid = Tiling(size=_STRIDE + 2 * halo, overlap=0, halo=halo, alignment=4)
        return StainGanTransform.of(sample, model, grid=grid, blocks=options.blocks, **fields)
