"""The doctor's checks of the catalog: its version, workers, watched folders and models."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from stainsvc.base.errors import StainsvcError
from stainsvc.base.units import counted, format_bytes
from stainsvc.base.version import SOFTWARE
from stainsvc.catalog import models, origins, places, promotions, watches, workers
from stainsvc.catalog.database import Catalog
from stainsvc.catalog.location import Location
from stainsvc.catalog.migrating import Schema, require_current, schema_of
from stainsvc.catalog.models import StoredModel
from stainsvc.catalog.watches import WatchRecord
from stainsvc.learning.devices import require_torch
from stainsvc.learning.transform import NetworkNormalizer
from stainsvc.methods.registry import find_method
from stainsvc.service.config import Config
from stainsvc.service.doctor.findings import Finding, Status
from stainsvc.service.jobs.tracing import routes_of


@dataclass
class Folders:
    """What the first round of checks learns, for the second."""

    configured: dict[str, Path] = field(default_factory=dict)
    registered: dict[str, Path] = field(default_factory=dict)
    written_to: list[Location] = field(default_factory=list)
    """By the latest job: a worker's settings need not name an output folder."""


def check_catalog(config: Config, folders: Folders) -> Iterator[Finding]:
    with closing(Catalog(config.catalog_url)) as catalog:
        if schema_of(catalog) is Schema.EMPTY:
            yield Finding("database", Status.WARNING, f"{catalog} has no catalog yet. `stainsvc serve` creates it.")
            return
        require_current(catalog, create=False)
        with catalog.reading() as connection:
            folders.registered = places.known_roots(connection)
            folders.written_to = [
                route.output for job in origins.latest_jobs(connection, 1) for route in routes_of(job)
            ]
            alive, watched = workers.alive(connection), watches.list_all(connection)
            kept, incomplete = models.versions.where(connection), models.incomplete(connection)
            current = {each.model for each in promotions.current(connection)}
    yield Finding("database", Status.OK, f"{catalog} is up to date")
    if others := sorted({worker.software for worker in alive} - {SOFTWARE}):
        message = f"Some run {' and '.join(others)}, but this is {SOFTWARE}. Run one release on every machine."
        yield Finding("workers", Status.FAILED, message)
    elif alive:
        busy = sum(worker.job_id is not None for worker in alive)
        counts = f"{sum(worker.has_gpu for worker in alive)} with a GPU, {busy} busy"
        yield Finding("workers", Status.OK, f"{counted(len(alive), 'worker')} of {SOFTWARE}, {counts}")
    else:
        yield Finding("workers", Status.WARNING, "None is running. Start `stainsvc serve` or `stainsvc worker`.")
    yield from map(_watch_finding, watched)
    if kept:
        size = format_bytes(sum(stored.file_bytes for stored in kept))
        summary = Finding("models", Status.OK, f"{counted(len(kept), 'version')} of {size}, {len(current)} current")
        yield from list(_model_problems(kept, incomplete, current, config.workers > 0)) or [summary]


def _watch_finding(watch: WatchRecord) -> Finding:
    if watch.problem:
        return Finding("watch", Status.WARNING, f"{watch.name}: {watch.problem}")
    waiting = f", of which {watch.waiting:,} may still be arriving" if watch.waiting else ""
    scanned = f"{watch.scanned_at:%Y-%m-%d %H:%M}Z"
    return Finding("watch", Status.OK, f"{watch.name} had {counted(watch.slides, 'slide')} at {scanned}{waiting}")


def _model_problems(
    kept: list[StoredModel], incomplete: list[StoredModel], current: set[str | None], runs_workers: bool
) -> Iterator[Finding]:
    for stored in incomplete:
        yield Finding(
            "models", Status.FAILED, f"A part of {stored.reference} is lost. Restore a backup of the catalog."
        )
    for stored in (each for each in kept if not each.retired_at):
        try:
            if issubclass(find_method(stored.method), NetworkNormalizer):
                require_torch()
        except StainsvcError as error:
            status = Status.FAILED if stored.reference in current and runs_workers else Status.WARNING
            yield Finding("models", status, f"{stored.reference} cannot run on this machine. {error}")
