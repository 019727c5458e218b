"""What is kept of each slide while a page is made: enough to count, sort and plot, and no pictures."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from stainsvc.base.arrays import Triple
from stainsvc.base.choices import Verdict
from stainsvc.base.errors import InputError
from stainsvc.base.text import readable
from stainsvc.qc.report import Report

FAILED = "failed"
OUTCOMES = (FAILED, *map(str, reversed(Verdict)))
"""Worst first."""

_MOST_REASONS = 20  # more than there are rules


@dataclass(frozen=True, kw_only=True, slots=True)
class Entry:
    name: str
    """Relative to the output folder and without an extension."""
    outcome: str = FAILED
    reasons: tuple[str, ...] = ()
    error: str | None = None
    """Beside a verdict, it is from a later run than the verdict."""
    report: Path | None = None
    published: bool = False
    skipped: bool = False
    before: Triple | None = None
    """Mean tissue colour in CIELAB, as are the next two."""
    after: Triple | None = None
    template: Triple | None = None
    distance: float | None = None
    """From the template, after normalizing."""

    @classmethod
    def from_report(cls, name: str, path: Path) -> Self:
        """A report that cannot be used gives a failed entry that says why."""
        try:
            report = Report.load(path)
        except InputError as error:
            return cls(name=name, error=f"{path.name}: {error.cause}. {error.remedy}")
        measures = report.measures
        return cls(
            name=name,
            outcome=str(report.verdict),
            reasons=tuple(map(readable, report.reasons[:_MOST_REASONS])),
            report=path,
            published=report.output is not None,
            before=_bounded(measures.color_before),
            after=_bounded(measures.color_after),
            template=_bounded(measures.color_template) if report.recipe.template else None,
            distance=measures.distance_after,
        )

    def load(self) -> Report | None:
        """The whole report, read again; None if there is none, or none any more."""
        try:
            return Report.load(self.report) if self.report else None
        except InputError:
            return None


def worst_first(entries: Iterable[Entry]) -> list[Entry]:
    """Within an outcome: errors, then the most reasons, then the furthest from the template."""
    return sorted(
        entries,
        key=lambda entry: (
            OUTCOMES.index(entry.outcome),
            entry.error is None,
            -len(entry.reasons),
            -(entry.distance or 0),
            entry.name,
        ),
    )


def _bounded(lab: Triple | None) -> Triple | None:
    """No real colour lies outside this range, and a damaged report must not overflow a plot."""
    if lab is None:
        return None
    lightness, a, b = (min(max(value, -128.0), 128.0) for value in lab)
    return lightness, a, b
