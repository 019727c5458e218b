"""LPIPS, after Zhang, Isola, Efros, Shechtman and Wang, 2018, on VGG16. Importing this loads torch."""

from collections.abc import Iterator, Sequence
from importlib.metadata import distribution
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from torch.nn import functional

from stainsvc.base.arrays import Pixels
from stainsvc.base.errors import InputError, UnavailableError, describe
from stainsvc.learning.devices import find_device

HUB_BACKBONE = "timm/vgg16.tv_in1k"
BACKBONE_FILE = "model.safetensors"

_STAGES = {(0, 2): 64, (5, 7): 128, (10, 12, 14): 256, (17, 19, 21): 512, (24, 26, 28): 512}
"""The numbers of each stage's convolutions in the file, and their channels."""
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # of ImageNet


class Lpips:
    def __init__(self, folder: Path | None = None, device: str = "auto") -> None:
        """`folder` holds the backbone. Without one it comes from Hugging Face, once, and is then cached."""
        self._device = find_device(device)
        # The package is not imported, since that would need torchvision.
        linear_file = str(distribution("lpips").locate_file("lpips/weights/v0.1/vgg.pth"))
        linear = torch.load(linear_file, self._device, weights_only=True)
        self._channel_weights = [linear[f"lin{stage}.model.1.weight"] for stage in range(len(_STAGES))]
        weights = _read_backbone(folder / BACKBONE_FILE if folder else _download())
        self._weights = {name: tensor.to(self._device, torch.float32) for name, tensor in weights.items()}
        self.backbone = f"VGG16 ({folder or HUB_BACKBONE})"

    @torch.inference_mode()
    def __call__(self, reference: Pixels, pictures: Sequence[Pixels]) -> list[float]:
        """Each (H, W, 3) picture's distance from the reference; 0 for the same picture. Sides are 16 or more."""
        wanted = list(self._features(reference))
        return [
            sum(
                float((weights * (found - goal) ** 2).sum(dim=1).mean())
                for weights, found, goal in zip(self._channel_weights, self._features(picture), wanted, strict=True)
            )
            for picture in pictures
        ]

    def _features(self, rgb: Pixels) -> Iterator[torch.Tensor]:
        planes = torch.tensor((rgb / 255 - _MEAN) / _DEVIATION, dtype=torch.float32, device=self._device)
        planes = planes.unsqueeze(0).permute(0, 3, 1, 2)
        for stage, layers in enumerate(_STAGES):
            planes = functional.max_pool2d(planes, 2) if stage else planes
            for layer in layers:
                weight, bias = (self._weights[f"features.{layer}.{part}"] for part in ("weight", "bias"))
                planes = functional.conv2d(planes, weight, bias, padding=1).relu_()
            yield functional.normalize(planes, dim=1, eps=1e-10)


def _download() -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(HUB_BACKBONE, BACKBONE_FILE))
    except Exception as error:  # its errors have no base in common
        cause = f"LPIPS's backbone could not be downloaded ({describe(error)})."
        remedy = f"Fetch {BACKBONE_FILE} of {HUB_BACKBONE} elsewhere, and name its folder with --lpips-backbone."
        raise UnavailableError(f"{cause} {remedy}") from error


def _read_backbone(path: Path) -> dict[str, torch.Tensor]:
    """Only the convolutions, which are a tenth of the file."""
    remedy = f"Use {BACKBONE_FILE} from huggingface.co/{HUB_BACKBONE}."
    shapes: dict[str, list[int]] = {}
    before = 3
    for layers, channels in _STAGES.items():
        for layer in layers:
            shapes |= {f"features.{layer}.weight": [channels, before, 3, 3], f"features.{layer}.bias": [channels]}
            before = channels
    try:
        with safe_open(path, "pt") as file:
            if any(file.get_slice(name).get_shape() != shape for name, shape in shapes.items()):
                raise InputError(path, "does not hold VGG16's layers", remedy)
            return {name: file.get_tensor(name) for name in shapes}
    except (OSError, SafetensorError) as error:
        raise InputError(path, f"cannot be read as VGG16 ({describe(error)})", remedy) from error
