"""From what the user typed to a list of slides, each with all its files and the name of its output."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import xxhash

from stainsvc.slides import parts
from stainsvc.slides.file_types import SUFFIXES, is_dicom, is_file, is_folder, is_litter, is_zarr
from stainsvc.slides.framing import Framing


@dataclass(frozen=True)
class Source:
    path: Path
    """What the user is told, and what a reader opens."""
    name: PurePosixPath
    """Of the outputs, relative to the output folder and without an extension."""
    files: tuple[Path, ...]
    """Every file that the slide's pixels depend on, in a stable order. Opening it names any that is missing."""
    framing: Framing | None = None
    """How to show it, where one batch has slides that differ in that."""
    is_series: bool = False
    """Of DICOM files."""

    def under(self, folder: PurePosixPath) -> "Source":
        """Named for lying in this relative `folder`. A series stands in for its folder, whose name it holds."""
        return replace(self, name=(folder.parent if self.is_series else folder) / self.name)

    def fingerprint(self) -> str:
        """A hash of the whole content. It is the same for any copy, under any name."""
        digest = xxhash.xxh3_128()
        for path in self.files:
            with path.open("rb", buffering=0) as file:
                while block := file.read(1 << 20):
                    digest.update(block)
        return digest.hexdigest()

    def stamp(self) -> str:
        """A hash of sizes and modification times: while it is unchanged, so is the fingerprint."""
        return stamp_of([(state.st_size, state.st_mtime_ns) for state in map(Path.stat, self.files)])


def stamp_of(sizes_and_times: list[tuple[int, int]]) -> str:
    return xxhash.xxh3_64_hexdigest(repr(sizes_and_times).encode())


def series_name(folder_name: str, uid: str) -> str:
    return f"{folder_name or 'series'}-{xxhash.xxh3_64_hexdigest(os.fsencode(uid))[:8]}"


def source_at(path: Path) -> Source:
    """The one slide at `path`, which may be the folder of a DICOM series. If there is none, opening it says why."""
    finder = _Finder()
    if _may_hold_slides(path) and len(series := {each.name: each for each in finder.series_in(path).values()}) == 1:
        return series.popitem()[1]
    return finder.source(path)


def find_sources(inputs: Iterable[Path], skip: Path | None = None) -> list[Source]:
    """Each file given, and the slides under each folder given, leaving out the folder `skip`.

    A folder without slides, or one that cannot be listed, is a source itself, so that it gets its error in turn.
    """
    finder = _Finder(skip)
    sources: dict[Path, Source] = {}
    for given in inputs:
        found = list(finder.walk(given)) if _may_hold_slides(given) else []
        for source in found or [finder.source(given)]:
            sources.setdefault(_place(source.path), source)
    # A VMS slide's JPEGs look like plain images, whether a walk or the shell's wildcard came across them.
    taken = {
        _place(file)
        for source in sources.values()
        if source.path in source.files
        for file in source.files
        if file != source.path
    }
    return [source for place, source in sources.items() if place not in taken]


class _Finder:
    """Reads the DICOM headers of each folder once, however many of its files are asked about."""

    def __init__(self, skip: Path | None = None) -> None:
        self._skip = _real(skip) if skip else None
        self._series: dict[Path, dict[str, Source]] = {}

    def source(self, path: Path) -> Source:
        if is_dicom(path) and (series := self.series_in(path.parent).get(path.name)):
            return series
        if is_zarr(path):
            return Source(path, output_name(path), parts.zarr_files(path) or (path,))
        if parts.is_mirax_folder(path):
            path = parts.mirax_file(path)
        return Source(path, output_name(path), (path, *parts.companions(path)))

    def series_in(self, folder: Path) -> dict[str, Source]:
        """The slide that each DICOM file in a folder belongs to, by the file's name."""
        if folder not in self._series:
            self._series[folder] = {}
            try:
                paths = [path for path in _listing(folder) if is_dicom(path)]
            except OSError:  # then each file stands alone
                paths = []
            if paths:
                from stainsvc.slides.readers.dicom_series import group_series

                for key, files in group_series(paths).items():
                    source = Source(
                        files[0], PurePosixPath(series_name(_real(folder).name, key)), files, is_series=True
                    )
                    self._series[folder] |= {file.name: source for file in files}
        return self._series[folder]

    def walk(self, root: Path) -> Iterator[Source]:
        real_root = _real(root)
        seen = {self._skip}
        pending = [(root, PurePosixPath())]
        while pending:
            folder, prefix = pending.pop()
            try:
                listing = _listing(folder)
            except OSError:
                yield Source(folder, prefix if prefix.name else output_name(folder), (folder,))
                continue
            subfolders = []
            for path in listing:
                if not is_folder(path):
                    yield from self._found_file(path, prefix)
                    continue
                real = _real(path)
                # A link into the tree would repeat slides, and one to a folder above would bring in the neighbours.
                if real in seen or (path.is_symlink() and are_nested(real, real_root) and _may_hold_slides(path)):
                    continue
                if _may_hold_slides(path):
                    seen.add(real)
                    subfolders.append((path, prefix / path.name))
                else:
                    yield self.source(path).under(prefix)
            pending += reversed(subfolders)

    def _found_file(self, path: Path, prefix: PurePosixPath) -> Iterator[Source]:
        if series := self.series_in(path.parent).get(path.name):
            if series.path.name == path.name:
                yield series.under(prefix)
        elif path.suffix.lower() in SUFFIXES or (_is_broken_link(path) and not path.suffix):
            yield self.source(path).under(prefix)


def _may_hold_slides(path: Path) -> bool:
    """Whether this is a folder, and not one that is a slide itself."""
    return is_folder(path) and not is_zarr(path) and not parts.is_mirax_folder(path)


def _listing(folder: Path) -> list[Path]:
    return sorted((path for path in folder.iterdir() if not is_litter(path.name)), key=lambda path: path.name)


def _is_broken_link(path: Path) -> bool:
    """It may have led to a folder of slides, on a share that is not mounted."""
    return os.path.islink(path) and not is_file(path)  # noqa: PTH114 - Path's own raises without permission


def are_nested(first: Path, second: Path) -> bool:
    return first.is_relative_to(second) or second.is_relative_to(first)


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))  # unlike Path.resolve, this does not raise on a loop of links


def _place(path: Path) -> Path:
    """The same for every spelling of a path. A link keeps its own name, under which it is a slide of its own."""
    return _real(path) if path.name in ("", "..") else _real(path.parent) / path.name


def output_name(path: Path) -> PurePosixPath:
    stem = _place(path).stem
    return PurePosixPath(stem[:-4] if stem.lower().endswith(".ome") and len(stem) > 4 else stem)
