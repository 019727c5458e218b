"""How one input ended."""

from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from stainsvc.base.choices import Verdict
from stainsvc.base.errors import StainsvcError
from stainsvc.slides.sources import Source


@dataclass(frozen=True, kw_only=True)
class Result:
    """What `stainsvc.normalize` returns."""

    source: Source = field(repr=False)
    output: Path | None = None
    """None if the slide was held or failed."""
    verdict: Verdict | None = None
    """Equal to the string "pass", "review" or "hold"; None if the slide failed."""
    reasons: tuple[str, ...] = ()
    report: Path | None = None
    """The QC report."""
    offset: tuple[int, int] = (0, 0)
    """Where the output's corner lies in the source's level 0: not (0, 0) if it was cropped to its bounds."""
    skipped: bool = False
    """The output was already there, from the same source and recipe."""
    error: StainsvcError | None = None
    seconds: float = 0.0

    @property
    def input(self) -> Path:
        return self.source.path

    @property
    def name(self) -> PurePosixPath:
        """Of the output and the report, relative to the output folder and without an extension."""
        return self.source.name
