"""One slide's QC report, `<stem>.qc.json`. It holds no path, date or scanner metadata."""

import json
from pathlib import Path
from typing import Any, Self

from stainsvc.base.choices import Verdict
from stainsvc.base.errors import InputError
from stainsvc.base.json_files import MISSHAPEN, read_limited
from stainsvc.base.records import Record
from stainsvc.base.version import SOFTWARE
from stainsvc.outputs.provenance import Recipe
from stainsvc.qc.measures import Measures
from stainsvc.qc.pictures import Pictures
from stainsvc.slides.geometry import Region
from stainsvc.slides.pixel_size import PixelSize

SUFFIX = ".qc.json"
FORMAT_VERSION = 1
MAX_FILE_BYTES = 64_000_000
_LONGEST_NAME = 255


class SourceFacts(Record):
    fingerprint: str
    stamp: str
    format: str
    width: int
    height: int
    """After cropping."""
    offset: tuple[int, int]
    """Where the result's corner lies in the source's level 0."""
    pixel_size: PixelSize | None
    magnification: float | None
    has_profile: bool


class Report(Record):
    format_version: int = FORMAT_VERSION
    software: str = SOFTWARE
    verdict: Verdict
    reasons: tuple[str, ...]
    """Worst first."""
    codes: tuple[str, ...]
    """One for each reason."""
    output: str | None
    """The name of the result beside this report; None if nothing was published."""
    recipe: Recipe
    source: SourceFacts
    measures: Measures
    transform: dict[str, Any] | None
    """The fitted numbers."""
    damage: tuple[Region, ...]
    """The tiles that were filled with glass, in the source's level 0."""
    changed: tuple[Region, ...] = ()
    """Where a tile transform lost or made up detail, in the result's level 0 before any resampling."""
    timings: dict[str, float]
    """Seconds by stage."""
    pictures: Pictures

    def to_bytes(self) -> bytes:
        # Not pydantic's encoder, which refuses a file name that is not valid Unicode.
        return json.dumps(self.model_dump(), indent=1).encode()

    @classmethod
    def load(cls, path: Path) -> Self:
        """Raises InputError for a file that is unreadable, foreign or from a newer release."""
        remedy = "Normalize the slide again with --overwrite."
        try:
            fields = json.loads(read_limited(path, MAX_FILE_BYTES, remedy))
            if fields["format_version"] > FORMAT_VERSION:
                raise InputError(path, "the QC report is from a newer stainsvc", "Upgrade stainsvc.")
            if (name := fields["output"]) is not None and (Path(name).name != name or len(name) > _LONGEST_NAME):
                raise ValueError("the output must be a file beside the report")
            return cls.model_validate(fields)
        except (*MISSHAPEN, RecursionError) as error:
            raise InputError(path, "is not a QC report, or is a damaged one", remedy) from error
