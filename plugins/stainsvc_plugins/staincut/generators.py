"""The paper's U-Nets, and the small network that corrects a colour map."""

from abc import ABC, abstractmethod
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from stainsvc.learning.gan import LEAK
from stainsvc_plugins.staincut.trainer import STAGES, GeneratorName

_TAPS = 5  # encoder layers that PatchNCE looks at
_FILTER_REACH = 3  # pixels
_DETAIL_GAIN = 0.1  # so that the correction's layers take smaller steps than its filter


class Generator(nn.Module, ABC):
    def __init__(self, encoder: list[nn.Sequential], channels: list[int]) -> None:
        super().__init__()
        self.encoder, self.tap_channels = nn.ModuleList(encoder), channels[:_TAPS]

    def forward(self, images: Tensor) -> Tensor:
        return self._decode(images, self._encode(images))

    def with_taps(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The result, and `taps(images)`, which come at no further cost."""
        features = self._encode(images)
        taps = features[:_TAPS]
        return self._decode(images, features), taps

    def taps(self, images: Tensor) -> list[Tensor]:
        return self._encode(images, _TAPS)

    def _encode(self, images: Tensor, layers: int | None = None) -> list[Tensor]:
        return [images := layer(images) for layer in list(self.encoder)[:layers]]

    @abstractmethod
    def _decode(self, images: Tensor, features: list[Tensor]) -> Tensor:
        """May empty `features`, to free them as it goes."""


class UNet(Generator):
    """The outermost layers are not normalized, nor is the innermost, which may be one pixel.

    With frozen statistics, the decoder can be spared a `halo` of so many pixels. The result means nothing there.
    """

    def __init__(self, stages: int, width: int, halo: int = 0) -> None:
        channels = [min(width * 2**stage, 8 * width) for stage in range(stages)]
        encoder, decoder = [], []
        for stage, (outer, inner) in enumerate(pairwise([3, *channels])):
            is_innermost = stage == stages - 1
            encoder.append(_block(nn.Conv2d(outer, inner, 4, 2, 1), normalized=stage > 0 and not is_innermost))
            if stage:
                up = nn.ConvTranspose2d(inner if is_innermost else 2 * inner, outer, 4, 2, 1)
                decoder.append(_block(up, normalized=True))
        super().__init__(encoder, channels)
        self.decoder = nn.ModuleList(reversed(decoder))
        self.to_rgb = nn.ConvTranspose2d(2 * width, 3, 4, 2, 1)
        self._halo = halo

    def _decode(self, images: Tensor, features: list[Tensor]) -> Tensor:
        halo, width = self._halo if min(images.shape[2:]) > 2 * self._halo else 0, images.shape[-1]

        def needed(maps: Tensor) -> Tensor:
            """What lies inside the halo, and one more of this layer's pixels all round."""
            return _inset(maps, max(halo * maps.shape[-1] // width - 1, 0))

        decoded = self.decoder[0](needed(features.pop()))
        for layer in list(self.decoder)[1:]:
            skipped = needed(features.pop())
            decoded = layer(torch.cat([_middle(decoded, skipped), skipped], 1))
        rgb = self._rgb_of(decoded, features.pop()).tanh()
        return functional.pad(rgb, [(width - rgb.shape[-1]) // 2] * 4) if halo else rgb

    def _rgb_of(self, decoded: Tensor, skipped: Tensor) -> Tensor:
        """`to_rgb` of the two joined, but several times faster.

        Three channels leave most of a processor's lanes idle, so each two by two pixels are computed as twelve
        channels of an ordinary convolution. Convolving the halves apart saves copying the two largest tensors.
        """
        weight = self.to_rgb.weight.reshape(-1, 3, 2, 2, 2, 2).flip(2, 4)
        first, second = weight.permute(1, 3, 5, 0, 2, 4).flatten(0, 2).chunk(2, 1)
        bias = self.to_rgb.get_parameter("bias").repeat_interleave(4)
        blocks = functional.conv2d(decoded, first, bias, padding=1).float()
        blocks = blocks + _middle(functional.conv2d(skipped, second, padding=1), blocks)
        return _inset(functional.pixel_shuffle(blocks, 2), 1)


class Correction(Generator):
    """Starts as the identity. A linear filter learns sharpness, and three narrow layers whatever remains.

    Nothing is strided: briefly trained, transposed convolutions leave a chequered pattern.
    """

    def __init__(self, width: int) -> None:
        layers = nn.Conv2d(3, width, 3, padding=1), nn.Conv2d(width, width, 3, padding=1)
        super().__init__([_block(layer, normalized=False) for layer in layers], [width, width])
        self.detail = nn.Conv2d(width, 3, 1)
        self.quadrant = nn.Parameter(torch.zeros(3, 1, _FILTER_REACH + 1, _FILTER_REACH + 1))
        for parameter in self.detail.parameters():
            nn.init.zeros_(parameter)

    def _decode(self, images: Tensor, features: list[Tensor]) -> Tensor:
        filtered = functional.conv2d(functional.pad(images, [_FILTER_REACH] * 4, "replicate"), self._filter(), groups=3)
        detail: Tensor = self.detail(features[-1])
        return images + torch.add(filtered, detail, alpha=_DETAIL_GAIN)

    def _filter(self) -> Tensor:
        """Mirror-symmetric, since unpaired tiles cannot reveal a shift; summing to 0, so that it changes no colour.

        Each channel has its own. Filters across channels learn coloured fringes.
        """
        half = torch.cat([self.quadrant[:, :, 1:].flip(2), self.quadrant], 2)
        whole = torch.cat([half[..., 1:].flip(3), half], 3)
        return whole - functional.pad(whole.sum((2, 3), keepdim=True), [_FILTER_REACH] * 4)


def make_generator(name: GeneratorName, width: int, halo: int = 0) -> Generator:
    return Correction(width) if name == "correction" else UNet(STAGES[name], width, halo)


def _inset(features: Tensor, margin: int) -> Tensor:
    return features[..., margin:-margin, margin:-margin] if margin else features


def _middle(features: Tensor, like: Tensor) -> Tensor:
    return _inset(features, (features.shape[-1] - like.shape[-1]) // 2)


def _block(layer: nn.Conv2d | nn.ConvTranspose2d, *, normalized: bool) -> nn.Sequential:
    norm = nn.InstanceNorm2d(layer.out_channels) if normalized else nn.Identity()
    return nn.Sequential(layer, norm, nn.LeakyReLU(LEAK, inplace=True))
