"""Domain-adversarial training (Ganin et al., 2016) of any torch network. docs/domain-adversarial.md shows a loop."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from stainsvc.base.errors import UsageError

_MOST_NAMES = 12


class GradientReversal(nn.Module):
    """The identity, whose gradient is multiplied by `-strength`. The strength may be changed between steps."""

    def __init__(self, strength: float = 1.0) -> None:
        super().__init__()
        self.strength = strength

    def forward(self, features: Tensor) -> Tensor:
        fixed = features.detach()
        return fixed - self.strength * (features - fixed)


def average_features(output: Tensor) -> Tensor:
    """(N, C) from (N, C), from a transformer's (N, tokens, C), or from (N, C, H, W) and the like."""
    if output.ndim == 2:
        return output
    return output.mean(dim=1 if output.ndim == 3 else tuple(range(2, output.ndim)))


class DomainAdversarial(nn.Module):
    """`network`, with a head that guesses each sample's domain from the output of one of its layers.

    `layer` is a name from `network.named_modules()`, and `pool` turns its output into (N, `features`).
    The network is trained in place and otherwise left as it is, so it is saved and used without this wrapper.
    The head is put on the network's device.
    """

    def __init__(
        self,
        network: nn.Module,
        layer: str,
        *,
        features: int,
        domains: int,
        hidden: int = 128,
        pool: Callable[[Any], Tensor] = average_features,
    ) -> None:
        super().__init__()
        names = [name for name, _ in network.named_modules()]
        if layer not in names:
            outermost = sorted(names[1:], key=lambda name: name.count("."))[:_MOST_NAMES]
            raise UsageError(f"The network has no layer '{layer}'. Among its layers are: {', '.join(outermost)}.")
        if domains < 2:
            raise UsageError(f"Domain-adversarial training needs at least 2 domains, not {domains}.")
        self.network, self.layer, self.features, self.pool = network, layer, features, pool
        self.reversal = GradientReversal()
        self.head = nn.Sequential(
            # Or the network could fool the head by scaling features, which hides nothing from a fresh probe.
            nn.BatchNorm1d(features, affine=False),
            nn.Linear(features, hidden),
            nn.ReLU(),
            nn.Linear(hidden, hidden),
            nn.ReLU(),
            nn.Linear(hidden, domains),
        ).to(next((parameter.device for parameter in network.parameters()), None))

    def forward(self, *inputs: Any, strength: float = 1.0, **named: Any) -> tuple[Any, Tensor]:
        """The network's own output, and (N, domains) logits. `strength` is λ, which scales the reversed gradient."""
        taken: list[Tensor] = []
        layer = self.network.get_submodule(self.layer)
        # A copy, since the next layer may work in place.
        with layer.register_forward_hook(lambda _, __, output: taken.append(torch.clone(self.pool(output)))):
            output = self.network(*inputs, **named)
        if len(taken) != 1:
            raise UsageError(f"The layer '{self.layer}' ran {len(taken)} times in one pass. Name one that runs once.")
        if taken[0].shape[1:] != (self.features,):
            shape = tuple(taken[0].shape)
            raise UsageError(
                f"The layer '{self.layer}' gives {shape} once pooled, not (N, {self.features}). Set features or pool."
            )
        self.reversal.strength = strength
        return output, self.head(self.reversal(taken[0]))
