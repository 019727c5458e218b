"""PatchNCE: each place in a result must be more like the same place in its source than like any other."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

_TEMPERATURE = 0.07


class PatchNce(nn.Module):
    """`size` is both the length of a feature after its head and the most places that are drawn in a layer."""

    def __init__(self, channels: Sequence[int], size: int) -> None:
        super().__init__()
        self._size = size
        self.heads = nn.ModuleList(
            nn.Sequential(nn.Linear(count, size), nn.ReLU(), nn.Linear(size, size)) for count in channels
        )

    def forward(self, of_sources: Sequence[Tensor], of_results: Sequence[Tensor]) -> Tensor:
        """(N,) the loss of each image, from the NCHW features of each layer."""
        losses = []
        for head, source, result in zip(self.heads, of_sources, of_results, strict=True):
            places = torch.randperm(source.shape[2] * source.shape[3], device=source.device)[: self._size]
            keys = _embedded(head, source.detach(), places).detach()
            likeness = (_embedded(head, result, places) @ keys.mT).float() / _TEMPERATURE
            losses.append(-likeness.log_softmax(2).diagonal(0, 1, 2).mean(1))
        return torch.stack(losses).mean(0)


def _embedded(head: nn.Module, features: Tensor, places: Tensor) -> Tensor:
    return functional.normalize(head(features.permute(0, 2, 3, 1).flatten(1, 2).index_select(1, places)), dim=2)
