"""The CSV for a batch: one row for each slide, with every measure in a column of its own."""

import codecs
import csv
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import TextIO

from stainsvc.base.text import readable
from stainsvc.qc.measures import Measures
from stainsvc.qc.pages.entries import Entry
from stainsvc.qc.report import SUFFIX, Report

_RGB, _LAB = ("r", "g", "b"), ("l", "a", "b")
_PARTS = {
    "glass": _RGB,
    "glass_after": _RGB,
    "stain_vectors": tuple(f"{stain}_{channel}" for stain in "12" for channel in _RGB),
    "stain_gains": ("1", "2"),
    "color_before": _LAB,
    "color_after": _LAB,
    "color_template": _LAB,
}
_MEASURES = {
    name: tuple(f"{name}_{part}" for part in _PARTS[name]) if name in _PARTS else (name,)
    for name in Measures.model_fields
}
MEASURE_COLUMNS = tuple(column for columns in _MEASURES.values() for column in columns)
COLUMNS = (
    *("name", "verdict", "reasons", "codes", "error", "output", "report"),
    *MEASURE_COLUMNS,
    *("source_format", "width", "height", "offset_x", "offset_y", "mpp_x", "mpp_y", "magnification", "damaged_tiles"),
    *("method", "options", "template", "model", "shared_fit", "format", "seconds", "fingerprint", "software"),
)

_START = codecs.BOM_UTF8 + b'"name","verdict","reasons","codes","error",'
# Where the list separator is a semicolon, a spreadsheet starts a new cell after each one, quoted or not.
_FORMULA = re.compile(r'(^|;)(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])')


def start_table(file: TextIO, columns: Sequence[str]) -> Callable[[Mapping[str, object]], None]:
    """Write the header, and return what writes a row. `file` must be UTF-8 and leave line ends alone."""
    file.write("\N{BYTE ORDER MARK}")  # without it, Excel assumes a legacy encoding
    writer = csv.DictWriter(file, columns, quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()

    def write_row(row: Mapping[str, object]) -> None:
        writer.writerow({column: _inert(value) if isinstance(value, str) else value for column, value in row.items()})

    return write_row


def write_table(file: TextIO, entries: Iterable[Entry]) -> None:
    write_row = start_table(file, COLUMNS)
    for entry in entries:
        row: dict[str, object] = {"name": entry.name, "verdict": entry.outcome, "error": entry.error}
        if report := entry.load():
            row |= _cells(entry.name, report)
        write_row(row)


def is_our_table(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return file.read(len(_START)) == _START
    except OSError:
        return False


def _cells(name: str, report: Report) -> dict[str, object]:
    source, recipe = report.source, report.recipe
    cells: dict[str, object] = {
        "reasons": " | ".join(report.reasons),
        "codes": " ".join(report.codes),
        "output": report.output and str(PurePosixPath(f"{name}{SUFFIX}").parent / report.output),
        "report": f"{name}{SUFFIX}",
        "source_format": source.format,
        "width": source.width,
        "height": source.height,
        "magnification": source.magnification,
        "damaged_tiles": len(report.damage),
        "method": recipe.method,
        "options": json.dumps(recipe.options),
        "template": recipe.template,
        "model": recipe.model,
        "shared_fit": recipe.shared_fit,
        "format": recipe.format,
        "seconds": round(sum(report.timings.values()), 3),
        "fingerprint": source.fingerprint,
        "software": report.software,
    }
    cells.update(zip(("offset_x", "offset_y"), source.offset, strict=True))
    cells.update(zip(("mpp_x", "mpp_y"), source.pixel_size or (None, None), strict=True))
    return cells | measure_cells(report.measures)


def measure_cells(measures: Measures) -> dict[str, object]:
    cells: dict[str, object] = {}
    for measure, value in measures:
        if value is not None:
            cells.update(zip(_MEASURES[measure], _flat(value), strict=True))
    return cells


def _flat(value: object) -> list[object]:
    return [leaf for part in value for leaf in _flat(part)] if isinstance(value, tuple) else [value]


def _inert(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running text as a formula."""
    return _FORMULA.sub(r"\1'", readable(text))
