"""A residual flow (Chen, Behrmann, Duvenaud and Jacobsen, 2019). It could be inverted, but here never is."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from stainsvc_plugins.mixture.classes import Classifier

_MOST_NORM = 0.98
_SURE_TERMS, _MEAN_FURTHER_TERMS = 2, 2.0
_FREQUENCIES = 16  # along each axis


class LipSwish(nn.Module):
    """Its slope is never over 1."""

    def __init__(self) -> None:
        super().__init__()
        self.sharpness = nn.Parameter(torch.tensor([0.5]))

    def forward(self, values: Tensor) -> Tensor:
        beta = functional.softplus(self.sharpness).to(values.dtype)
        return functional.silu(values * beta) / (1.1 * beta)


class Block(nn.Module):
    """z + g(z), and then ActNorm: a scale and a shift for each channel."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        layers = nn.Conv2d(channels, width, 3, 1, 1), nn.Conv2d(width, width, 1), nn.Conv2d(width, channels, 3, 1, 1)
        self.change = nn.Sequential(*(each for layer in layers for each in (LipSwish(), layer)))
        self.log_scale, self.shift = (nn.Parameter(torch.zeros(channels, 1, 1)) for _ in range(2))

    def forward(self, values: Tensor) -> Tensor:
        return self.rescaled(values + self.change(values))

    def rescaled(self, values: Tensor) -> Tensor:
        return (values + self.shift) * self.log_scale.exp()


class Flow(Classifier):
    def __init__(self, classes: int, blocks: int, width: int) -> None:
        super().__init__()
        self._classes = classes
        self._blocks = [Block(classes, width) for _ in range(blocks)]
        self.blocks = nn.Sequential(*self._blocks)

    def forward(self, density: Tensor) -> Tensor:
        logits: Tensor = self.blocks(self._spread(density))
        return logits

    def start(self, density: Tensor) -> None:
        """Each ActNorm starts by giving its channels a mean of 0 and a spread of 1."""
        self.constrain()
        values = self._spread(density)
        for block in self._blocks:
            spread, mean = torch.std_mean(block(values), (0, 2, 3), keepdim=True)
            block.shift.copy_(-mean[0])
            block.log_scale.copy_(-spread[0].clamp(min=0.1).log())
            values = block(values)

    def with_losses(self, density: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """ActNorm's own log-determinant is left out: with no prior on the output, it would grow without limit."""
        values, total = self._spread(density).requires_grad_(), density.new_zeros(())
        for block in self._blocks:
            change = block.change(values)
            total = total + log_determinant(values, change)
            values = block.rescaled(values + change)
        return values, {"logdet": -total / density.numel()}

    def constrain(self) -> None:
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                layer.weight.div_(max(operator_norm(layer.weight) / _MOST_NORM, 1))

    def _spread(self, density: Tensor) -> Tensor:
        repeated = torch.logit(0.05 + 0.9 * density).expand(-1, self._classes, -1, -1)
        return repeated.contiguous(memory_format=torch.channels_last)


def operator_norm(weight: Tensor) -> float:
    """The most that a convolution can stretch an image: the largest gain of its kernel at any frequency."""
    grid = (_FREQUENCIES if weight.shape[2] > 1 else 1,) * 2
    gains = torch.fft.rfft2(weight.cpu(), grid).permute(2, 3, 0, 1)
    narrow = gains if gains.shape[2] <= gains.shape[3] else gains.mH
    return math.sqrt(torch.linalg.eigvalsh(narrow @ narrow.mH).max())


def log_determinant(values: Tensor, change: Tensor) -> Tensor:
    """An unbiased estimate of ln det(I + J), and of its gradient, where J is the Jacobian of `change` by `values`.

    The power series is cut off at random, and each term is divided by the chance that it is reached. The gradient has
    a series of its own, for which only one product with J needs a graph.
    """
    rate = _MEAN_FURTHER_TERMS
    terms = _SURE_TERMS + int(torch.poisson(torch.tensor(rate)))
    probe = product = torch.randn_like(values)
    estimate, inverse, chance = values.new_zeros(()), torch.zeros_like(values), 1.0
    for power in range(1, terms + 1):
        factor = (-1) ** (power + 1) / chance
        inverse = inverse + factor * product
        (product,) = torch.autograd.grad(change, values, product, retain_graph=True)
        estimate = estimate + factor / power * (product * probe).sum()
        if (further := power - _SURE_TERMS) >= 0:
            chance -= math.exp(-rate) * rate**further / math.factorial(further)
    (product,) = torch.autograd.grad(change, values, inverse, create_graph=True)
    for_gradient = (product * probe).sum()
    return estimate + for_gradient - for_gradient.detach()
