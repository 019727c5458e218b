"""Removing everything that the service made from a slide, and every record of its name. Never the slide itself."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from stainsvc.base.errors import ConflictError, NotFoundError, OutputError, UnavailableError, describe
from stainsvc.base.files import flush_folder, rename
from stainsvc.catalog import outputs, purges
from stainsvc.catalog.database import storable
from stainsvc.catalog.jobs import JobRecord
from stainsvc.catalog.location import Location
from stainsvc.catalog.purges import Holdings, PublishingError
from stainsvc.service.context import Service
from stainsvc.service.jobs.training import TrainingRequest
from stainsvc.service.purging.remains import Remains, find_remains
from stainsvc.service.sweeping import clear_spent_staging
from stainsvc.slides.sources import source_at

PATIENCE_SECONDS = 10
"""For a worker to finish its renames, or to notice that its job was cancelled."""

PLACEHOLDER = ".stainsvc_keep"
"""Left in an output folder that a purge empties, which the next would otherwise take for a share that is away."""

_PAUSE_SECONDS = 0.1


class Purged(NamedTuple):
    removed: list[Path]
    kept: dict[Path, str]
    """What has the name of one of the slide's results but was left, and why."""
    models: list[str]
    """NAME@VERSION of those that were trained on the slide. They stay, since they hold no name or image of it."""


def find_slide(service: Service, path: Path) -> int | Location:
    """The catalog's id for a slide, whose file may be gone; or its place, if it was only trained on."""
    candidates = path, source_at(path).path  # the second for one named by its folder, or by any of its files
    places = [
        place for place in map(service.storage.locate, candidates) if place and storable(place.path) == place.path
    ]
    for place in places:
        with service.catalog.reading() as connection:
            if slide_id := purges.slide_with_key(connection, service.catalog.key_for(*place)):
                return slide_id
    if places and _trainings_around(service, places[-1:]):
        return places[-1]
    raise NotFoundError(f"{path}: is not a slide in the catalog. Give the path that `stainsvc jobs` shows for it.")


def preview(service: Service, slide: int | Location) -> tuple[Holdings, Remains]:
    """What `purge` would act on now."""
    held = _holdings(service, slide)
    is_known_to_models = any(job.fingerprint for job in held.jobs)  # its outputs never are
    places = _outputs(held) if is_known_to_models else _places(held)
    trained = [job for job in _trainings_around(service, places) if job.trained and job.trained not in held.models]
    held = replace(
        held,
        models=[*held.models, *(str(job.trained) for job in trained)],
        model_pages=[*held.model_pages, *(job.report for job in trained if job.report)],
    )
    with _explained():
        return held, find_remains(service, held)


def purge(service: Service, slide: int | Location, actor: str) -> Purged:
    """May be repeated, and must be after any error: the names are forgotten only once the files are gone.

    Raises NotFoundError, ConflictError, UnavailableError or OutputError.
    """
    refuse_during_training(service, slide)
    if isinstance(slide, Location):
        with service.catalog.writing() as connection:
            slide = purges.add_slide(connection, service.catalog.key_for(*slide), slide)
    begin_purge(service, slide, actor)
    purged = finish_purge(service, slide)
    purges.scrub(service.catalog)
    return purged


def refuse_during_training(service: Service, slide: int | Location) -> None:
    """Such a job would lose its inputs, or put the slide's name in its warnings and its tissue on its page."""
    for job in _trainings_around(service, _places(_holdings(service, slide))):
        if not job.state.has_ended:
            remedy = "Cancel it or let it end, then purge."
            raise ConflictError(f"Job {job.id} trains on the folder of that slide or its result. {remedy}")


def begin_purge(service: Service, slide_id: int, actor: str, unused_since: datetime | None = None) -> bool:
    """As `purges.begin`, but waits for a job that is publishing."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        try:
            with service.catalog.writing() as connection:
                return purges.begin(connection, slide_id, actor, unused_since)
        except PublishingError:
            if time.monotonic() > deadline:
                raise
            time.sleep(_PAUSE_SECONDS)


def finish_purge(service: Service, slide_id: int) -> Purged:
    """For a slide whose purge has begun. Follow one or many with `purges.scrub`."""
    held, remains = preview(service, slide_id)
    _clear_staging(service, {job.id for job in held.jobs})
    with service.catalog.writing() as connection:
        purges.check_begun(connection, slide_id)
    with _explained():
        _remove(remains)
    with service.catalog.writing() as connection:
        purges.finish(connection, slide_id)
    return Purged(list(remains.ours), remains.kept, list(held.models))


def _holdings(service: Service, slide: int | Location) -> Holdings:
    with service.catalog.reading() as connection:
        return purges.holdings(connection, slide) if isinstance(slide, int) else Holdings(slide=slide)


def _outputs(held: Holdings) -> list[Location]:
    return [Location(name.root, name.output_path) for name in held.names]


def _places(held: Holdings) -> list[Location]:
    return [held.slide, *_outputs(held)] if held.slide else []


def _trainings_around(service: Service, places: list[Location]) -> list[JobRecord]:
    """The training jobs that were given a folder which holds any of these."""
    around = {
        Location(root, str(folder))
        for place in places
        for root, path in service.storage.aliases_of(place)
        for folder in PurePosixPath(path).parents
    }
    with service.catalog.reading() as connection:
        requests = [(job, TrainingRequest.model_validate(job.request)) for job in purges.trainings(connection)]
    return [job for job, request in requests if around & {request.source, request.target}]


def _clear_staging(service: Service, job_ids: set[int]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:  # again while a cancelled job's worker is still writing
        clear_spent_staging(service)
        with service.catalog.reading() as connection:
            left = [folder.location for folder in outputs.spent_stagings(connection) if folder.job_id in job_ids]
        if not left:
            return
        if time.monotonic() > deadline:
            folder = service.storage.path_of(left[0])
            raise UnavailableError(f"{folder}: cannot be removed. Check its share and permissions, then purge again.")
        time.sleep(_PAUSE_SECONDS)


def _remove(remains: Remains) -> None:
    for folder in remains.emptied_folders():  # first, so that this purge can be finished too if it is cut short
        (folder / PLACEHOLDER).touch()
    for tomb in filter(Path.exists, remains.tombs):  # of a purge that was cut short
        shutil.rmtree(tomb)
    for path, tomb in remains.ours.items():
        if path.is_dir():
            rename(path, tomb)
            shutil.rmtree(tomb)
        else:
            path.unlink(missing_ok=True)
        flush_folder(path.parent)  # or a power cut could bring back a file whose name is forgotten
    for folder in remains.subfolders:
        with suppress(OSError):  # it holds something else
            folder.rmdir()


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause, remedy = f"cannot be purged ({describe(error)})", "Check its share and permissions, then purge again."
        raise OutputError(error.filename or "An output", cause, remedy) from error
