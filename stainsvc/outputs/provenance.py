"""What an output records about how it was made."""

import json
from typing import Any

from stainsvc.base.choices import Format, Levels
from stainsvc.base.records import Record
from stainsvc.base.version import SOFTWARE
from stainsvc.slides.framing import Framing

FORMAT_VERSION = 1


class Recipe(Record):
    """Every choice that shapes a result. With the source's fingerprint, it identifies one."""

    method: str
    options: dict[str, Any]
    """All of the method's, defaults included."""
    template: str | None
    """Its digest; None for a method that uses none."""
    model: str | None
    """Its digest."""
    shared_fit: str | None
    """A hash of the transform, where one was fitted for a whole batch."""
    regions: str | None = None
    """A hash of the annotations that steered the fit."""
    crop: bool
    framing: Framing | None = None
    source_mpp: float | None
    target_mpp: float | None
    format: Format
    levels: Levels | None
    quality: int | None
    """Of JPEG; None is lossless."""

    def same_colors_as(self, other: "Recipe") -> bool:
        """Whether the two differ only in how the result is stored, so that one QC report holds for both."""
        storage = {"target_mpp", "format", "levels", "quality"}
        return self.model_dump(exclude=storage) == other.model_dump(exclude=storage)


class Provenance(Record):
    format_version: int = FORMAT_VERSION
    software: str = SOFTWARE
    source: str
    """Its fingerprint."""
    offset: tuple[int, int]
    """Where the output's corner lies in the source's level 0."""
    recipe: Recipe

    def to_json(self) -> str:
        """In ASCII, which every format's metadata can hold."""
        return json.dumps(self.model_dump(mode="json"))
