"""Sorting DICOM files into series, from the start of their headers."""

import threading
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple

from pydicom import Dataset
from pydicom.filereader import read_partial

_LAST_NEEDED_TAG = 0x0048_0007  # Total Pixel Matrix Rows; the long list of frames comes later
_LAST_TAG_BEFORE_PIXELS = 0x7FE0_000F
_NOT_THE_SLIDE = {"LABEL", "OVERVIEW", "THUMBNAIL", "LOCALIZER"}
_WARNING_FILTERS = threading.RLock()


class Member(NamedTuple):
    """Sorts the largest level first, and the same way whatever the files are called."""

    minus_width: int
    uid: str
    path: Path
    is_resampled: bool


@contextmanager
def tolerating_bad_values() -> Iterator[None]:
    """pydicom warns of each value that breaks the standard, as those of many real slides harmlessly do."""
    with _WARNING_FILTERS, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pydicom")
        yield


def read_header(file: BinaryIO, last_tag: int = _LAST_TAG_BEFORE_PIXELS) -> Dataset:
    """Leaves the file at the next element. Tag 0 is the zeros of a half-filled copy, which may go on for gigabytes."""
    return read_partial(file, stop_when=lambda tag, *_: not 0 < tag <= last_tag)


def is_level(header: Dataset) -> bool:
    """Whether an instance is the slide at some resolution, rather than its label or another kind of object."""
    return "TotalPixelMatrixColumns" in header and _NOT_THE_SLIDE.isdisjoint(header.get("ImageType") or ())


def is_resampled(header: Dataset) -> bool:
    """Whether an instance was scaled down from another. Only the full resolution of a series is not."""
    return "RESAMPLED" in (header.get("ImageType") or ())


def group_series(
    paths: Iterable[Path], read: Callable[[Path], tuple[str, Member]] | None = None
) -> dict[str, tuple[Path, ...]]:
    """The files of each series, by its UID, with the full resolution first. Other files are left out.

    `read` takes the place of `read_member`, for a caller that remembers headers.
    """
    series: dict[str, list[Member]] = defaultdict(list)
    unreadable = []
    for path in paths:
        try:
            uid, member = (read or read_member)(path)
            series[uid].append(member)
        except Exception:  # noqa: BLE001 - it is met again, and reported, when the file is opened
            unreadable.append(path)
    groups = {}
    for uid, members in series.items():
        members.sort()
        # Where only reduced levels are left, the unreadable file is likely to be the full resolution.
        suspects = unreadable[:1] if members[0].is_resampled else []
        groups[uid] = (*(member.path for member in members), *suspects)
    return groups


def read_member(path: Path) -> tuple[str, Member]:
    with path.open("rb") as file, tolerating_bad_values():
        header = read_header(file, _LAST_NEEDED_TAG)
        width = int(header.TotalPixelMatrixColumns) if is_level(header) else 0
        member = Member(-width, str(header.SOPInstanceUID), path, is_resampled(header))
        return str(header.get("SeriesInstanceUID") or header.SOPInstanceUID), member
