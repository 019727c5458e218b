"""What an evaluation found. Its JSON is the stored format."""

import os
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from stainsvc.base.arrays import Triple
from stainsvc.base.choices import Verdict
from stainsvc.base.records import Record
from stainsvc.base.version import SOFTWARE
from stainsvc.evaluation.statistics import Comparison

NOTHING, BLUR = "do nothing", "blur only"
"""The rows that every evaluation starts with."""


class Score(Record):
    """Of one image in one row."""

    row: str
    image: str
    case: str
    tiles: int
    template: str | None = None
    model: str | None = None
    """Digests, as in a recipe."""
    verdict: Verdict | None = None
    """A held image is scored all the same, or a method would gain by refusing hard ones."""
    reasons: tuple[str, ...] = ()
    error: str | None = None
    """Why there are no values."""
    color: Triple | None = None
    """The tissue's mean in CIELAB."""
    values: dict[str, float] = Field(default_factory=dict)


class Row(Record):
    name: str
    method: str | None
    """None for the two controls."""
    options: dict[str, Any]
    scored: int
    held: int
    failed: int
    values: dict[str, float]
    """By measure: the mean over cases, each of which is the mean over its images."""
    deviations: dict[str, float]
    """Standard deviations over cases."""
    cases: dict[str, dict[str, float]]
    """By measure, then by case."""


class LeftOut(Record):
    """An input that is in no row."""

    path: str
    reason: str


class Example(Record):
    image: str
    target: str | None
    by_row: dict[str, str]
    """The same tile in each row. All pictures are data URLs."""


class Evaluation(Record):
    format_version: Literal[1] = 1
    software: str = SOFTWARE
    source: str
    target: str | None
    images: int
    cases: int
    lpips_backbone: str | None
    rows: tuple[Row, ...]
    comparisons: dict[str, Comparison]
    """By measure."""
    scores: tuple[Score, ...] = Field(repr=False)
    left_out: tuple[LeftOut, ...]
    notes: tuple[str, ...]
    examples: tuple[Example, ...] = Field((), exclude=True, repr=False)

    @property
    def is_complete(self) -> bool:
        """Whether every input has its scores in every row."""
        return not self.left_out and not any(row.failed for row in self.rows)

    def row(self, name: str) -> Row:
        return {row.name: row for row in self.rows}[name]

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the page, the CSV files and the JSON there, in the place of any earlier ones."""
        from stainsvc.evaluation.files import save

        save(self, Path(folder))
