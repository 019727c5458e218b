"""Running a trained StainGAN model."""

from typing import TYPE_CHECKING

from stainsvc.learning.transform import NetworkNormalizer, NetworkTransform
from stainsvc.methods.model import Model
from stainsvc.methods.tiling import Tiling
from stainsvc.slides.sample import Sample
from stainsvc_plugins.staincut import StainCut
from stainsvc_plugins.staingan.trainer import StainGanTrainer

if TYPE_CHECKING:
    from torch import nn

_STRIDE = 768  # pixels; each of the paper's outer layers then takes 230 MB


class StainGanTransform(NetworkTransform):
    width: int
    blocks: int

    def network(self) -> "nn.Module":
        from stainsvc_plugins.staingan.resnet import make_resnet

        return make_resnet(self.width, self.blocks)


class StainGan(NetworkNormalizer):
    """A network that learns one lab's look from another's together with the way back, on unpaired slides."""

    trainer = StainGanTrainer

    def fit(self, sample: Sample, model: Model) -> NetworkTransform:
        options = StainGanTrainer.from_user("The model", model.options)
        if options.generator == "correction":  # trained another way, but the same network
            shape = options.model_dump(include={"generator", "width"})
            return StainCut(**self.model_dump()).fit(sample, model.model_copy(update={"options": shape}))
        halo = 16 + 8 * options.blocks  # all that the network can see, so that tiles join exactly
        grid = Tiling(size=_STRIDE + 2 * halo, overlap=0, halo=halo, alignment=4)
        shape = options.model_dump(include={"width", "blocks"})
        return StainGanTransform.of(sample, model, grid=grid, **shape, **self.model_dump())
