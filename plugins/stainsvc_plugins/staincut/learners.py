"""One training step: the discriminator first, then the generator with its PatchNCE heads."""

from collections.abc import Iterator, Sequence
from typing import Any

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
from stainsvc_plugins.staincut.generators import make_generator
from stainsvc_plugins.staincut.patch_nce import PatchNce
from stainsvc_plugins.staincut.trainer import TRANSPORT, StainCutTrainer

_ANCHOR_WEIGHT = 10
_ANCHOR_BLOCK = 4  # pixels a side; finer detail is free to change


class CutLearner(Learner):
    def __init__(self, options: StainCutTrainer, discriminator: nn.Module) -> None:
        super().__init__()
        self.options, self.discriminator = options, discriminator
        self.generator = make_generator(options.generator, options.width)
        self.patch_nce = PatchNce(self.generator.tap_channels, 4 * options.width)

    def optimizers(self, learning_rate: float) -> Sequence[Optimizer]:
        making = [*self.generator.parameters(), *self.patch_nce.parameters()]
        return gan_adam(self.discriminator.parameters(), learning_rate), gan_adam(making, learning_rate)

    def losses(self, source: Tensor, target: Tensor) -> Iterator[dict[str, Tensor]]:
        results, taps = self.generator.with_taps(torch.cat([source, target]))
        made, kind = results[: len(source)], self.options.gan_loss
        yield {"discriminator": discriminator_loss(self.discriminator, target, made, kind)}
        both = self.patch_nce(taps, self.generator.taps(results)) * (self.options.content_weight / 2)
        content, identity = both.view(2, -1).mean(1)
        terms = {"generator": generator_loss(self.discriminator, made, kind), "content": content, "identity": identity}
        yield terms | self._further_losses(source, made)

    def _further_losses(self, source: Tensor, made: Tensor) -> dict[str, Tensor]:
        return {}


class PaperLearner(CutLearner):
    def __init__(self, options: StainCutTrainer) -> None:
        super().__init__(options, patch_gan(options.width))
        for module in self.modules():
            if isinstance(module, nn.Conv2d | nn.ConvTranspose2d | nn.Linear):
                nn.init.xavier_normal_(module.weight, gain=0.02)
                nn.init.zeros_(module.get_parameter("bias"))

    def weights(self, feed: TileFeed) -> dict[str, NDArray[Any]]:
        tiles = feed.survey(feed.source, STATISTICS_TILES)
        return weights_of(self.generator) | frozen_statistics(self.generator, tiles)


class CorrectionLearner(CutLearner):
    def __init__(self, options: StainCutTrainer, source: Lab, target: Lab) -> None:
        super().__init__(options, patch_gan(options.width, halvings=2, normalized=False))
        self.source_colors: TransportMap = learn_transport(source.pooled, target.pooled, options.seed)

    def _further_losses(self, source: Tensor, made: Tensor) -> dict[str, Tensor]:
        """Keeps colours near the map's, or the network would drift to the one slide that is easiest to imitate."""
        return {"anchor": _ANCHOR_WEIGHT * functional.avg_pool2d(made - source, _ANCHOR_BLOCK).square().mean()}

    def weights(self, feed: TileFeed) -> dict[str, NDArray[Any]]:
        return weights_of(self.generator) | {TRANSPORT: self.source_colors.matrix}
