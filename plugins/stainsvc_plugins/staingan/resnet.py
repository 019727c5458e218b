"""CycleGAN's generator."""

import torch
from torch import Tensor, nn


class Mirror(nn.Module):
    """Pads as nn.ReflectionPad2d does, whose gradient on CUDA differs from run to run."""

    def __init__(self, margin: int) -> None:
        super().__init__()
        self._margin = margin

    def forward(self, images: Tensor) -> Tensor:
        for axis in (2, 3):
            first, last = (images.narrow(axis, start, self._margin).flip(axis) for start in (1, -1 - self._margin))
            images = torch.cat([first, images, last], axis)
        return images


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        first, second = (_normalized(nn.Conv2d(channels, channels, 3)) for _ in range(2))
        self.change = nn.Sequential(Mirror(1), *first, Mirror(1), *second[:-1])

    def forward(self, features: Tensor) -> Tensor:
        change: Tensor = self.change(features)
        return features + change


def make_resnet(width: int, blocks: int) -> nn.Sequential:
    """For images whose sides are multiples of 4."""
    return nn.Sequential(
        Mirror(3),
        *_normalized(nn.Conv2d(3, width, 7)),
        *_normalized(nn.Conv2d(width, 2 * width, 3, 2, 1)),
        *_normalized(nn.Conv2d(2 * width, 4 * width, 3, 2, 1)),
        *(Residual(4 * width) for _ in range(blocks)),
        *_normalized(nn.ConvTranspose2d(4 * width, 2 * width, 3, 2, 1, 1)),
        *_normalized(nn.ConvTranspose2d(2 * width, width, 3, 2, 1, 1)),
        Mirror(3),
        nn.Conv2d(width, 3, 7),
        nn.Tanh(),
    )


def _normalized(layer: nn.Conv2d | nn.ConvTranspose2d) -> list[nn.Module]:
    return [layer, nn.InstanceNorm2d(layer.out_channels), nn.ReLU(inplace=True)]
