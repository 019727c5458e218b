"""The paper's U-Nets, and the small network that corrects a colour map."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn
from torch.nn import functional

from stainsvc.learning.gan import LEAK
from stainsvc_plugins.staincut.trainer import STAGES, GeneratorName

_TAPS = 5  # encoder layers that PatchNCE looks at
_FILTER_REACH = 4  # pixels
_DETAIL_GAIN = 0.1  # of the correction's U-Net, so that it takes smaller steps than the filter


class UNet(nn.Module):
    """Without a last activation. The innermost layer, which may be one pixel, is never normalized."""

    def __init__(self, stages: int, width: int, normalized: bool) -> None:
        super().__init__()
        self.channels = [min(width * 2**stage, 8 * width) for stage in range(stages)]

        def block(layer: nn.Conv2d | nn.ConvTranspose2d, has_norm: bool) -> nn.Sequential:
            norm = nn.InstanceNorm2d(layer.out_channels) if normalized and has_norm else nn.Identity()
            return nn.Sequential(layer, norm, nn.LeakyReLU(LEAK, inplace=True))

        self.encoder, self.decoder = nn.ModuleList(), nn.ModuleList()
        for stage, (outer, inner) in enumerate(zip([3, *self.channels], self.channels, strict=False)):
            is_innermost = stage == stages - 1
            self.encoder.append(block(nn.Conv2d(outer, inner, 4, 2, 1), stage > 0 and not is_innermost))
            up = nn.ConvTranspose2d(inner if is_innermost else 2 * inner, outer, 4, 2, 1)
            self.decoder.insert(0, block(up, True) if stage else up)

    def encode(self, images: Tensor, stages: int | None = None) -> list[Tensor]:
        features = [images]
        for layer in list(self.encoder)[:stages]:
            features.append(layer(features[-1]))
        return features[1:]

    def decode(self, features: list[Tensor]) -> Tensor:
        *skipped, images = features
        for layer in self.decoder:
            images = torch.cat([layer(images), skipped.pop()], 1) if skipped else layer(images)
        return images


class Generator(nn.Module, ABC):
    def __init__(self, unet: UNet) -> None:
        super().__init__()
        self.unet = unet
        self.tap_channels = unet.channels[:_TAPS]

    def forward(self, images: Tensor) -> Tensor:
        return self.finish(images, self.unet.decode(self.unet.encode(images)))

    def with_taps(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The result, and `taps(images)`, which come at no further cost."""
        features = self.unet.encode(images)
        return self.finish(images, self.unet.decode(features)), features[:_TAPS]

    def taps(self, images: Tensor) -> list[Tensor]:
        return self.unet.encode(images, _TAPS)

    @abstractmethod
    def finish(self, images: Tensor, decoded: Tensor) -> Tensor: ...


class PaperGenerator(Generator):
    def finish(self, images: Tensor, decoded: Tensor) -> Tensor:
        return decoded.float().tanh()


class Correction(Generator):
    """Starts as the identity. A linear filter learns sharpness, and a narrow U-Net whatever remains."""

    def __init__(self, unet: UNet) -> None:
        super().__init__(unet)
        self.quadrant = nn.Parameter(torch.zeros(3, 3, _FILTER_REACH + 1, _FILTER_REACH + 1))
        for parameter in unet.decoder[-1].parameters():
            nn.init.zeros_(parameter)

    def finish(self, images: Tensor, decoded: Tensor) -> Tensor:
        padded = functional.pad(images, [_FILTER_REACH] * 4, "replicate")
        return images + functional.conv2d(padded, self._filter()) + _DETAIL_GAIN * decoded

    def _filter(self) -> Tensor:
        """Mirror-symmetric, since unpaired tiles cannot reveal a shift; summing to 0, so that it changes no colour."""
        half = torch.cat([self.quadrant[:, :, 1:].flip(2), self.quadrant], 2)
        whole = torch.cat([half[..., 1:].flip(3), half], 3)
        return whole - functional.pad(whole.sum((2, 3), keepdim=True), [_FILTER_REACH] * 4)


def make_generator(name: GeneratorName, width: int) -> Generator:
    if name == "correction":
        return Correction(UNet(STAGES[name], width, normalized=False))
    return PaperGenerator(UNet(STAGES[name], width, normalized=True))
