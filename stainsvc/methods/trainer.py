"""The contract for training a lab-to-lab model."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Protocol, runtime_checkable

from numpy.typing import NDArray
from pydantic import Field

from stainsvc.base.records import Record
from stainsvc.methods.lab import Lab
from stainsvc.methods.presets import Presets
from stainsvc.slides.sources import Source


@dataclass(frozen=True, kw_only=True)
class Run:
    """The circumstances of one training run. None of them is part of its recipe."""

    device: str = "auto"
    threads: int = 1
    folder: Path | None = None
    """For checkpoints. A run with the same recipe and data finds there what a killed one left."""
    report: Callable[[float, Mapping[str, float]], None] = lambda done, losses: None
    """To be told, every few seconds at least, the share that is done and the latest losses. It raises to cancel."""
    warn: Callable[[str], None] = lambda message: None


@dataclass(frozen=True)
class Learned:
    """What a trainer returns. stainsvc adds the labs' colours and the gate, to make a Model."""

    weights: dict[str, NDArray[Any]]
    pixel_size: float | None = None
    """In µm, if the weights act on texture, and so suit slides of that pixel size only."""
    losses: dict[str, list[float]] = field(default_factory=dict)
    """Curves of a few hundred values at most, evenly spaced over the run."""
    device: str | None = None
    """The kind that it ran on, such as "cuda", for the record."""
    left_out: Collection[Source] = ()
    """Slides that turned out not to belong, such as pairs that show different glass. The gate does not use them."""
    taught_by: Collection[str] = ()
    """Fingerprints of the slides behind another model that it learned from. It is not scored on those either."""


class Trainer(Record):
    """How a method's models are trained. A subclass declares its options as fields, as a method does."""

    presets: ClassVar[Presets] = {}
    """Named sets of option values. The first is the default."""

    paired: ClassVar[bool] = False
    """True if it learns from scans of the same glass, so that the labs' tissue need not be compared."""

    file_options: ClassVar[Collection[str]] = ()
    """Those that name a file. A queued run refuses them, since a worker reads nothing outside its storage roots."""

    seed: int = Field(0, ge=0, lt=2**32, description="Decides every random choice.")

    @abstractmethod
    def train(self, source: Lab, target: Lab, run: Run) -> Learned:
        """The same options and labs must give the same result, on the same kind of device."""


@runtime_checkable
class ImportsWeights(Protocol):
    """What a ModelNormalizer adds to take weights that were published elsewhere, through `stainsvc model import`."""

    @classmethod
    def import_weights(cls, tensors: Mapping[str, NDArray[Any]]) -> Learned:
        """From a file's tensors, with nested names joined by dots. Raises ValueError, saying why, if they do not fit.

        The model's `options` will be empty, so the weights must say all that `fit` needs to know.
        """
