"""What each step of domain-adversarial training does."""

import math
from typing import TYPE_CHECKING, NamedTuple

from stainsvc.base.errors import UsageError

if TYPE_CHECKING:
    from torch import Tensor


class Phase(NamedTuple):
    strength: float
    """λ. Above 0 the features learn to hide the domain, and below 0 to show it."""
    trains_task: bool = True
    trains_domain: bool = True

    def loss(self, task: "Tensor", domain: "Tensor") -> "Tensor":
        """What to call `backward` on. λ is not in it: the reversal alone applies that."""
        if self.trains_task and self.trains_domain:
            return task + domain
        return task if self.trains_task else domain


def ganin_schedule(step: int, steps: int, strength: float = 1.0) -> Phase:
    """Both losses throughout, while λ rises from 0 towards `strength`. `step` counts from 0."""
    if steps < 1 or step < 0:
        raise UsageError(f"Expected a step from 0 and a total from 1, not step {step} of {steps}.")
    return Phase(strength * (2 / (1 + math.exp(-10 * step / steps)) - 1))


def stainlib_schedule(step: int, warm_up: int = 20, strength: float = 1.0) -> Phase:
    """The task alone for `warm_up` steps. Then by turns: the task alone, the domain alone unreversed, and both."""
    task = Phase(0.0, trains_domain=False)
    return (
        task if step < warm_up else (task, Phase(-strength, trains_task=False), Phase(strength))[(step - warm_up) % 3]
    )
