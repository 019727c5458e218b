"""Files that hold several images, numbered as Bio-Formats does."""

from collections.abc import Sequence
from pathlib import Path

from stainsvc.base.errors import InputError
from stainsvc.slides.readers.reader import Reader


class SeriesReader(Reader):
    is_largest: bool
    """Whether it reads the image that it would without being given a series."""

    def _choose(self, path: Path, areas: Sequence[int], series: int | None) -> int:
        largest = areas.index(max(areas))
        if series is not None and series >= len(areas):
            raise no_such_series(path, series)
        self.is_largest = series in (None, largest)
        return largest if series is None else series


def no_such_series(path: Path, series: int) -> InputError:
    remedy = "Unless it is a label or an overview, export it from QuPath as OME-TIFF."
    return InputError(path, f"has no series {series} that can be read", remedy)
