"""From two labs' slides to a model."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from stainsvc.base.errors import UsageError
from stainsvc.methods.lab import Lab
from stainsvc.methods.model import Look, Model
from stainsvc.methods.normalizer import ModelNormalizer
from stainsvc.methods.registry import find_method
from stainsvc.methods.trainer import Run, Trainer


@dataclass(frozen=True)
class Training:
    """What was asked for, checked before any slide is read."""

    method: str
    preset: str | None
    trainer: Trainer

    @classmethod
    def create(cls, method: str, preset: str | None = None, options: Mapping[str, Any] | None = None) -> Self:
        """`options` override the preset's. Raises UsageError or PluginError."""
        found = find_method(method)
        if not issubclass(found, ModelNormalizer) or found.trainer is None:
            raise UsageError(f"Method '{method}' is not trained. `stainsvc plugins` shows which are.")
        presets = found.trainer.presets
        preset = preset or next(iter(presets), None)
        if preset and preset not in presets:
            raise UsageError(f"Method '{method}' has no preset '{preset}'. It has: {', '.join(presets) or 'none'}.")
        values = {**(presets[preset] if preset else {}), **(options or {})}
        return cls(method, preset, found.trainer.from_user(f"Training '{method}'", values))

    def run(self, source: Lab, target: Lab, run: Run) -> Model:
        started = time.perf_counter()
        learned = self.trainer.train(source, target, run)
        return Model(
            method=self.method,
            options=self.trainer.model_dump(mode="json"),
            source=Look.of(source),
            target=Look.of(target),
            pixel_size=learned.pixel_size,
            weights=learned.weights,
            origin=f"trained with the preset {self.preset}" if self.preset else "trained",
            seconds=round(time.perf_counter() - started, 1),
            losses={name: tuple(curve) for name, curve in learned.losses.items()},
        )
