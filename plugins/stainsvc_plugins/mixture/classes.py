"""Soft tissue classes, and a Gaussian in HSD for each. Channels and classes are last."""

import math
from collections.abc import Iterable

import torch
from torch import Tensor, nn

from stainsvc_plugins.mixture.hsd import stained

_LEAST_VARIANCE = 1e-4  # or a class would shrink onto glass without limit
_LEAST_LIKELIHOOD = 1e-7
_PRIOR_PIXELS = 100


class Classifier(nn.Module):
    """From (N, 1, H, W) density, from 0 to 1, to (N, classes, H, W) logits."""

    def start(self, density: Tensor) -> None:
        """Once before training, with some of its input."""

    def with_losses(self, density: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """The logits, and any loss terms of its own, per pixel."""
        return self(density), {}

    def constrain(self) -> None:
        """After each step of training."""


def scaled_density(hsd: Tensor, density_range: float) -> Tensor:
    """What a classifier takes."""
    return (hsd[..., 0] / density_range).clamp_(0, 1).unsqueeze(1)


def memberships(logits: Tensor) -> Tensor:
    """(N, H, W, classes), summing to 1."""
    return logits.float().contiguous().softmax(1).permute(0, 2, 3, 1)


def class_moments(hsd: Tensor, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Of each image: its classes' (N, classes, 1) sums of weights, and (N, classes, 3) means and variances."""
    weights, hsd = weights.flatten(1, 2).mT, hsd.flatten(1, 2)
    mass = weights.sum(2, keepdim=True) + 1e-3
    mean, square = (weights @ torch.cat([hsd, hsd.square()], 2) / mass).chunk(2, 2)
    return mass, mean, (square - mean.square()).clamp(min=0) + _LEAST_VARIANCE


def negative_log_likelihood(hsd: Tensor, shares: Tensor, *, capped: bool) -> Tensor:
    """Per pixel, under its own image's moments. Each Gaussian counts by its cube root, as if in one dimension."""
    _, mean, variance = class_moments(hsd, shares)
    pixels = hsd.flatten(1, 2).mT.contiguous().unsqueeze(1)
    distance = ((pixels - mean.unsqueeze(3)).square() / variance.unsqueeze(3)).sum(2)
    gaussians = torch.exp((distance + (2 * math.pi * variance).log().sum(2, keepdim=True)) / -6)
    likelihood = _LEAST_LIKELIHOOD + (shares.flatten(1, 2).mT * gaussians).sum(1)
    return -(likelihood.clamp(max=1) if capped else likelihood).log().mean()


@torch.no_grad()
def tissue_moments(
    classifier: Classifier, batches: Iterable[Tensor], density_range: float, prior: Tensor | None = None
) -> Tensor:
    """(2, classes, 3) means and spreads: the average of the patches', each by how much of the class it has.

    `batches` are HSD. A class that they hardly show gets the moments of `prior`.
    """
    measured = [
        class_moments(hsd, memberships(classifier(scaled_density(hsd, density_range))) * stained(hsd))
        for hsd in batches
    ]
    mass, mean, variance = (torch.cat(parts) for parts in zip(*measured, strict=True))
    total = mass.sum(0)
    moments = torch.stack([(mass * mean).sum(0) / total, ((mass * variance).sum(0) / total).sqrt()])
    return moments if prior is None else moments.lerp(prior, _PRIOR_PIXELS / (total + _PRIOR_PIXELS))
