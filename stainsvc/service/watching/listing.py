"""The slides in a watched folder, as `find_sources` would give them, but reading a file only when it has changed."""

import os
from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from stainsvc.base.errors import OutsideRootsError
from stainsvc.catalog.location import Location
from stainsvc.outputs.ownership import is_our_output
from stainsvc.service.storage import Storage
from stainsvc.service.watching.found import MISSING, FileState, Found, state_of
from stainsvc.slides import parts
from stainsvc.slides.file_types import SUFFIXES, is_dicom, is_litter, is_zarr
from stainsvc.slides.formats import WITH_PARTS
from stainsvc.slides.readers.dicom_series import Member, group_series, read_member
from stainsvc.slides.sources import are_nested, series_name

_T = TypeVar("_T")

# A folder without one of these is no slide itself, which saves asking the disk.
_SLIDE_FOLDER_SIGNS = {".zgroup", "zarr.json", parts.MIRAX_HEADER.lower()}


@dataclass
class Listing:
    slides: list[Found] = field(default_factory=list)
    is_empty: bool = False
    """Of everything, hidden files too."""
    unlisted_folders: int = 0


class _Folder(NamedTuple):
    path: str
    """Without links."""
    prefix: str
    """Its path in the watched folder, ending in a slash unless it is empty."""
    location: Location

    def holds(self, name: str) -> Location:
        return Location(self.location.root, name if self.location.path == "." else f"{self.location.path}/{name}")


