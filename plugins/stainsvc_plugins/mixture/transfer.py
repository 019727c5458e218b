"""Giving each tissue class the target's means and spreads. Nothing in it depends on the tile."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from stainsvc.base.arrays import Pixels
from stainsvc.learning.devices import torch_threads
from stainsvc.learning.tensors import load_weights, to_images
from stainsvc_plugins.mixture.classes import memberships, scaled_density, tissue_moments
from stainsvc_plugins.mixture.hsd import from_hsd, stained, to_hsd
from stainsvc_plugins.mixture.method import MixtureTransform

_MOST_STRETCH = 3.0  # a class of nearly one colour would have its noise blown up


class Transfer(nn.Module):
    lines: Tensor
    """(classes, 6): for each of D, cx and cy a slope, and then for each an offset."""

    def __init__(self, fitted: MixtureTransform) -> None:
        super().__init__()
        self.classifier = fitted.options.classifier()
        self._range, self._source_glass, self._target_glass = fitted.density_range, fitted.glass, fitted.target_glass
        (mean, spread), (goal, goal_spread) = fitted.source_moments, fitted.target_moments
        slope = np.clip(goal_spread / np.maximum(spread, 1e-6), 1 / _MOST_STRETCH, _MOST_STRETCH)
        lines = torch.tensor(np.hstack([slope, goal - slope * mean]), dtype=torch.float32, device="cpu")
        self.register_buffer("lines", lines, persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        hsd = to_hsd(images, self._source_glass)
        shares = memberships(self.classifier(scaled_density(hsd, self._range)))
        with torch.autocast(images.device.type, enabled=False):
            slope, offset = (shares @ self.lines).chunk(2, -1)
        moved = torch.addcmul(offset, slope, hsd)
        moved[..., 1].clamp_(-1, 2)
        return from_hsd(hsd.lerp_(moved, stained(hsd)), self._target_glass)


def with_own_moments(fitted: MixtureTransform, patches: Sequence[Pixels]) -> MixtureTransform:
    """Measured on one core, so that a slide's fit is the same whatever device renders it."""
    with torch.device("meta"):
        transfer = Transfer(fitted)
    load_weights(transfer, fitted.weights)
    step = fitted.tiling.alignment
    padded = (np.pad(each, [(0, -len(each) % step), (0, -each.shape[1] % step), (0, 0)], "edge") for each in patches)
    with torch_threads(1):
        batches = (to_hsd(to_images(torch.tensor(each[np.newaxis])), fitted.glass) for each in padded)
        prior = torch.tensor(fitted.source_moments, dtype=torch.float32)
        moments = tissue_moments(transfer.classifier, batches, fitted.density_range, prior)
    return fitted.model_copy(update={"source_moments": moments.numpy()})
