"""Whether a slide that has stopped changing is whole, or only a copy that has paused."""

import math
import os
from collections.abc import Sequence
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stainsvc.base.arrays import Pixels
from stainsvc.base.errors import DamageError, InputError, StainsvcError, describe
from stainsvc.outputs.ownership import is_our_output
from stainsvc.slides.file_types import FOREIGN, is_file
from stainsvc.slides.formats import TIFF_SIGNATURES, WITH_PARTS
from stainsvc.slides.geometry import Region, ceil_div
from stainsvc.slides.readers.dicom_series import read_member
from stainsvc.slides.slide import Slide, open_slide
from stainsvc.slides.sources import Source

_PROBES, _PROBE_BYTES = 256, 512  # of each file
_MOST_FILES = 64
_MOST_TILES = 1024
_MOST_OVERVIEW_PIXELS = 4096 * 4096
# How each format that is read may begin. Zeros begin JPEG 2000, DICOM, and a copy that is not yet filled.
_STARTS = (*TIFF_SIGNATURES, b"\x89PNG", b"\xff\xd8", b"\xff\x4f", b"BM", b"RIFF", b"GIF8", b"ZISR", b"SQLi", b"\0\0\0")


class Condition(Enum):
    WHOLE = auto()
    OUR_OUTPUT = auto()
    REDUCED = auto()
    """Whole, but a DICOM series whose full resolution may be still to come."""
    DAMAGED = auto()
    """It opens, but lacks pixels."""
    UNREADABLE = auto()
    HOPELESS = auto()
    """Unreadable, however much more of it arrives."""


class Examination(NamedTuple):
    condition: Condition
    reason: str | None = None
    """Why it is damaged, unreadable or hopeless."""


def examine(source: Source) -> Examination:
    if is_our_output(source.path):
        return Examination(Condition.OUR_OUTPUT)
    try:
        with open_slide(source) as slide:
            has_zeros = any(map(_has_zeros, filter(is_file, source.files[:_MOST_FILES])))
            # Opening proves the length of a single TIFF, but not that of a plain image or of a slide's parts.
            if has_zeros or slide.info.plain or len(source.files) > 1:
                _read_some_of(slide, has_zeros and _may_be_uncompressed(slide, source))
            is_reduced = slide.info.format == "dicom" and read_member(source.path)[1].is_resampled
    except DamageError as error:
        return Examination(Condition.DAMAGED, str(error))
    except StainsvcError as error:
        return Examination(Condition.HOPELESS if _is_hopeless(source.path) else Condition.UNREADABLE, str(error))
    except OSError as error:
        return Examination(Condition.UNREADABLE, str(InputError(source.path, describe(error), "Check the storage.")))
    return Examination(Condition.REDUCED if is_reduced else Condition.WHOLE)


def _has_zeros(path: Path) -> bool:
    """Whether it may have been given its size before its content. Many whole files have such stretches too."""
    with path.open("rb", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        with suppress(OSError):  # not every system tells of holes
            if os.lseek(file.fileno(), 0, getattr(os, "SEEK_HOLE", os.SEEK_END)) < size:
                return True
        last = max(size - _PROBE_BYTES, 0)
        for offset in _spread(last + 1, min(_PROBES, ceil_div(size, _PROBE_BYTES))):
            file.seek(offset)
            if not any(file.read(_PROBE_BYTES)):
                return True
    return False


def _may_be_uncompressed(slide: Slide, source: Source) -> bool:
    """If it is not, then its black pixels are meant to be, as in fluorescence."""
    return sum(file.stat().st_size for file in source.files) >= math.prod(slide.info.levels[0])


def _read_some_of(slide: Slide, may_show_zeros: bool) -> None:
    """Raises DamageError. Zeros in place of compressed pixels fail to decode; in place of others they are black."""
    width, height = slide.info.tile_size
    columns, rows = ceil_div(slide.region.width, width), ceil_div(slide.region.height, height)
    places = (divmod(number, columns) for number in _spread(columns * rows, _MOST_TILES))
    for row, column in places:
        pixels = slide.read(Region(column * width, row * height, width, height).overlap(slide.region))
        if may_show_zeros:
            _check_is_filled(slide, pixels)
    if may_show_zeros and (overview := slide.read_smallest_level(_MOST_OVERVIEW_PIXELS)) is not None:
        _check_is_filled(slide, overview)


def _check_is_filled(slide: Slide, rgba: Pixels) -> None:
    """No stain takes all of one colour from a whole row. Colours count singly, as they may be stored apart."""
    if (~rgba[..., :3].any(axis=1) & rgba[..., 3:].all(axis=1)).any():
        cause = "has zeros in place of some pixels, like a copy that was never finished"
        raise DamageError(slide.path, cause, "Copy it again, or if those parts are meant to be black, retry the job.")


def _is_hopeless(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix in FOREIGN and suffix != ".czi":  # some of those are read
        return True
    if suffix in WITH_PARTS or not is_file(path):
        return False
    with suppress(OSError), path.open("rb") as file:
        head = file.read(132)
        return head[128:] != b"DICM" and not any(start.startswith(head[: len(start)]) for start in _STARTS)
    return False


def _spread(count: int, most: int) -> Sequence[int]:
    """At most `most` of the numbers below `count`, evenly spaced from the last, which a copy reaches last."""
    return [round(number) for number in np.linspace(count - 1, 0, min(count, most))]
