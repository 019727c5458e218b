"""A small U-Net."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class UNet(nn.Module):
    """`width` channels at full size, doubled at each of `depth` halvings. It gives (N, H, W) logits, for any size."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        widths = [width << level for level in range(depth + 1)]
        self.first = _convolution(3, width)
        self.down = nn.ModuleList(
            nn.Sequential(_convolution(narrow, 2 * narrow, stride=2), _convolution(2 * narrow, 2 * narrow))
            for narrow in widths[:-1]
        )
        self.up = nn.ModuleList(_convolution(3 * narrow, narrow) for narrow in reversed(widths[:-1]))
        self.last = nn.Conv2d(width, 1, 1)
        self.deepest_layer, self.deepest_width = f"down.{depth - 1}", widths[-1]

    def forward(self, images: Tensor) -> Tensor:
        levels = [self.first(images)]
        for down in self.down:
            levels.append(down(levels[-1]))
        features = levels.pop()
        for up, skipped in zip(self.up, reversed(levels), strict=True):
            doubled = functional.interpolate(features, scale_factor=2)[..., : skipped.shape[2], : skipped.shape[3]]
            features = up(torch.cat([doubled, skipped], dim=1))
        logits: Tensor = self.last(features)[:, 0]
        return logits


def _convolution(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(True))
