"""One watched folder: its scans, their pace, and its reports."""

import math
import time
from collections.abc import Callable
from contextlib import suppress

from stainsvc.base.errors import UnavailableError, describe
from stainsvc.base.logs import log
from stainsvc.catalog.watches import WatchRecord
from stainsvc.service.config import WatchedFolder
from stainsvc.service.context import Service
from stainsvc.service.storage import has_live_parent, output_folders
from stainsvc.service.watching.examiner import ClosedError
from stainsvc.service.watching.found import FileState, Found
from stainsvc.service.watching.intake import Intake, is_dealt_with, is_only_touched
from stainsvc.service.watching.listing import Lister
from stainsvc.service.watching.settling import Settler
from stainsvc.service.watching.status import REST_PER_SECOND, Status
from stainsvc.service.watching.wholeness import Examination, examine
from stainsvc.slides.sources import Source

_TAKING_SECONDS = 5  # of one scan, so that a backlog holds up neither new slides nor the report


class Watcher:
    """Raises UsageError for a wrong order or rule. What it remembers only saves time: the catalog is the truth."""

    def __init__(
        self,
        service: Service,
        folder: WatchedFolder,
        name: str,
        examine: Callable[[Source], Examination] = examine,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        config = service.config
        self._service, self._folder, self._clock = service, folder, clock
        self._intake = Intake(service, folder, name, examine)
        left_out = [*output_folders(config), *(other.path for other in config.watch), config.home]
        self._lister = Lister(service.storage, folder.path, left_out)
        self._settler = Settler(config.settle_seconds, config.give_up_seconds, clock)
        self._dealt_with: dict[str, tuple[FileState, ...]] = {}
        self._only_touched: set[str] = set()
        self._rests_until = -math.inf
        self._status = Status(service, name, clock)

    def create_folder(self) -> None:
        """If it is missing, unless that could hide a share that is not mounted."""
        folder = self._folder.path
        with suppress(OSError):  # it exists, or each scan will report it
            if not self._status.record.slides and has_live_parent(folder):
                folder.mkdir()
                log("folder_created", watch=self._status.record.name)

    def scan_if_rested(self) -> None:
        if self._clock() >= self._rests_until:
            self.scan()

    def scan(self) -> WatchRecord:
        """List the folder once, and queue what is whole. Raises UnavailableError if the catalog is away."""
        started = self._clock()
        try:
            listing = self._lister.list()
        except OSError as error:
            return self._report_outage(started, f"The folder cannot be listed ({describe(error)}). Check its share.")
        if listing.is_empty and self._status.record.slides:
            return self._report_outage(started, "The folder is empty, though it held slides. Check its share.")
        waiting = self._still_waiting(listing.slides)
        rest = REST_PER_SECOND * (self._clock() - started)
        self._rests_until = self._clock() + rest
        failure = self._take_settled(waiting, max(_TAKING_SECONDS, rest))
        problem = "Slides cannot be queued." if failure else self._folder_problem(listing.unlisted_folders)
        left = sum(found.path not in self._dealt_with for found in waiting)
        return self._status.report(started, len(listing.slides), left, problem, failure)

    def _still_waiting(self, slides: list[Found]) -> list[Found]:
        before = self._dealt_with
        dealt_with = {found.path: found.states for found in slides if before.get(found.path) == found.states}
        others = [found for found in slides if found.path not in dealt_with]
        changed = [found for found in others if not self._settler.has_seen(found.path, found.states)]
        for found, known in self._intake.look_up(changed):
            self._only_touched.discard(found.path)
            if is_dealt_with(found, known) or self._intake.router.skips(found.relative):
                dealt_with[found.path] = found.states
            elif known and is_only_touched(found, known):
                self._only_touched.add(found.path)
            elif known:
                self._intake.supersede(found, known)
        self._dealt_with = dealt_with
        waiting = [found for found in others if found.path not in dealt_with]
        self._settler.observe({found.path: found.states for found in waiting})
        self._only_touched &= {found.path for found in waiting}
        # Comparing contents comes last: one change of owner may leave terabytes to read.
        return sorted(waiting, key=lambda found: found.path in self._only_touched)

    def _take_settled(self, waiting: list[Found], seconds: float) -> Exception | None:
        """Returns the last error that it met, such as that a rule's template has been retired."""
        deadline, failure = self._clock() + seconds, None
        for found in waiting:
            if self._settler.is_due(found.path) and self._clock() <= deadline:
                try:
                    if self._intake.take(found, self._settler.is_overdue(found.path)):
                        self._dealt_with[found.path] = found.states
                    else:
                        self._settler.put_off(found.path)
                except ClosedError:
                    break
                except Exception as error:  # noqa: BLE001 - one slide must not hold up the others
                    failure = error
        return failure

    def _folder_problem(self, unlisted_folders: int) -> str | None:
        if unlisted_folders:
            return f"{unlisted_folders} of its subfolders cannot be listed. Check their permissions."
        storage = self._service.storage
        try:
            for location in filter(None, map(storage.locate, self._intake.router.outputs)):
                storage.check_present(location.root, may_be_empty=True)
        except UnavailableError:
            return "Its output folder cannot be reached, so its jobs wait. Create it, or check its share."
        return None

    def _report_outage(self, started: float, problem: str) -> WatchRecord:
        """The count of slides stays, as the sign that there should be some."""
        self._settler.observe({})
        return self._status.report(started, self._status.record.slides, 0, problem)
