"""`stainsvc.train`."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from stainsvc.methods.lab import Lab
from stainsvc.methods.model import Model
from stainsvc.methods.trainer import Run
from stainsvc.pipeline.job import Settings
from stainsvc.training.train import Training

Paths: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


def train(
    method: str,
    source: Paths,
    target: Paths,
    preset: str | None = None,
    options: Mapping[str, Any] | None = None,
    *,
    source_mpp: float | None = None,
    target_mpp: float | None = None,
    threads: int | None = None,
    device: str = "auto",
) -> Model:
    """Learn a model that takes slides like those in `source` to the look of those in `target`.

    Each is a folder, a slide or image, or a list of them. `options` override the preset's. Nothing is written until
    the model's `save` is called. See its `passes_gate` before you rely on it. Warnings go to the logger "stainsvc".
    """
    training = Training.create(method, preset, options)
    settings = check_settings("train", source_mpp, target_mpp, threads, device)
    run = Run(device=settings.device, threads=settings.threads, warn=logging.getLogger("stainsvc").warning)
    return training.run(_lab(source, run, settings.source_mpp), _lab(target, run, settings.target_mpp), run)


def check_settings(
    subject: str, source_mpp: float | None, target_mpp: float | None, threads: int | None, device: str
) -> Settings:
    """Raises a UsageError that starts with `subject`. None stands for the default."""
    given = {"source_mpp": source_mpp, "target_mpp": target_mpp, "threads": threads, "device": device}
    return Settings.from_user(subject, {name: value for name, value in given.items() if value is not None})


def _lab(paths: Paths, run: Run, pixel_size: float | None) -> Lab:
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    return Lab.gather([Path(path) for path in listed], run.threads, pixel_size)
