"""The options of a study. docs/downstream.md explains each."""

import re
from functools import cached_property
from typing import Self

from pydantic import Field, model_validator

from stainsvc.base.choices import DEFAULT_METHOD
from stainsvc.base.computing import Computing
from stainsvc.base.records import Record
from stainsvc.methods.augmenter import Augmenter
from stainsvc.methods.normalizer import Method
from stainsvc.methods.registry import AUGMENTERS, METHODS, make_augmenter, split_options
from stainsvc.pipeline.job import choose_method


class Regimen(Record):
    """What all the networks of a study have in common."""

    shrink: int = Field(2, ge=1, le=64)
    width: int = Field(8, ge=2, le=128)
    depth: int = Field(2, ge=1, le=6)
    side: int = Field(48, ge=8, le=1024)
    batch: int = Field(16, ge=2, le=1024)
    steps: int = Field(400, ge=1, le=1_000_000)

    @model_validator(mode="after")
    def _side_can_be_halved(self) -> Self:
        if self.side % 2**self.depth:
            raise ValueError(f"at a depth of {self.depth}, the side must be a multiple of {2**self.depth}")
        return self


class Settings(Computing, Regimen):
    site_pattern: re.Pattern[str] | None = None
    method: str = DEFAULT_METHOD
    augmenters: tuple[str, ...] = Field(("hsv", "hed", "macenko", "randstainna"), min_length=1, max_length=32)
    folds: int = Field(3, ge=2)
    seeds: int = Field(3, ge=1, le=100)

    @cached_property
    def normalizer(self) -> Method:
        return choose_method(*split_options(METHODS, self.method), None, has_template=True)[1]

    @cached_property
    def augmenters_by_name(self) -> dict[str, Augmenter]:
        """Made once, since one may measure a folder of images. One key of each may be `preset`."""
        asked = {text: split_options(AUGMENTERS, text) for text in self.augmenters}
        return {text: make_augmenter(name, given.pop("preset", None), given) for text, (name, given) in asked.items()}
