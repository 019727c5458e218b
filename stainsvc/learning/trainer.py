"""The options that every trained network has. Importing this does not import torch."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field, model_validator

from stainsvc.learning.devices import require_torch
from stainsvc.methods.lab import Lab
from stainsvc.methods.trainer import Learned, Run, Trainer

if TYPE_CHECKING:
    from stainsvc.learning.learner import Learner

_MOST_STEP_PIXELS = 1 << 24


class NetworkTrainer(Trainer):
    """A subclass writes `learner`, and gives its presets and any further options."""

    steps: int = Field(1000, ge=1, le=100_000_000, description="How many batches to learn from.")
    batch: int = Field(4, ge=1, le=1024, description="Tiles from each lab in one step.")
    side: int = Field(256, ge=8, le=2048, description="Of a training tile, in pixels.")
    learning_rate: float = Field(2e-4, gt=0, le=1, description="At the start.")
    schedule: Literal["linear", "cosine", "constant"] = Field(
        "linear", description="How the rate falls to 0. Linear holds it for the first half of the run."
    )
    glass_share: float = Field(0.05, ge=0, le=0.5, description="The share of tiles that are partly or all glass.")

    @model_validator(mode="after")
    def _step_is_bounded(self) -> Self:
        if self.batch * self.side**2 > _MOST_STEP_PIXELS:
            raise ValueError(f"a batch may hold {_MOST_STEP_PIXELS:,} pixels at most. Set a smaller batch or side")
        return self

    @abstractmethod
    def learner(self, source: Lab, target: Lab) -> "Learner":
        """The untrained networks, on the CPU. Import their module in here. torch is seeded already."""

    def train(self, source: Lab, target: Lab, run: Run) -> Learned:
        require_torch()
        from stainsvc.learning.loop import train

        return train(self, source, target, run)
