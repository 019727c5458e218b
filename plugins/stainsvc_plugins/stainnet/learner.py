"""Learning to give what a teacher gives."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional
from torch.optim import Optimizer

from stainsvc.color.transform import Transform
from stainsvc.learning.feeding import TileFeed
from stainsvc.learning.learner import Learner
from stainsvc.learning.tensors import to_images, to_unrounded_levels, weights_of
from stainsvc.methods.tiling import TileTransform
from stainsvc_plugins.stainnet.trainer import CHANNELS


def make_network() -> nn.Sequential:
    layers = [layer for channels in pairwise(CHANNELS) for layer in (nn.Conv2d(*channels, 1), nn.ReLU(inplace=True))]
    return nn.Sequential(*layers[:-1])


class Pupil(Learner):
    mixed_precision = False  # bfloat16 is off by up to a level, which is more than the error that is left
    acts_on_texture = False

    def __init__(self, teacher: Transform, optimizer: str) -> None:
        super().__init__()
        self.network, self._teacher, self._optimizer = make_network(), teacher, optimizer

    def optimizers(self, learning_rate: float) -> Sequence[Optimizer]:
        kind = torch.optim.Adam if self._optimizer == "adam" else torch.optim.SGD
        return [kind(self.parameters(), learning_rate)]

    def losses(self, source: Tensor, target: Tensor) -> Iterator[dict[str, Tensor]]:
        device = source.device
        if isinstance(self._teacher, TileTransform):
            self._teacher = self._teacher.on(str(device) if device.type == "cuda" else device.type)
        taught = self._teacher(to_unrounded_levels(source).round_().to("cpu", torch.uint8).numpy())
        yield {"imitation": functional.l1_loss(self.network(source), to_images(torch.from_numpy(taught).to(device)))}

    def weights(self, feed: TileFeed) -> dict[str, NDArray[Any]]:
        return weights_of(self.network)
