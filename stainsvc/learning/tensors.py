"""Between our arrays and torch's tensors."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from stainsvc.base.errors import UsageError


def to_images(pixels: Tensor) -> Tensor:
    """NHWC levels as what networks take: NCHW float32 from -1 to 1, with the channels still last in memory."""
    return (pixels.permute(0, 3, 1, 2) / 127.5).sub_(1)


def to_unrounded_levels(images: Tensor) -> Tensor:
    """The reverse of `to_images`, in float32."""
    return (images.float().permute(0, 2, 3, 1) + 1).mul_(127.5)


def weights_of(network: nn.Module) -> dict[str, NDArray[Any]]:
    """Copies of its parameters and buffers, by name."""
    return {name: np.array(value.cpu().numpy(), order="C") for name, value in network.state_dict().items()}


def load_weights(network: nn.Module, weights: Mapping[str, NDArray[Any]]) -> None:
    """Takes those that `network` has names for. It may have been made on the `meta` device."""
    wanted = network.state_dict()
    for name, value in wanted.items():
        if name not in weights or weights[name].shape != value.shape:
            raise UsageError(f"The model's weights do not suit its own options, at '{name}'. Train it again.")
    network.load_state_dict(
        {name: torch.tensor(weights[name], dtype=wanted[name].dtype) for name in wanted}, assign=True
    )
