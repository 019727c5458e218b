"""How one input ended."""

from dataclasses import dataclass
from pathlib import Path

from stainsvc.base.choices import Verdict
from stainsvc.base.errors import StainsvcError


@dataclass(frozen=True, kw_only=True)
class Result:
    input: Path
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
