"""One training step: both generators first, then both discriminators."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar

import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional
from torch.optim import Optimizer

from stainsvc.color.transport import TransportMap, learn_transport
from stainsvc.learning.feeding import TileFeed
from stainsvc.learning.freezing import STATISTICS_TILES, frozen_statistics
from stainsvc.learning.gan import discriminator_loss, gan_adam, generator_loss, patch_gan
from stainsvc.learning.learner import Learner
from stainsvc.learning.tensors import weights_of
from stainsvc.methods.lab import Lab
from stainsvc_plugins.staincut.generators import Correction
from stainsvc_plugins.staincut.trainer import TRANSPORT
from stainsvc_plugins.staingan.resnet import make_resnet
from stainsvc_plugins.staingan.trainer import StainGanTrainer


class ImagePool(nn.Module):
    """Once it is full, it swaps half of the images that it is given for earlier ones."""

    images: Tensor
    count: Tensor

    def __init__(self, size: int, side: int) -> None:
        super().__init__()
        self.register_buffer("images", torch.zeros(size, 3, side, side))
        self.register_buffer("count", torch.tensor(0))

    def forward(self, made: Tensor) -> Tensor:
        shown, size, count = made.detach().to(self.images.dtype, copy=True), len(self.images), int(self.count)
        for image in shown if size else ():
            if count < size:
                self.images[count] = image
                count += 1
            elif (place := int(torch.randint(2 * size, ()))) < size:
                self.images[place], image[:] = image, self.images[place].clone()
        self.count.fill_(count)
        return shown


class CycleLearner(Learner):
    """In each pair of networks, the first is for the way to the target lab, and the second for the way back."""

    margin: ClassVar[int] = 0
    """Pixels at a tile's edge that need not come back."""

    def __init__(
        self, options: StainGanTrainer, generator: Callable[[], nn.Module], discriminator: Callable[[], nn.Module]
    ) -> None:
        super().__init__()
        self.options = options
        self.generators = nn.ModuleList(generator() for _ in range(2))
        self.discriminators = nn.ModuleList(discriminator() for _ in range(2))
        self.pools = nn.ModuleList(ImagePool(options.pool, options.side) for _ in range(2))

    def optimizers(self, learning_rate: float) -> Sequence[Optimizer]:
        return [gan_adam(networks.parameters(), learning_rate) for networks in (self.generators, self.discriminators)]

    def losses(self, source: Tensor, target: Tensor) -> Iterator[dict[str, Tensor]]:
        options, (there, back) = self.options, self.generators
        made = there(source), back(target)
        cycle = self._error(back(made[0]), source) + self._error(there(made[1]), target)
        fooling = torch.add(*map(generator_loss, self.discriminators, made))
        terms = {"generator": fooling, "cycle": options.cycle_weight * cycle}
        if options.identity_weight:
            identity = self._error(there(target), target) + self._error(back(source), source)
            terms["identity"] = options.identity_weight * identity
        yield terms
        shown = [pool(images) for pool, images in zip(self.pools, made, strict=True)]
        yield {"discriminator": torch.add(*map(discriminator_loss, self.discriminators, (target, source), shown))}

    def _error(self, images: Tensor, wanted: Tensor) -> Tensor:
        inside = slice(self.margin, self.options.side - self.margin)
        return functional.l1_loss(images[..., inside, inside].float(), wanted[..., inside, inside])


class PaperLearner(CycleLearner):
    def __init__(self, options: StainGanTrainer) -> None:
        super().__init__(options, lambda: make_resnet(options.width, options.blocks), lambda: patch_gan(options.width))
        for module in self.modules():
            if isinstance(module, nn.Conv2d | nn.ConvTranspose2d):
                nn.init.normal_(module.weight, std=0.02)
                nn.init.zeros_(module.get_parameter("bias"))

    def weights(self, feed: TileFeed) -> dict[str, NDArray[Any]]:
        tiles = feed.survey(feed.source, STATISTICS_TILES)
        return weights_of(self.generators[0]) | frozen_statistics(self.generators[0], tiles)


class CorrectionLearner(CycleLearner):
    """Its cycle runs between the target lab and the source lab as the transport map leaves it."""

    margin = 3  # there the filter sees padding, whose gradient on CUDA differs from run to run

    def __init__(self, options: StainGanTrainer, source: Lab, target: Lab) -> None:
        width = options.width
        super().__init__(options, lambda: Correction(width), lambda: patch_gan(width, halvings=2, normalized=False))
        self.source_colors: TransportMap = learn_transport(source.pooled, target.pooled, options.seed)

    def weights(self, feed: TileFeed) -> dict[str, NDArray[Any]]:
        return weights_of(self.generators[0]) | {TRANSPORT: self.source_colors.matrix}
