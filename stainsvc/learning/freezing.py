"""Instance normalization makes a pixel's colour depend on all of its tile. Frozen, it is part of a convolution.

Each `nn.InstanceNorm2d` must have no parameters, and directly follow its convolution in an `nn.Sequential`.
"""

import copy
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from stainsvc.base.errors import UsageError

STATISTICS_TILES = 64
"""Of the source lab, over which a finished network's statistics are pooled."""


@torch.no_grad()
def frozen_statistics(network: nn.Module, batches: Iterable[Tensor]) -> dict[str, NDArray[Any]]:
    """To be stored among the weights: each normalization's (2, C) mean and variance, pooled layer by layer."""
    if not _norms(network):
        return {}
    pooling = copy.deepcopy(network)
    norms = {name: nn.BatchNorm2d(norm.num_features, norm.eps, None, False) for name, norm in _norms(network).items()}
    for images in batches:
        for name, norm in norms.items():
            pooling.set_submodule(name, norm.to(images.device))
        pooling(images)
    return {
        f"{name}.statistics": torch.stack([norm.get_buffer("running_mean"), norm.get_buffer("running_var")])
        .cpu()
        .numpy()
        for name, norm in norms.items()
    }


@torch.no_grad()
def fold_statistics(network: nn.Module, weights: Mapping[str, NDArray[Any]]) -> None:
    """Replace each normalization by a change to the convolution before it."""
    for name, norm in _norms(network).items():
        statistics = weights.get(f"{name}.statistics")
        if statistics is None or statistics.shape != (2, norm.num_features) or statistics[1].min() < 0:
            raise UsageError(f"The model has no usable statistics for '{name}'. Train it again.")
        mean, variance = torch.tensor(statistics, dtype=torch.float32)
        parent, _, index = name.rpartition(".")
        convolution = network.get_submodule(f"{parent}.{int(index) - 1}".lstrip("."))
        scale = (variance + norm.eps).rsqrt()
        shape = (1, -1, 1, 1) if isinstance(convolution, nn.ConvTranspose2d) else (-1, 1, 1, 1)
        convolution.get_parameter("weight").mul_(scale.view(shape))
        convolution.get_parameter("bias").sub_(mean).mul_(scale)
        network.set_submodule(name, nn.Identity())


def _norms(network: nn.Module) -> dict[str, nn.InstanceNorm2d]:
    return {name: module for name, module in network.named_modules() if isinstance(module, nn.InstanceNorm2d)}
