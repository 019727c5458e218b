"""The options of training."""

from abc import abstractmethod
from typing import TYPE_CHECKING

from pydantic import Field

from stainsvc.learning.trainer import NetworkTrainer
from stainsvc.methods.lab import Lab
from stainsvc.methods.tiling import Tiling

if TYPE_CHECKING:
    from stainsvc.learning.learner import Learner
    from stainsvc_plugins.mixture.classes import Classifier


class MixtureTrainer(NetworkTrainer):
    classes: int = Field(4, ge=2, le=16, description="Kinds of tissue, one of which is usually glass.")
    capped: bool = Field(False, description="No pixel's likelihood counts as over 1, as published. It slows learning.")

    @abstractmethod
    def classifier(self) -> "Classifier":
        """Untrained. Import its module in here."""

    @property
    @abstractmethod
    def tiling(self) -> Tiling:
        """With a halo of all that the classifier can see, so that tiles join exactly."""

    def learner(self, source: Lab, target: Lab) -> "Learner":
        from stainsvc_plugins.mixture.learner import MixtureLearner

        return MixtureLearner(self, source, target)