class Lister:
    def __init__(self, storage: Storage, top: Path, left_out: Collection[Path]) -> None:
        """`left_out` are folders not to enter, if they are found under `top`."""
        self._storage, self._top, self._left_out = storage, top, left_out
        self._read: dict[Hashable, Any] = {}
        self._read_before: dict[Hashable, Any] = {}

    def list(self) -> Listing:
        """Raises OSError if the watched folder itself cannot be listed."""
        self._read_before, self._read = self._read, {}
        top, listing = os.path.realpath(self._top), Listing()
        roots = set(map(os.path.realpath, self._storage.configured.values()))
        seen = {top, *map(os.path.realpath, self._left_out)}
        entries = _entries(top)
        listing.is_empty = not entries
        pending = [(_Folder(top, "", self._storage.locate_source(top)), entries)]
        while pending:
            folder, entries = pending.pop()
            files, subfolders = _sort_out(entries)
            listing.slides += self._slides_among(folder, files)
            for entry in subfolders:
                is_link = entry.is_symlink()
                path = os.path.realpath(entry) if is_link else entry.path
                if path in seen:
                    continue
                try:
                    location = self._storage.locate_source(path) if is_link or path in roots else None
                    inside = _entries(path)
                except OutsideRootsError:  # listed as a slide, so that it is refused where people look
                    listing.slides.append(self._found(folder, entry.name, (entry.path,), (MISSING,)))
                    continue
                except OSError as error:
                    listing.unlisted_folders += not isinstance(error, FileNotFoundError)
                    continue
                if _is_slide_folder(entry, inside):
                    listing.slides += self._slide_folder(folder, entry, files)
                elif not (is_link and are_nested(Path(path), Path(top))):
                    seen.add(path)
                    subfolder = _Folder(path, f"{folder.prefix}{entry.name}/", location or folder.holds(entry.name))
                    pending.append((subfolder, inside))
        return listing

    def _slides_among(self, folder: _Folder, files: dict[str, os.DirEntry[str]]) -> Iterator[Found]:
        slides: dict[str, Found] = {}
        instances: dict[Path, tuple[str, FileState]] = {}
        names = hash(frozenset(files))
        may_be_trestle = any(name.lower().endswith((".sld", ".full")) for name in files)
        for name, entry in files.items():
            path, suffix, state = entry.path, name[name.rfind(".") :].lower(), state_of(entry.path)
            if state is MISSING and not entry.is_symlink():  # it has just gone
                continue
            has_plain_suffix = suffix in SUFFIXES and suffix != ".dcm"
            if not has_plain_suffix and (instance := self._recall((path, state), partial(_dicom_path, path))):
                instances[instance] = name, state
            if suffix in WITH_PARTS or (suffix == ".tif" and may_be_trestle):
                slides[path] = self._with_parts(folder, name, (state, names))
            elif suffix in SUFFIXES or (state is MISSING and "." not in name):  # perhaps a link to an absent share
                slides[path] = self._found(folder, name, (path,), (state,), is_link=entry.is_symlink())
        slides |= {series.path: series for series in self._series(folder, instances)}
        taken = {file for slide in slides.values() for file in slide.files[1:] if file != slide.path}
        return (slide for path, slide in slides.items() if path not in taken)

    def _series(self, folder: _Folder, instances: dict[Path, tuple[str, FileState]]) -> Iterator[Found]:
        def read(path: Path) -> tuple[str, Member]:
            if member := self._recall((path, instances[path][1]), partial(_member, path)):
                return member
            raise ValueError("its header cannot be read")

        for uid, files in group_series(instances, read).items():
            states = tuple(instances[file][1] for file in files)
            found = self._found(folder, instances[files[0]][0], tuple(map(str, files)), states)
            yield found._replace(series=series_name(folder.path.rpartition(os.sep)[2], uid))

    def _with_parts(self, folder: _Folder, name: str, depends_on: Hashable) -> Found:
        path = Path(folder.path, name)
        if path.suffix.lower() == ".mrxs":  # its list of parts is slow to read, and depends on nothing else
            depends_on = state_of(path.with_suffix("") / parts.MIRAX_HEADER)
        files = self._recall(("parts", path, depends_on), lambda: tuple(map(str, (path, *parts.companions(path)))))
        return self._found(folder, name, files, tuple(map(state_of, files)))

    def _slide_folder(self, folder: _Folder, entry: os.DirEntry[str], beside: Collection[str]) -> Iterator[Found]:
        path = Path(entry)
        if not is_zarr(path):
            if (name := parts.mirax_file(path).name) not in beside:
                yield self._with_parts(folder, name, None)
        # Told here already, so that the many chunks of a result are not looked at on every scan.
        elif not self._recall((entry.path, state_of(path / ".zattrs")), partial(is_our_output, path)):
            files = tuple(map(str, parts.zarr_files(path) or (path,)))
            yield self._found(folder, entry.name, files, tuple(map(state_of, files)), is_link=entry.is_symlink())

    def _found(
        self, folder: _Folder, name: str, files: tuple[str, ...], states: tuple[FileState, ...], is_link: bool = False
    ) -> Found:
        path, location = folder.path.rstrip(os.sep) + os.sep + name, folder.holds(name)
        if is_link:  # the catalog knows a slide by where it really is
            with suppress(OutsideRootsError):
                location = self._storage.locate_source(path)
        return Found(path, folder.prefix + name, location, files, states)

    def _recall(self, key: Hashable, read: Callable[[], _T]) -> _T:
        """What `read` gave in the scan before, for as long as `key` is the same."""
        if key not in self._read:
            self._read[key] = self._read_before[key] if key in self._read_before else read()
        value: _T = self._read[key]
        return value


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return sorted(entries, key=lambda entry: entry.name)


def _sort_out(entries: list[os.DirEntry[str]]) -> tuple[dict[str, os.DirEntry[str]], list[os.DirEntry[str]]]:
    """The files by name, and the folders."""
    files, folders = {}, []
    for entry in entries:
        if is_litter(entry.name):
            continue
        if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():  # noqa: PTH112 - a loop of links would raise
            folders.append(entry)
        else:
            files[entry.name] = entry
    return files, folders


def _is_slide_folder(entry: os.DirEntry[str], inside: list[os.DirEntry[str]]) -> bool:
    has_sign = entry.name.lower().endswith(".zarr") or any(each.name.lower() in _SLIDE_FOLDER_SIGNS for each in inside)
    return has_sign and (is_zarr(Path(entry)) or parts.is_mirax_folder(Path(entry)))


def _dicom_path(path: str) -> Path | None:
    return file if is_dicom(file := Path(path)) else None


def _member(path: Path) -> tuple[str, Member] | None:
    with suppress(Exception):  # it is met again, and reported, when the file is examined
        return read_member(path)
    return None
