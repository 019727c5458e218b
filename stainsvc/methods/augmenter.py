"""The contract that augmenter plugins fulfil."""

import json
from abc import abstractmethod
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import BeforeValidator, Field

from stainsvc.base.arrays import Pixels
from stainsvc.base.records import Record
from stainsvc.color.transform import Transform
from stainsvc.methods.presets import Presets
from stainsvc.slides.sample import Sample

_LONGEST_TEXT = 400  # characters


class Augmenter(Record):
    """A random change of colours, together with its options.

    A subclass declares each option as a pydantic field with a default and a description, and is registered under
    the entry-point group ``stainsvc.augmenters``. The first line of its docstring is its summary. It holds no
    state: stainsvc owns the random numbers, and applies what is drawn.
    """

    presets: ClassVar[Presets] = {}
    """Named sets of option values, from weak to strong."""

    probability: float = Field(1.0, ge=0, le=1, description="The share of pictures that are changed.")

    @classmethod
    def read_files(cls, options: dict[str, Any]) -> dict[str, Any]:
        """The options, with any that name files replaced by their content. Never called for a queued job."""
        return options

    def for_dataset(self, patches: Pixels) -> Self:
        """With any options that describe a data set measured on its (N, H, W, 3) patches, unless they were given."""
        return self

    def fit(self, sample: Sample) -> Any:
        """What `draw` needs to know of the tissue, if anything. `sample`, a patch's or a slide's, may be blank."""
        return None

    @abstractmethod
    def draw(self, random: np.random.Generator, pixels: Pixels, fit: Any) -> Transform | None:
        """The change for one picture, or None for none. A `Jitter` runs on the picture's own device.

        `pixels` are (N, 3): a few thousand from all over a patch, or the tissue of a whole slide.
        """

    @property
    def needs_fit(self) -> bool:
        return type(self).fit is not Augmenter.fit


def _listed(value: object) -> object:
    if not isinstance(value, str):
        return value.tolist() if isinstance(value, np.ndarray) else value
    if len(value) > _LONGEST_TEXT:
        raise ValueError(f"it may have {_LONGEST_TEXT} characters at most")
    return json.loads(value) if value.startswith("[") else [item.strip() for item in value.split(",")]


FromText = BeforeValidator(_listed)
"""Lets a tuple be typed as `1,2,3` or as JSON."""


def named_paths(value: Any) -> list[Path]:
    """For `read_files`: one path, several, or text that lists them with commas."""
    if isinstance(value, str) and not Path(value).exists():
        value = value.split(",")
    return [Path(item) for item in (value if isinstance(value, list | tuple) else [value])]
