"""Looking through the storage roots. A place is written ROOT/PATH, as it may be for submitting."""

import os
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from stainsvc.base.errors import InputError, OutsideRootsError, UsageError, describe
from stainsvc.service.context import Service
from stainsvc.service.storage import Storage, output_folders
from stainsvc.service.views.base import MAX_BATCH
from stainsvc.slides.file_types import SUFFIXES, is_dicom, is_folder, is_litter, is_zarr
from stainsvc.slides.parts import is_mirax_folder
from stainsvc.slides.sources import Source, find_sources

PER_PAGE = 200


class Entry(NamedTuple):
    name: str
    place: str
    is_slide: bool = False
    bytes: int | None = None


class Listing(NamedTuple):
    trail: list[Entry]
    """From the root down to this folder."""
    entries: list[Entry]
    has_more: bool = False


def list_roots(storage: Storage) -> Listing:
    """Those that slides may be submitted from."""
    return Listing([], [Entry(name, name) for name in sorted(storage.configured) if _place_of(storage, name)])


def list_folder(storage: Storage, place: str, text: str = "", page: int = 0) -> Listing:
    """Its folders, then its slides, of those with `text` in their names. Only one page of them is looked into."""
    location = storage.locate_source(place)
    folder = storage.path_of(location)
    try:
        with os.scandir(folder) as found:
            names = sorted(
                (not _leads_to_folder(each), each.name.casefold(), each.name)
                for each in found
                if not is_litter(each.name) and text.casefold() in each.name.casefold()
            )
    except OSError as error:
        raise InputError(place, f"cannot be listed ({describe(error)})", "Check its share.") from error
    paths = [folder / name for *_, name in names[page * PER_PAGE : (page + 1) * PER_PAGE]]
    places = {path: inside for path in paths if (inside := _place_of(storage, path))}
    folders = [path for path in places if is_folder(path) and not is_mirax_folder(path)]
    files = [path for path in places if not is_folder(path) and (path.suffix.lower() in SUFFIXES or is_dicom(path))]
    entries = [Entry(path.name, places[path], is_zarr(path)) for path in folders]
    entries += [
        Entry(source.path.name, places[source.path], True, _size(source))
        for source in find_sources(files)
        if source.path in places
    ]
    here = PurePosixPath(*location)
    trail = [Entry(each.name, str(each)) for each in [*reversed(here.parents[:-1]), here]]
    return Listing(trail, entries, len(names) > (page + 1) * PER_PAGE)


def slides_at(service: Service, places: Iterable[str]) -> list[str]:
    """The path of each slide given, and of each under a folder given, but for the service's own results."""
    storage, results = service.storage, output_folders(service.config)
    slides: dict[Path, None] = {}
    for path in (storage.path_of(storage.locate_source(place)) for place in places):
        inner = [folder for folder in results if folder != path and folder.is_relative_to(path)]
        sources = find_sources([path], skip=next(iter(inner), None))
        found = (source.path for source in sources if not any(map(source.path.is_relative_to, inner)))
        slides |= dict.fromkeys(each for each in found if is_zarr(each) or not is_folder(each))
        if len(slides) > MAX_BATCH:
            raise UsageError(f"That is over {MAX_BATCH} slides. Choose fewer, or use `stainsvc submit` on the folder.")
    for slide in slides:
        if not _place_of(storage, slide):  # the link is named, and nothing of what lies behind it
            link = next((up for up in reversed(slide.parents) if _leads_out(storage, up)), slide)
            raise OutsideRootsError(f"{link}: is a link out of the storage roots. Remove it, or tick other slides.")
    if not slides:
        raise UsageError("No slide was chosen. Tick a slide, or a folder that holds some.")
    return list(map(str, slides))


def _place_of(storage: Storage, path: str | Path) -> str | None:
    """None for a link that leads out of the roots."""
    try:
        return str(storage.locate_source(path))
    except OutsideRootsError:
        return None


def _leads_out(storage: Storage, path: Path) -> bool:
    return bool(_place_of(storage, path.parent)) and not _place_of(storage, path)


def _leads_to_folder(entry: os.DirEntry[str]) -> bool:
    """`is_dir` alone raises for a link that cannot be followed, which must not hide its neighbours."""
    return is_folder(Path(entry)) if entry.is_symlink() else entry.is_dir()


def _size(source: Source) -> int | None:
    try:
        return sum(file.stat().st_size for file in source.files)
    except OSError:
        return None
