"""All that changes during training, and keeping it on disk."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.amp.grad_scaler import GradScaler
from torch.optim import Optimizer

from stainsvc.base.errors import InputError
from stainsvc.base.files import write_atomically
from stainsvc.base.tensor_files import FileFormat
from stainsvc.learning.tensors import weights_of

_FILE = FileFormat("checkpoint", version=1, max_bytes=4_000_000_000, remedy="Training starts again.")


@dataclass
class State:
    networks: nn.Module
    optimizers: Sequence[Optimizer]
    scaler: GradScaler
    step: int = 0
    """The next to be taken."""
    curves: dict[str, list[float]] = field(default_factory=dict)
    recent: dict[str, torch.Tensor] = field(default_factory=dict)
    """Sums of the losses since the curves' last point. They stay on the device, which is then never waited for."""

    def save(self, path: Path) -> None:
        moments = [
            {str(index): {name: value.cpu().numpy() for name, value in state.items()} for index, state in each.items()}
            for each in (optimizer.state_dict()["state"] for optimizer in self.optimizers)
        ]
        fields = {
            "step": self.step,
            "curves": self.curves,
            "recent": {name: total.item() for name, total in self.recent.items()},
            "networks": weights_of(self.networks),
            "moments": moments,
            "scaler": self.scaler.state_dict(),
        }
        write_atomically(path, _FILE.encode(fields))

    def resume(self, path: Path, device: torch.device, warn: Callable[[str], None]) -> None:
        """Stays at the start if there is no such file, or a damaged one."""
        if not path.exists():
            return
        try:
            fields: dict[str, Any] = _FILE.decode(_FILE.read(path), path, dict)
        except InputError as error:
            warn(f"{path}: {error.cause}. {_FILE.remedy}")
            return
        self.step, self.curves = fields["step"], fields["curves"]
        self.recent = {name: torch.tensor(total, device=device) for name, total in fields["recent"].items()}
        self.networks.load_state_dict({name: torch.tensor(value) for name, value in fields["networks"].items()})
        for optimizer, moments in zip(self.optimizers, fields["moments"], strict=True):
            parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
            state = {
                int(index): {name: _laid_out_like(parameters[int(index)], value) for name, value in values.items()}
                for index, values in moments.items()
            }
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state})
        if fields["scaler"]:
            self.scaler.load_state_dict(fields["scaler"])


def _laid_out_like(parameter: torch.Tensor, value: Any) -> torch.Tensor:
    """Fused optimizers take a parameter's moments to have its order in memory."""
    tensor = torch.tensor(value)
    return torch.empty_like(parameter).copy_(tensor) if tensor.shape == parameter.shape else tensor
