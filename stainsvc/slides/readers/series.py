"""Files that hold several images, numbered as Bio-Formats does."""

import re
from collections.abc import Sequence
from pathlib import Path

from stainsvc.base.errors import InputError
from stainsvc.slides.readers.reader import TiledReader

_PHOTOGRAPH = re.compile(r"(.* - )?(slide ?)?(label|macro|preview)( image)?", re.IGNORECASE)  # it may name the patient


class SeriesReader(TiledReader):
    is_largest: bool
    """Whether it reads the image that it would without being given a series."""

    def _choose(self, path: Path, areas: Sequence[int], names: Sequence[str], series: int | None) -> int:
        """Of several images, one that is named as a label or a macro image is never read."""
        scans = [number for number, name in enumerate(names) if not _PHOTOGRAPH.fullmatch(name)] or [0]
        largest = max(scans, key=areas.__getitem__)
        if series is not None and series not in scans:
            raise no_such_series(path, series)
        self.is_largest = series in (None, largest)
        return largest if series is None else series


def no_such_series(path: Path, series: int) -> InputError:
    remedy = "Unless it is a label or an overview, export it from QuPath as OME-TIFF."
    return InputError(path, f"has no series {series} that can be read", remedy)
