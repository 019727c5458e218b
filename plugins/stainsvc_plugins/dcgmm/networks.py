"""Plain convolutional classifiers."""

from torch import nn

from stainsvc_plugins.mixture.classes import Classifier


class Shallow(nn.Sequential, Classifier):
    def __init__(self, width: int, classes: int) -> None:
        super().__init__(*_layer(1, width), *_layer(width, width), nn.Conv2d(width, classes, 1))


class Deep(nn.Sequential, Classifier):
    """For images whose sides are multiples of 4."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__(
            *_layer(1, width),
            *_layer(width, 2 * width),
            nn.MaxPool2d(2),
            *_layer(2 * width, 2 * width),
            *_layer(2 * width, 4 * width),
            nn.MaxPool2d(2),
            *_layer(4 * width, 4 * width),
            nn.Upsample(scale_factor=2),
            *_layer(4 * width, 4 * width),
            nn.Upsample(scale_factor=2),
            *_layer(4 * width, 2 * width),
            *_layer(2 * width, width, side=1),
            nn.Conv2d(width, classes, 3, padding=1),
        )


def _layer(before: int, after: int, side: int = 3) -> tuple[nn.Module, nn.Module]:
    convolution = nn.Conv2d(before, after, side, padding=side // 2)
    nn.init.kaiming_normal_(convolution.weight)  # with torch's own start, the signal dies out within nine layers
    return convolution, nn.ReLU(inplace=True)
