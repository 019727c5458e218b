"""From two labs' slides to a model."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from stainsvc.base.errors import PluginError, UsageError
from stainsvc.base.tensor_files import digest_of
from stainsvc.learning.devices import find_device
from stainsvc.learning.trainer import NetworkTrainer
from stainsvc.methods.lab import Lab
from stainsvc.methods.model import Look, Model
from stainsvc.methods.normalizer import ModelNormalizer
from stainsvc.methods.presets import with_preset
from stainsvc.methods.registry import find_method
from stainsvc.methods.trainer import Learned, Run, Trainer
from stainsvc.training.comparing import check_content, check_labs
from stainsvc.training.gate import with_gate
from stainsvc.training.holding_back import gate_slides, hold_back


@dataclass(frozen=True)
class Training:
    """What was asked for, checked before any slide is read."""

    method: str
    preset: str | None
    trainer: Trainer

    @classmethod
    def create(
        cls,
        method: str,
        preset: str | None = None,
        options: Mapping[str, Any] | None = None,
        *,
        read_files: bool = True,
    ) -> Self:
        """`options` override the preset's, and may name files only with `read_files`. Raises UsageError."""
        found = find_method(method)
        if not issubclass(found, ModelNormalizer) or found.trainer is None:
            raise UsageError(f"Method '{method}' is not trained. `stainsvc plugins` shows which are.")
        preset = preset or next(iter(found.trainer.presets), None)
        values = with_preset(f"Method '{method}'", found.trainer.presets, preset, options or {})
        for name in () if read_files else found.trainer.file_options:
            if values.get(name) is not None:
                raise UsageError(f"The option '{name}' names a file, which a queued run cannot. Use `stainsvc train`.")
        return cls(method, preset, found.trainer.from_user(f"Training '{method}'", values))

    def check_device(self, name: str) -> None:
        """Raises if a network could not be trained there. Ask before the labs are read, which can take an hour."""
        if isinstance(self.trainer, NetworkTrainer):
            find_device(name)

    def key(self, source: Lab, target: Lab) -> str:
        """The same for the same recipe and data, so that a run may go on from another's checkpoints."""
        data = [source.identity, target.identity]
        return digest_of({"method": self.method, "options": self.trainer.model_dump(mode="json"), "data": data})

    def run(self, source: Lab, target: Lab, run: Run) -> Model:
        """The model comes with its scores and gate, whether it passes or not. Raises UsageError for unlike stains."""
        started = time.perf_counter()
        check_labs(source, target, run)
        if not self.trainer.paired:
            check_content(source, target, run)
        held_back = hold_back(source, target)
        seen_source, seen_target = source.without(held_back), target.without(held_back)
        learned = self._learn(seen_source, seen_target, run)
        source, target = source.without(learned.left_out), target.without(learned.left_out)
        look = Look.of(source, seen_source.without(learned.left_out))
        fingerprints = (*look.fingerprints, *set(learned.taught_by).difference(look.fingerprints))
        model = Model(
            method=self.method,
            options=self.trainer.model_dump(mode="json"),
            source=look.model_copy(update={"fingerprints": tuple(sorted(fingerprints))}),
            target=Look.of(target, seen_target.without(learned.left_out)),
            pixel_size=learned.pixel_size,
            weights=learned.weights,
            origin=f"trained with the preset {self.preset}" if self.preset else "trained",
            device=learned.device,
            seconds=round(time.perf_counter() - started, 1),
            losses={name: tuple(curve) for name, curve in learned.losses.items()},
        )
        judged, unseen = gate_slides(source, held_back)
        return with_gate(model, judged, run, {"held_back_slides": unseen})

    def _learn(self, source: Lab, target: Lab, run: Run) -> Learned:
        learned = self.trainer.train(source, target, run)
        if not isinstance(learned, Learned):
            raise PluginError(
                f"{type(self.trainer).__name__}.train must return a Learned, not {type(learned).__name__}."
            )
        for name, values in learned.weights.items():
            if not np.isfinite(values).all():
                raise UsageError(f"Training left numbers in '{name}' that are not finite. Try other options or slides.")
        return learned
