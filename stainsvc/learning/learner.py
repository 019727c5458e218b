"""What a method gives to the training loop."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from numpy.typing import NDArray
from torch import Tensor, nn
from torch.optim import Optimizer

from stainsvc.color.colormap import ColorMap
from stainsvc.learning.feeding import TileFeed


class Learner(nn.Module, ABC):
    """All networks of one run. To survive a kill, whatever changes must be a parameter or a buffer of fixed shape.

    torch's generators are seeded anew before each step, so draw from those and from no other.
    """

    max_gradient_norm: ClassVar[float | None] = None
    mixed_precision: ClassVar[bool] = True
    """On CUDA. False for losses that 16 bits cannot carry."""
    acts_on_texture: ClassVar[bool] = True
    """False for a pure colour map, which suits any pixel size."""

    source_colors: ColorMap | None = None
    """What source tiles go through first, for networks that only correct a colour map."""

    @abstractmethod
    def optimizers(self, learning_rate: float) -> Sequence[Optimizer]:
        """Asked for once, on the device. The schedule scales the rate that each group starts with."""

    @abstractmethod
    def losses(self, source: Tensor, target: Tensor) -> Iterator[dict[str, Tensor]]:
        """For each optimizer in turn, yield the named terms whose sum it is to lower. It steps before the next.

        The arguments are unpaired NCHW tiles from -1 to 1.
        """

    def after_step(self, step: int) -> None:
        """For averages and constraints. Steps count from 0, and gradients are off."""

    @abstractmethod
    def weights(self, feed: TileFeed) -> dict[str, NDArray[Any]]:
        """What the model keeps: see `weights_of` and `frozen_statistics`. Gradients are off."""
