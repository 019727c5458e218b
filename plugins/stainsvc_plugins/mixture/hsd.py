"""Hue, saturation and density (HSD): the mean optical density D, and two numbers cx and cy for the colour.

Channels are last. Glass is 0 in all three.
"""

import math
from typing import Any

import torch
from torch import Tensor

from stainsvc.base.arrays import Triple
from stainsvc.color.density import from_density, to_density
from stainsvc.learning.tensors import to_images, to_unrounded_levels

_FLOOR = 0.1  # OD. The colour of paler pixels is mostly noise, so it is divided by this and not by their D.
_STAINED = 0.15  # OD
_ROOT_3 = math.sqrt(3)


def to_hsd(images: Tensor, glass: Triple) -> Tensor:
    """(N, H, W, 3), from images as networks take them."""
    levels: Any = to_unrounded_levels(images)
    red, green, blue = torch.as_tensor(to_density(levels, glass)).unbind(-1)
    density = (red + green + blue) / 3
    divisor = density.clamp(min=_FLOOR)
    return torch.stack([density, (red - density) / divisor, (green - blue) / (_ROOT_3 * divisor)], -1)


def from_hsd(hsd: Tensor, glass: Triple) -> Tensor:
    """The reverse of `to_hsd`."""
    density, cx, cy = hsd.unbind(-1)
    divisor = density.clamp(min=_FLOOR)
    red, green_over_blue = density + divisor * cx, _ROOT_3 * divisor * cy
    rest = 3 * density - red
    channels: Any = torch.stack([red, (rest + green_over_blue) / 2, (rest - green_over_blue) / 2], -1)
    return to_images(torch.as_tensor(from_density(channels, glass)))


def stained(hsd: Tensor) -> Tensor:
    """(N, H, W, 1): 0 on glass, rising to 1 on pale tissue."""
    return (hsd[..., :1] / _STAINED).clamp_(0, 1)
