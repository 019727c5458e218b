"""From what the user typed to a list of slides, each with all its files and the name of its output."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import xxhash

_SUFFIXES = {
    *(".svs", ".ndpi", ".scn", ".bif", ".tif", ".tiff", ".btf", ".tf2", ".tf8", ".qptiff", ".svslide"),
    *(".png", ".jpg", ".jpeg", ".bmp", ".webp", ".gif", ".jp2"),
}
_LITTER_FOLDERS = {"__macosx", "@eadir", "#recycle", "$recycle.bin", "system volume information"}


@dataclass(frozen=True)
class Source:
    path: Path
    """What the user is told, and what a reader opens."""
    name: PurePosixPath
    """Of the outputs, relative to the output folder and without an extension."""
    files: tuple[Path, ...]
    """Every file that the slide's pixels depend on, in a stable order."""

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
        states = [(state.st_size, state.st_mtime_ns) for state in map(Path.stat, self.files)]
        return xxhash.xxh3_64_hexdigest(repr(states).encode())


def source_at(path: Path) -> Source:
    """The one slide at `path`. If there is none, opening the result says why."""
    return Source(path, PurePosixPath(_stem(path)), (path,))


def find_sources(inputs: Iterable[Path], skip: Path | None = None) -> list[Source]:
    """Each file given, and the slides under each folder given, leaving out the folder `skip`.

    A folder without slides is listed as a source itself, so that it gets its error in turn.
    """
    sources: dict[Path, Source] = {}
    for given in inputs:
        found = list(_walk(given, skip)) if given.is_dir() else []
        for source in found or [source_at(given)]:
            sources.setdefault(source.path.absolute(), source)
    return list(sources.values())


def is_zarr(path: Path) -> bool:
    return path.is_dir() and path.suffix.lower() == ".zarr"


def _walk(root: Path, skip: Path | None) -> Iterator[Source]:
    skipped = skip.resolve() if skip else None
    for parent, folders, files in os.walk(root):
        folder = Path(parent)
        folders[:] = sorted(name for name in folders if not _is_litter(name) and (folder / name).resolve() != skipped)
        for name in sorted(files):
            path = folder / name
            if path.suffix.lower() in _SUFFIXES and not _is_litter(name):
                yield Source(path, PurePosixPath(*folder.relative_to(root).parts, _stem(path)), (path,))


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _LITTER_FOLDERS


def _stem(path: Path) -> str:
    stem = path.absolute().stem
    return stem[:-4] if stem.lower().endswith(".ome") and len(stem) > 4 else stem
