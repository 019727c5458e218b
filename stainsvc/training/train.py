"""From two labs' slides to a model."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from stainsvc.base.errors import UsageError
from stainsvc.base.tensor_files import digest_of
from stainsvc.methods.lab import Lab
from stainsvc.methods.model import Look, Model
from stainsvc.methods.normalizer import ModelNormalizer
from stainsvc.methods.registry import find_method
from stainsvc.methods.trainer import Run, Trainer
from stainsvc.training.comparing import check_content, check_labs, hold_back
from stainsvc.training.gate import with_gate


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
        presets = found.trainer.presets
        preset = preset or next(iter(presets), None)
        if preset and preset not in presets:
            raise UsageError(f"Method '{method}' has no preset '{preset}'. It has: {', '.join(presets) or 'none'}.")
        values = {**(presets[preset] if preset else {}), **(options or {})}
        for name in () if read_files else found.trainer.file_options:
            if values.get(name) is not None:
                raise UsageError(f"The option '{name}' names a file, which a queued run cannot. Use `stainsvc train`.")
        return cls(method, preset, found.trainer.from_user(f"Training '{method}'", values))

    def key(self, source: Lab, target: Lab) -> str:
        """The same for the same recipe and data, so that a run may go on from another's checkpoints."""
        data = [[(each.fingerprint, each.pixel_size) for each in lab.members] for lab in (source, target)]
        return digest_of({"method": self.method, "options": self.trainer.model_dump(mode="json"), "data": data})

    def run(self, source: Lab, target: Lab, run: Run) -> Model:
        """The model comes with its scores and gate, whether it passes or not. Raises UsageError for unlike stains."""
        started = time.perf_counter()
        check_labs(source, target, run)
        if not self.trainer.paired:
            check_content(source, target, run)
        held_back = set(hold_back(source, target))
        seen_source, seen_target = source.without(held_back), target.without(held_back)
        learned = self.trainer.train(seen_source, seen_target, run)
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
        unseen = [member for member in source.members if member.source in held_back]
        return with_gate(model, source.only(unseen) if unseen else source, run, {"held_back_slides": len(unseen)})
