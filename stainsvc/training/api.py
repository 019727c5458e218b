"""`stainsvc.train`."""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from stainsvc.base.computing import Computing
from stainsvc.methods.lab import Lab
from stainsvc.methods.model import Model
from stainsvc.methods.trainer import Run
from stainsvc.slides.pixel_size import Microns
from stainsvc.training.train import Training

Paths: TypeAlias = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


class Settings(Computing):
    """Each lab's pixel size is in µm, and overrides what its files say."""

    source_mpp: Microns | None = None
    target_lab_mpp: Microns | None = None


def train(
    method: str,
    source: Paths,
    target: Paths,
    preset: str | None = None,
    options: Mapping[str, Any] | None = None,
    **settings: Any,
) -> Model:
    """Learn a model that takes slides like those in `source` to the look of those in `target`.

    Each is a folder, a slide or image, or a list of them. `options` override the preset's. `settings` are the
    command's: `source_mpp`, `target_lab_mpp`, `threads` and `device`.

    Nothing is written until the model's `save` is called. See its `passes_gate` before you rely on it. Warnings go to
    the logger "stainsvc".
    """
    training, chosen = Training.create(method, preset, options), Settings.from_options("train", settings)
    training.check_device(chosen.device)
    run = Run(device=chosen.device, threads=chosen.threads, warn=logging.getLogger("stainsvc").warning)
    return training.run(_lab(source, run, chosen.source_mpp), _lab(target, run, chosen.target_lab_mpp), run)


def _lab(paths: Paths, run: Run, pixel_size: float | None) -> Lab:
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    return Lab.gather([Path(path) for path in listed], run.threads, pixel_size)
