"""What a slide has left in the output folders, and which of it is provably ours to remove."""

import mmap
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from stainsvc.base.errors import UnavailableError
from stainsvc.catalog import purges
from stainsvc.catalog.location import Location
from stainsvc.catalog.outputs import OutputName
from stainsvc.catalog.purges import Holdings
from stainsvc.qc.pages.failures import is_our_page
from stainsvc.qc.pages.table import is_our_table
from stainsvc.qc.report import SUFFIX
from stainsvc.service.context import Service
from stainsvc.service.jobs.results import provenance_of, rejected_place, report_at
from stainsvc.service.jobs.tracing import routes_of
from stainsvc.training.page import is_model_page


@dataclass
class Remains:
    ours: dict[Path, Path] = field(default_factory=dict)
    """Outputs, QC reports and pages, in an order that is safe to remove them in, each with its tomb."""
    kept: dict[Path, str] = field(default_factory=dict)
    """What has the name of a result but must stay, and why."""
    tombs: list[Path] = field(default_factory=list)
    """The hidden names that folders take while they are removed, so that half of one is still known to be ours."""
    subfolders: list[Path] = field(default_factory=list)
    """Made to hold the results, deepest first."""

    def emptied_folders(self) -> list[Path]:
        """The output folders that may hold nothing once these are removed."""
        going = {*self.ours, *self.tombs, *self.subfolders}
        folders = {tomb.parent for tomb in self.tombs} & {path.parent for path in going if _exists(path)}
        return [folder for folder in folders if all(path in going for path in folder.iterdir())]


def find_remains(service: Service, held: Holdings) -> Remains:
    """Changes nothing. Raises UnavailableError or OSError rather than take what it cannot see for gone."""
    remains = Remains()
    for name in held.names:
        folder = service.storage.path_of(_output_folder(held, name))
        if any(job.fingerprint or job.run > 1 for job in held.jobs):  # so it may have published something
            _check_mounted(folder)
        output, report = Location(name.root, name.output_path), Location(name.root, name.report_path)
        report_path = service.storage.path_of(report)
        tomb = folder / f".stainsvc_purged-{name.key}"
        fingerprints = {job.fingerprint for job in held.jobs if job.fingerprint}
        loaded = report_at(report_path)
        if loaded and loaded.source.stamp == held.stamp:  # a retry clears the job's own record
            fingerprints.add(loaded.source.fingerprint)
        rejected = [rejected_place(output, job.id, run + 1) for job in held.jobs for run in range(job.run)]
        provenances = {place: provenance_of(service.storage.path_of(place)) for place in (output, *rejected)}
        made_from = {place: provenance.source if provenance else None for place, provenance in provenances.items()}
        made_from[report] = loaded.source.fingerprint if loaded else None
        for location, fingerprint in made_from.items():
            path = service.storage.path_of(location)
            if not _exists(path):
                continue
            if fingerprint not in fingerprints or path.is_symlink():
                remains.kept[path] = "it was not made from this slide by the service"
            elif _is_source(service, location):
                remains.kept[path] = "it was itself submitted as a slide"
            else:
                remains.ours[path] = tomb
        remains.ours |= dict.fromkeys(_pages_naming(service, report), tomb)
        remains.tombs.append(tomb)
        remains.subfolders += [parent for parent in report_path.parents if folder in parent.parents]
    for page in map(service.storage.path_of, held.model_pages):
        if is_model_page(page):
            remains.ours[page] = page  # a file needs no tomb
    return remains


def _output_folder(held: Holdings, name: OutputName) -> Location:
    folders = [route.output for job in held.jobs for route in routes_of(job)]
    path = PurePosixPath(name.report_path)
    around = [folder for folder in folders if folder.root == name.root and path.is_relative_to(folder.path)]
    return max(around, key=lambda folder: len(folder.path), default=Location(name.root, "."))


def _check_mounted(folder: Path) -> None:
    """A share that has dropped leaves no folder, or an empty one."""
    if not (folder.is_dir() and any(folder.iterdir())):
        remedy = "Mount it, or if it is rightly empty put any file in it, then purge again."
        raise UnavailableError(f"The output folder {folder} is missing or empty, as if its share were away. {remedy}")


def _exists(path: Path) -> bool:
    try:
        path.lstat()
    except (FileNotFoundError, NotADirectoryError):
        return False
    return True


def _is_source(service: Service, location: Location) -> bool:
    """It may have been submitted by way of any root that holds it."""
    keys = [service.catalog.key_for(*alias) for alias in service.storage.aliases_of(location)]
    with service.catalog.reading() as connection:
        return any(purges.slide_with_key(connection, key) is not None for key in keys)


def _pages_naming(service: Service, report: Location) -> Iterator[Path]:
    """`stainsvc report` may have been run on any folder above a QC report."""
    path = PurePosixPath(report.path)
    # HTML, JSON and CSV each escape a name in their own way, but all leave these characters alone.
    needle = max(re.findall(r"[\w-]*", path.name.removesuffix(SUFFIX), re.ASCII), key=len).encode()
    for parent in path.parents:
        for page in service.storage.path_of(Location(report.root, str(parent))).glob("report*"):
            is_ours = is_our_table(page) if page.suffix == ".csv" else page.suffix == ".html" and is_our_page(page)
            if is_ours and not page.is_symlink() and _holds(page, needle):
                yield page


def _holds(path: Path, needle: bytes) -> bool:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(needle) >= 0
