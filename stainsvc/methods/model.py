"""Models: what was learned about taking one lab's slides to another lab's look."""

import json
import os
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from stainsvc.base.arrays import Floats, Triple
from stainsvc.base.errors import UsageError
from stainsvc.base.files import stored_at, write_atomically
from stainsvc.base.records import Array, Record
from stainsvc.base.tensor_files import FileFormat, digest_of
from stainsvc.base.version import SOFTWARE
from stainsvc.color.density import to_density
from stainsvc.methods.lab import Lab, with_lab_glass
from stainsvc.methods.template import Template
from stainsvc.slides.sample import Sample
from stainsvc.slides.sketches import SKETCH_BYTES

FILE = FileFormat("model", version=1, max_bytes=1_000_000_000, remedy="Make a model with `stainsvc train`.")

_MOST_COLORS = 2000  # slides whose colour is kept, to know the lab's range
_SAME_PIXEL_SIZE = 1.25  # a ratio; scanners' 40x ranges from 0.22 to 0.27 µm


class Look(Record):
    """What a model remembers of a lab. It holds no image and no file name."""

    pixels: Array = Field(repr=False)
    """(N, 3) shuffled tissue."""
    glass: Triple
    profile: Array = Field(repr=False)
    """The bytes of its ICC profile; empty without one."""
    slide_colors: Array = Field(repr=False)
    """(M, 3) mean optical density of the tissue, for each of up to 2,000 slides."""
    pixel_size: float | None = Field(gt=0)
    fingerprints: tuple[str, ...] = Field(repr=False)
    """Of every slide that the model was made from."""
    sketches: Array = Field(repr=False)
    """(K, 32) bytes, by which those slides are known again in another file."""

    @classmethod
    def of(cls, lab: Lab, learned_from: Lab | None = None) -> Self:
        """`learned_from` is the part of the lab that a trainer saw, if that was not all."""
        learned_from = learned_from or lab
        described = lab.members[:: len(lab.members) // _MOST_COLORS + 1]
        return cls(
            pixels=learned_from.pooled.pixels,
            glass=learned_from.pooled.glass,
            profile=np.frombuffer(learned_from.pooled.profile or b"", np.uint8),
            slide_colors=np.array([mean_density(member.sample, lab.glass_of(member)) for member in described]).round(5),
            pixel_size=lab.pixel_size,
            fingerprints=tuple(sorted(member.fingerprint for member in lab.members)),
            sketches=np.array([member.sketch for member in lab.members]),
        )

    @cached_property
    def template(self) -> Template:
        return Template(pixels=self.pixels, glass=self.glass, profile=self.profile.tobytes() or None)

    def glass_of(self, sample: Sample) -> Triple:
        """The glass of one of this lab's slides: its own where it shows any, or else the lab's."""
        return with_lab_glass(sample, self.glass).glass

    @model_validator(mode="after")
    def _is_well_formed(self) -> Self:
        self.template.check()
        if self.slide_colors.shape[1:] != (3,) or not self.slide_colors.size:
            raise ValueError("slide_colors must be (M, 3)")
        if self.sketches.dtype != np.uint8 or self.sketches.shape[1:] != (SKETCH_BYTES,):
            raise ValueError(f"sketches must be (K, {SKETCH_BYTES}) uint8")
        return self


class GateCheck(Record):
    name: str
    passed: bool
    value: float
    limit: float
    meaning: str
    """One sentence on what was found."""


class Model(Record):
    """Immutable. Its `digest` covers all that shapes a result, and not the history and scores after `weights`."""

    method: str = Field(min_length=1, max_length=100)
    options: dict[str, Any]
    """All of its trainer's, defaults included."""
    source: Look
    target: Look
    pixel_size: float | None = Field(default=None, gt=0)
    """In µm, if it acts on texture, and so suits slides of that pixel size only."""
    weights: dict[str, Array] = Field(repr=False)

    software: str = SOFTWARE
    origin: str = "trained"
    """In words: trained with which preset, or distilled or imported from what."""
    device: str | None = None
    seconds: float = 0
    losses: dict[str, tuple[float, ...]] = Field(default_factory=dict, repr=False)
    scores: dict[str, float] = Field(default_factory=dict)
    gate: tuple[GateCheck, ...] = ()
    file: str | None = Field(default=None, exclude=True)
    """What it was loaded from, for errors to name."""

    @cached_property
    def digest(self) -> str:
        return digest_of(self.model_dump(include={"method", "options", "source", "target", "pixel_size", "weights"}))

    @property
    def passes_gate(self) -> bool:
        return bool(self.gate) and all(check.passed for check in self.gate)

    @property
    def provenance(self) -> dict[str, Any]:
        """How it was made, ready for JSON."""
        history = self.model_dump(mode="json", include={"origin", "software", "device", "seconds", "options"})
        return history | {
            "source_slides": len(self.source.fingerprints),
            "target_slides": len(self.target.fingerprints),
        }

    def weight(self, name: str, shape: tuple[int, ...]) -> NDArray[Any]:
        """One of the `weights`. Raises UsageError unless it is there, with that shape."""
        if name not in self.weights or self.weights[name].shape != shape:
            raise UsageError(f"The model lacks the weights '{name}' that '{self.method}' needs. Train it again.")
        return self.weights[name]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a safetensors file, whole or not at all. It replaces only a model, or else raises OutputError."""
        stored_at(Path(path), "model", self.load)
        write_atomically(Path(path), self.to_bytes())

    def to_bytes(self) -> bytes:
        return FILE.encode(self.model_dump())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Raises InputError for a file that is foreign, damaged or from a newer release."""
        return cls.from_bytes(FILE.read(path), path)

    @classmethod
    def from_bytes(cls, content: bytes, path: str | os.PathLike[str]) -> Self:
        """`path` names it in errors."""
        return FILE.decode(content, path, lambda fields: cls._from_fields(fields, os.fspath(path)))

    @classmethod
    def _from_fields(cls, fields: dict[str, Any], file: str) -> Self:
        json.dumps(fields["options"], allow_nan=False)  # which raises for what a catalog could not store
        return cls.model_validate({**fields, "file": file})


def is_same_pixel_size(first: float, second: float) -> bool:
    """Near enough for a model that acts on texture."""
    return 1 / _SAME_PIXEL_SIZE < first / second < _SAME_PIXEL_SIZE


def mean_density(sample: Sample, glass: Triple) -> Floats:
    """A row of `Look.slide_colors`."""
    mean: Floats = to_density(sample.pixels, glass).mean(axis=0)
    return mean


def resolve_model(model: Model | str | os.PathLike[str]) -> Model:
    return model if isinstance(model, Model) else Model.load(model)
