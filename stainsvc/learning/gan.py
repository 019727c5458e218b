"""The discriminator and the losses that the adversarial methods share."""

from collections.abc import Iterable
from typing import Any, Literal, TypeAlias

import torch
from torch import Tensor, nn
from torch.nn import functional

GanLoss: TypeAlias = Literal["least-squares", "log"]

LEAK = 0.2


def patch_gan(width: int = 64, halvings: int = 3, normalized: bool = True) -> nn.Sequential:
    """Scores overlapping patches as real or made. By default they are 70 pixels a side; with two halvings, 34."""
    layers: list[nn.Module] = [nn.Conv2d(3, width, 4, 2, 1), nn.LeakyReLU(LEAK, inplace=True)]
    for stride in [2] * (halvings - 1) + [1]:
        norm = nn.InstanceNorm2d(2 * width) if normalized else nn.Identity()
        layers += [nn.Conv2d(width, 2 * width, 4, stride, 1), norm, nn.LeakyReLU(LEAK, inplace=True)]
        width *= 2
    return nn.Sequential(*layers, nn.Conv2d(width, 1, 4, 1, 1))


def discriminator_loss(discriminator: nn.Module, real: Tensor, made: Tensor, kind: GanLoss = "least-squares") -> Tensor:
    """No gradient reaches whatever made `made`."""
    of_real, of_made = discriminator(torch.cat([real, made.detach()])).split([len(real), len(made)])
    return (_error(of_real, True, kind) + _error(of_made, False, kind)) / 2


def generator_loss(discriminator: nn.Module, made: Tensor, kind: GanLoss = "least-squares") -> Tensor:
    return _error(discriminator(made), True, kind)


def gan_adam(parameters: Iterable[Any], learning_rate: float) -> torch.optim.Adam:
    """Adam with little momentum, since the opponent keeps moving. Takes parameters, or groups of them."""
    return torch.optim.Adam(parameters, learning_rate, betas=(0.5, 0.999), fused=True)


def _error(scores: Tensor, is_real: bool, kind: GanLoss) -> Tensor:
    scores = scores.float()
    if kind == "log":
        return functional.softplus(-scores if is_real else scores).mean()
    return (scores - float(is_real)).square().mean()
