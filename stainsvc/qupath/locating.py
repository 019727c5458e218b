"""Finding a project's images on this machine, and naming our results as its desktop would."""

import ntpath
import os
import posixpath
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path, PurePath

from stainsvc.base.errors import InputError
from stainsvc.qupath.project import Entry, Project
from stainsvc.qupath.uris import PathMap, is_windows, uri_of
from stainsvc.slides.sources import Source, source_at

_OURS = "It is a result of stainsvc. Normalize its source instead."


@dataclass(frozen=True)
class Image:
    """An entry, as it stands on this machine."""

    entry: Entry
    path: Path | None
    problem: str | None = None
    """Why it cannot be normalized, and what to do."""

    @property
    def is_ours(self) -> bool:
        return self.problem == _OURS

    @property
    def is_redirected(self) -> bool:
        """Whether a path map, or the project's move, led to it."""
        return self.path is not None and self.path != self.entry.shown.file

    def examined(self) -> "Image":
        """Looks into the file, where a listing goes by names: a result may have been renamed, then added by hand."""
        from stainsvc.outputs.ownership import is_our_output

        return replace(self, problem=_OURS) if self.path and not self.problem and is_our_output(self.path) else self

    def source(self) -> Source:
        """Raises InputError if it has a problem."""
        if self.problem or self.path is None:
            raise InputError(self.entry.name, "cannot be used", self.problem or "")
        return replace(source_at(self.path), framing=self.entry.shown.framing)


class Locator:
    """Nothing is looked for where `may_read` is false."""

    def __init__(
        self, project: Project, maps: Sequence[PathMap], may_read: Callable[[Path], bool] | None = None
    ) -> None:
        self._folder = project.path and project.path.parent
        self._saved_in = project.saved_in
        self._may_read = may_read
        self._maps = sorted(((each.desktop_folder, each.here) for each in maps), key=lambda pair: -len(pair[0].parts))

    def image(self, entry: Entry, known: Path | None = None) -> Image:
        """`known` is where someone else has found it."""
        file = entry.shown.file
        places = [known] if known else self._places(file) if file else []
        allowed = (place for place in places if self._may_read is None or self._may_read(place))
        path = next(filter(os.path.exists, allowed), None)
        if problem := _OURS if entry.is_ours else entry.shown.problem:
            return Image(entry, path, problem)
        if path is None:
            return Image(entry, None, self._not_found(file))
        image = Image(entry, path)
        has_report = os.path.exists(f"{str(path).rpartition('.')[0].removesuffix('.ome')}.qc.json")  # noqa: PTH110
        return image.examined() if has_report else image

    def is_mapped(self, entry: Entry) -> bool:
        """Whether the desktop that opens this entry names folders otherwise than this machine does."""
        return any(path and next(self._mapped(path), None) for path in (entry.shown.file, self._saved_in))

    def desktop_uri(self, path: Path, entry: Entry) -> str | None:
        """Of a result of this entry, by a path map. Where several fit, one that the project uses is best."""
        own = [file for file in (entry.shown.file, self._saved_in) if file]
        candidates = [
            (
                any(_is_under(file, desktop) for file in own),
                len(here.parts),
                desktop / path.relative_to(here).as_posix(),
            )
            for desktop, here in self._maps
            if self.is_mapped(entry) and path.is_relative_to(here) and is_windows(desktop) == is_windows(own[0])
        ]
        return uri_of(max(candidates)[-1]) if candidates else None

    def _not_found(self, file: PurePath | None) -> str:
        if self._may_read:
            return f"{file} was not found in the storage roots. Mount its share, or add a path map."
        if mapped := file and next(self._mapped(file), None):
            return f"{file} was not found at {mapped}, where its path map leads. Mount its share, or check the map."
        return f"{file} was not found on this machine. Mount its share, or add a path map with --map."

    def _places(self, file: PurePath) -> Iterator[Path]:
        """As QuPath does, the recorded place comes before the one that a moved project suggests."""
        for place in chain(self._mapped(file), self._native(file), self._moved(file)):
            yield place
            if (composed := unicodedata.normalize("NFC", str(place))) != str(place):  # macOS decomposes accents
                yield Path(composed)

    def _mapped(self, file: PurePath) -> Iterator[Path]:
        for desktop, here in self._maps:
            if _is_under(file, desktop):
                yield here.joinpath(*file.parts[len(desktop.parts) :])

    def _native(self, file: PurePath) -> Iterator[Path]:
        if is_windows(file) == (os.name == "nt"):
            yield Path(file)

    def _moved(self, file: PurePath) -> Iterator[Path]:
        if self._folder and self._saved_in and self._saved_in.anchor.casefold() == file.anchor.casefold():
            relative = (ntpath if is_windows(file) else posixpath).relpath(file, self._saved_in)
            yield Path(os.path.normpath(self._folder.joinpath(*type(file)(relative).parts)))


def _is_under(file: PurePath, folder: PurePath) -> bool:
    """By their text, as `is_relative_to` would take most of the time of a listing."""
    inner, outer = (path.as_posix().lower() if is_windows(path) else path.as_posix() for path in (file, folder))
    return is_windows(file) == is_windows(folder) and f"{inner}/".startswith(outer.rstrip("/") + "/")
