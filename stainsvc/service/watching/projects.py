"""A watched QuPath project: each of its images that has never had a job gets one."""

import hashlib
import math
import time
from collections.abc import Callable

from stainsvc.base.errors import InputError, StainsvcError
from stainsvc.base.logs import log
from stainsvc.catalog.watches import WatchRecord
from stainsvc.qupath.locating import Image
from stainsvc.qupath.project import Entry, Project
from stainsvc.qupath.selecting import Selection
from stainsvc.service.config import WatchedProject
from stainsvc.service.context import Service
from stainsvc.service.jobs.pinning import check_setting
from stainsvc.service.jobs.projects import ServedProject
from stainsvc.service.orders import order_of
from stainsvc.service.watching.found import FileState, state_of
from stainsvc.service.watching.settling import Settler
from stainsvc.service.watching.status import REST_PER_SECOND, Status


class ProjectWatcher:
    """Raises UsageError for a wrong order. What it remembers only saves time: the catalog is the truth."""

    def __init__(
        self, service: Service, watched: WatchedProject, name: str, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._service, self._watched, self._clock, self._actor = service, watched, clock, f"watch:{name}"
        subject, output = f"The watched project {watched.path}", service.config.output_folder
        check_setting(service, subject, order_of(watched), output, self._actor, watched.lab)
        self._fields = watched.model_dump(exclude={"path", "name", "metadata"})
        self._status = Status(service, name, clock)
        self._settler = Settler(service.config.settle_seconds, service.config.give_up_seconds, clock)
        self._loaded: tuple[FileState, ServedProject] | None = None
        self._waiting: list[Entry] = []
        self._count, self._rests_until = 0, -math.inf

    def scan_if_rested(self) -> None:
        if self._clock() >= self._rests_until:
            self.scan()

    def scan(self) -> WatchRecord:
        """Raises UnavailableError if the catalog is away."""
        started, problem = self._clock(), None
        detail: StainsvcError | None = None
        try:
            served = self._current()
        except InputError as error:
            problem, detail = "The project cannot be read.", error
        else:
            try:
                problem = self._queue_settled(served)
            except StainsvcError as error:
                problem, detail = "Slides cannot be queued.", error
        return self._status.report(started, self._count, len(self._waiting), problem, detail)

    def _current(self) -> ServedProject:
        state = state_of(self._watched.path)
        if self._loaded is None or self._loaded[0] != state:
            served = ServedProject(self._service, Project.load(self._watched.path))
            entries = Selection(metadata=self._watched.metadata).matching(served.project)
            entries = [entry for entry in entries if not (entry.is_ours or entry.shown.problem)]
            self._count, self._waiting = len(entries), served.without_jobs(entries)
            self._loaded = state, served
        return self._loaded[1]

    def _queue_settled(self, served: ServedProject) -> str | None:
        """A file that is not there yet is waited for, and so is one that is still being copied."""
        started = self._clock()
        images = [served.image(entry) for entry in self._waiting]
        self._settler.observe({image.entry.key: (state_of(image.path),) for image in images if image.path})
        self._rests_until = self._clock() + REST_PER_SECOND * (self._clock() - started)
        due = {image.entry: image for image in images if image.path and self._settler.is_due(image.entry.key)}
        waiting = {entry for entry in self._waiting if entry not in due} | {*served.without_jobs(list(due))}
        try:
            for image in (image.examined() for entry, image in due.items() if entry in waiting):
                if image.is_ours or self._queue(served, image):
                    waiting.remove(image.entry)
        finally:
            self._waiting = [entry for entry in self._waiting if entry in waiting]
        missing = sum(image.path is None for image in images)
        return f"{missing} of its images are not in the storage roots. Check the path maps." if missing else None

    def _queue(self, served: ServedProject, image: Image) -> bool:
        """False if it is to be tried again."""
        # The key keeps a second server from queuing it too.
        key = hashlib.sha256(f"{image.entry.key} {image.entry.shown.file}".encode()).hexdigest()
        outcome = served.queue(image, self._fields | {"idempotency_key": key}, self._actor)
        if outcome.job:
            log("slide_taken", job=outcome.job, watch=self._status.record.name)
        else:
            self._settler.put_off(image.entry.key)
        return outcome.job is not None
