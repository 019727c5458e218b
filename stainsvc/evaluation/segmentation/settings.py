"""The options of a study. docs/downstream.md explains each."""

import re
from typing import Self

from pydantic import Field, model_validator

from stainsvc.base.choices import DEFAULT_METHOD, DEVICE_PATTERN
from stainsvc.base.records import Record
from stainsvc.base.threads import available_cores
from stainsvc.evaluation.candidates import Candidate
from stainsvc.methods.augmenter import Augmenter
from stainsvc.methods.normalizer import Method
from stainsvc.methods.registry import make_augmenter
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


class Settings(Regimen):
    site_pattern: re.Pattern[str] | None = None
    method: str = DEFAULT_METHOD
    augmenters: tuple[str, ...] = Field(("hsv", "hed", "macenko", "randstainna"), min_length=1, max_length=32)
    folds: int = Field(3, ge=2)
    seeds: int = Field(3, ge=1, le=100)
    threads: int = Field(default_factory=available_cores, ge=1, le=1024)
    device: str = Field("auto", pattern=DEVICE_PATTERN)


def method_from(text: str) -> Method:
    """From NAME[:KEY=VALUE,...]."""
    asked = Candidate.parse(text)
    return choose_method(asked.method, asked.options, None, has_template=True)[1]


def augmenter_from(text: str) -> Augmenter:
    """From NAME[:KEY=VALUE,...], where one key may be `preset`."""
    asked = Candidate.parse(text)
    options = dict(asked.options)
    return make_augmenter(str(asked.method), options.pop("preset", None), options)
