"""Inputs that left no QC report. Their only record is a block of JSON at the top of a page."""

import json
import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from stainsvc.qc.report import SUFFIX

FORMAT_VERSION = 1

_BLOCK = re.compile(rb'<script type="application/json" id="stainsvc-failures">(.*)</script>\s*')
_LINES_BEFORE_BLOCK = 8  # at most
_LONGEST_LINE = 256_000_000  # bytes; about a million failures


class Failure(NamedTuple):
    name: str
    """Of the output, relative to the page's folder and without an extension."""
    file: str
    """The input's own name, which tells apart inputs that would share an output."""
    error: str
    report_time: int | None
    """What `report_time` gave when the input failed. Unlike a date, it needs no two clocks to agree."""

    def is_resolved(self, folder: Path) -> bool:
        """Whether a QC report of this name has been written since."""
        return report_time(folder, self.name) not in (None, self.report_time)


def report_time(folder: Path, name: str) -> int | None:
    """When the QC report of that name was last written, in nanoseconds; None if there is none."""
    try:
        return (folder / f"{name}{SUFFIX}").stat().st_mtime_ns
    except (OSError, ValueError):  # the latter for a name that this system cannot have
        return None


def to_json(failures: Iterable[Failure]) -> str:
    """One line of ASCII that cannot end a script element."""
    block = {"format_version": FORMAT_VERSION, "failures": [failure._asdict() for failure in failures]}
    return json.dumps(block).replace("<", "\\u003c")


def read_failures(page: Path) -> list[Failure] | None:
    """None for anything but a page of ours whose record this release understands."""
    try:
        if not page.is_file():
            return None
        with page.open("rb") as file:
            for _ in range(_LINES_BEFORE_BLOCK + 1):
                if match := _BLOCK.fullmatch(file.readline(_LONGEST_LINE)):
                    return _parse(match[1])
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return None
    return None


def _parse(text: bytes) -> list[Failure] | None:
    block = json.loads(text)
    if block["format_version"] > FORMAT_VERSION:
        return None
    failures = [Failure(**fields) for fields in block["failures"]]
    return failures if all(map(_is_sound, failures)) else None


def _is_sound(failure: Failure) -> bool:
    texts = (failure.name, failure.file, failure.error)
    return (
        all(isinstance(text, str) for text in texts)
        and isinstance(failure.report_time, int | None)
        and not PurePosixPath(failure.name).is_absolute()
    )


def is_our_page(path: Path) -> bool:
    return read_failures(path) is not None
