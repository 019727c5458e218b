"""Training a U-Net, and segmenting with it."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional

from stainsvc.base.arrays import Mask, Pixels
from stainsvc.evaluation.segmentation.crops import Crops
from stainsvc.evaluation.segmentation.settings import Regimen
from stainsvc.evaluation.segmentation.unet import UNet
from stainsvc.learning.adversarial import DomainAdversarial
from stainsvc.learning.adversarial_schedules import ganin_schedule
from stainsvc.learning.devices import half_precision
from stainsvc.learning.tensors import to_images

_LEARNING_RATE = 0.01
_WARM_UP = 0.1  # of the steps


class Segmenter:
    def __init__(self, regimen: Regimen, device: torch.device, seed: int, domains: int | None = None) -> None:
        """With a number of `domains`, it is trained against a domain head. The U-Net starts the same either way."""
        self._regimen, self._device = regimen, device
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            self.network = network = UNet(regimen.width, regimen.depth)
            self._trained: nn.Module = (
                DomainAdversarial(network, network.deepest_layer, features=network.deepest_width, domains=domains)
                if domains
                else network
            )
        self._trained.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def train(self, batches: Iterable[Crops]) -> None:
        steps, device = self._regimen.steps, self._device
        half = half_precision(device) if device.type == "cpu" else None  # a GPU is mostly idle with so small a network
        optimizer = torch.optim.AdamW(self._trained.parameters(), fused=True)
        self._trained.train()
        for step, crops in enumerate(batches):
            done = (step + 0.5) / steps
            optimizer.param_groups[0]["lr"] = _LEARNING_RATE * min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))
            with torch.autocast(device.type, half, enabled=half is not None):
                loss = self._loss(crops, step)
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            optimizer.step()
        self._trained.eval()

    def segment(self, rgb: Pixels, shape: tuple[int, ...]) -> Mask:
        """From a shrunk image, the mask at its full `shape`."""
        with torch.inference_mode():
            logits = self.network(to_images(torch.tensor(rgb[None], device=self._device)))
            enlarged = functional.interpolate(logits[None], scale_factor=self._regimen.shrink, mode="bilinear")
            return (enlarged[0, 0, : shape[0], : shape[1]] > 0).cpu().numpy()

    def _loss(self, crops: Crops, step: int) -> Tensor:
        rgb, cover, sites = (torch.as_tensor(each, device=self._device) for each in crops)
        if self._trained is self.network:
            return _mask_loss(self.network(to_images(rgb)), cover)
        phase = ganin_schedule(step, self._regimen.steps)
        logits, guesses = self._trained(to_images(rgb), strength=phase.strength)
        return phase.loss(_mask_loss(logits, cover), functional.cross_entropy(guesses, sites))


def _mask_loss(logits: Tensor, cover: Tensor) -> Tensor:
    """Cross-entropy, plus one less the batch's soft Dice."""
    logits, truth = logits.float(), cover / 255
    found = logits.sigmoid()
    soft_dice = (2 * (found * truth).sum() + 1) / (found.sum() + truth.sum() + 1)
    return functional.binary_cross_entropy_with_logits(logits, truth) + 1 - soft_dice
