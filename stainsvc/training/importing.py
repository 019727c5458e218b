"""Making a model of weights that were published elsewhere. Only tensors are read: nothing in the file is run."""

import hashlib
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from stainsvc.base.errors import InputError, UsageError, describe, one_line
from stainsvc.learning.devices import require_torch
from stainsvc.methods.lab import Lab
from stainsvc.methods.model import FILE, Look, Model
from stainsvc.methods.registry import find_method
from stainsvc.methods.trainer import ImportsWeights, Learned, Run
from stainsvc.slides.sketches import SKETCH_BYTES
from stainsvc.training.comparing import check_labs
from stainsvc.training.gate import with_gate

_DEEPEST = 3  # dictionaries within each other
_MOST_ENTRIES = 10_000
_REMEDY = "Give a safetensors file, or a PyTorch state dict that holds only tensors."


@dataclass(frozen=True)
class Published:
    """Weights that a method has accepted, before any slide is read."""

    method: str
    learned: Learned
    sha256: str

    @classmethod
    def read(cls, method: str, path: Path) -> Self:
        found = find_method(method)
        if not issubclass(found, ImportsWeights):
            raise UsageError(f"Method '{method}' takes no published weights. Make a model with `stainsvc train`.")
        tensors = _read_tensors(path)
        try:
            learned = found.import_weights(tensors)
        except ValueError as error:
            cause = f"does not hold weights for '{method}': {one_line(error)}"
            raise InputError(path, cause, "Check the file and the method.") from error
        with path.open("rb") as file:
            return cls(method, learned, hashlib.file_digest(file, "sha256").hexdigest())

    def for_labs(self, source: Lab, target: Lab, run: Run) -> Model:
        """With its gate and scores. The weights did not come from these slides, so it does not list them."""
        check_labs(source, target, run)
        no_slides = {"fingerprints": (), "sketches": np.empty((0, SKETCH_BYTES), np.uint8)}
        source_look, target_look = (Look.of(lab).model_copy(update=no_slides) for lab in (source, target))
        model = Model(
            method=self.method,
            options={},
            source=source_look,
            target=target_look,
            pixel_size=self.learned.pixel_size,
            weights=self.learned.weights,
            origin=f"imported from a file with the SHA-256 {self.sha256}",
        )
        return with_gate(model, source, run)


def _read_tensors(path: Path) -> dict[str, NDArray[Any]]:
    try:
        if path.stat().st_size > FILE.max_bytes or not path.is_file():
            raise ValueError("it is not a file of up to 1 GB")
        with path.open("rb") as file:
            is_safetensors = file.read(9)[8:] == b"{"
        tensors = safetensors.numpy.load_file(path) if is_safetensors else _read_state_dict(path)
        if not tensors or not all(np.isfinite(each).all() for each in tensors.values()):
            raise ValueError("it holds no tensors, or numbers that are not finite")
    except (OSError, ValueError, TypeError, safetensors.SafetensorError) as error:
        cause = describe(error) if isinstance(error, OSError) else error
        raise InputError(path, f"cannot read the weights ({cause})", _REMEDY) from error
    return tensors


def _read_state_dict(path: Path) -> dict[str, NDArray[Any]]:
    require_torch()
    import torch

    try:
        with warnings.catch_warnings(action="ignore"):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # whose text would advise turning the protection off
        raise ValueError("it is damaged, or holds more than tensors") from error
    found = {}
    for count, (name, value) in enumerate(_entries(content, _DEEPEST)):
        if count >= _MOST_ENTRIES:
            raise ValueError(f"it has over {_MOST_ENTRIES:,} entries")
        if isinstance(value, torch.Tensor):
            found[name] = value.detach()
    if 4 * sum(each.numel() for each in found.values()) > FILE.max_bytes:  # a small file can describe a huge view
        raise ValueError("its tensors would take over 1 GB")
    return {name: (each.float() if each.is_floating_point() else each).numpy() for name, each in found.items()}


def _entries(content: object, depth: int, prefix: str = "") -> Iterator[tuple[str, object]]:
    if depth and isinstance(content, Mapping):
        for key, value in content.items():
            yield f"{prefix}{key}", value
            yield from _entries(value, depth - 1, f"{prefix}{key}.")
