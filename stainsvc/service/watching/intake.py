"""Reconciling what a scan found with the catalog: which slides are new, and making a job of each."""

import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from stainsvc.base.choices import State
from stainsvc.base.errors import ConflictError, InputError, OutsideRootsError
from stainsvc.base.logs import log
from stainsvc.catalog import jobs, watches
from stainsvc.catalog.database import MOST_KEYS, storable
from stainsvc.catalog.jobs import JobRecord, NewJob
from stainsvc.catalog.location import Location
from stainsvc.catalog.watches import Known
from stainsvc.service.config import WatchedFolder
from stainsvc.service.context import Service
from stainsvc.service.storage import check_source
from stainsvc.service.watching.found import MISSING, Found
from stainsvc.service.watching.routing import Routed, Router
from stainsvc.service.watching.wholeness import Condition, Examination
from stainsvc.service.watching.withdrawing import withdraw_parts
from stainsvc.slides.sources import Source, output_name

_SUPERSEDED = "Its slide changed. The watched folder takes it again once it is whole."


class Intake:
    def __init__(
        self, service: Service, folder: WatchedFolder, name: str, examine: Callable[[Source], Examination]
    ) -> None:
        self._service, self._folder, self._name, self._examine = service, folder, name, examine
        self._actor = f"watch:{name}"
        self.router = Router(service, folder, self._actor)

    def look_up(self, slides: Sequence[Found]) -> Iterator[tuple[Found, Known | None]]:
        for start in range(0, len(slides), MOST_KEYS):
            batch = slides[start : start + MOST_KEYS]
            keys = [self._service.catalog.key_for(*found.location) for found in batch]
            with self._service.catalog.reading() as connection:
                known = watches.look_up(connection, keys)
            yield from zip(batch, map(known.get, keys), strict=True)

    def supersede(self, found: Found, known: Known) -> None:
        """Stop the job of a slide that is being written again, before a worker makes something of half of it."""
        if known.watched_stamp in (None, found.stamp) or MISSING in found.states:
            return
        if (last := self._last_job(known)) and not last.state.has_ended:
            with self._service.catalog.writing() as connection:
                watches.unmark(connection, known.id)
                watches.cancel_unfinished(connection, known.id, self._actor, _SUPERSEDED)

    def take(self, found: Found, is_overdue: bool) -> bool:
        """For a slide that has settled. False if it is to be looked at again."""
        ((_, known),) = self.look_up([found])  # anew, as another server may have taken it
        if is_dealt_with(found, known):
            return True
        source = _source(found)
        # With the same stamp, only the content can tell a copy that kept its times from a change of owner.
        last = self._last_job(known) if known and is_only_touched(found, known) else None
        if last and not last.state.has_ended:
            return False
        if last and last.state is not State.FAILED:
            try:
                if last.fingerprint is None or last.fingerprint == source.fingerprint():
                    return self._record(found, known)
            except OSError:
                return False
        routed = self.router.route(found.relative)  # first, as it may fail on every scan, and examining is costly
        condition, reason = self._refusal(found, source) or self._examine(source)
        if condition is Condition.OUR_OUTPUT:
            return self._record(found, known)
        if condition not in (Condition.WHOLE, Condition.HOPELESS) and not is_overdue:
            return False
        error = None if condition is Condition.DAMAGED and routed.fills_damage else reason
        if last and error and last.error == storable(error):
            return self._record(found, known)
        is_still_so = condition is Condition.HOPELESS or found.is_unchanged()
        if not (is_still_so and withdraw_parts(self._service, found, self._actor)):
            return False
        return self._record(found, known, self._new_job(found, source, routed), error)

    def _last_job(self, known: Known) -> JobRecord | None:
        with self._service.catalog.reading() as connection:
            return next(iter(watches.jobs_of(connection, known.id)), None)

    def _refusal(self, found: Found, source: Source) -> Examination | None:
        try:
            check_source(self._service.storage, found.location.root, source)
        except OutsideRootsError as error:
            return Examination(Condition.HOPELESS, str(error))
        except InputError as error:
            if not isinstance(error.__cause__, OSError):  # a part that is missing, examining names better
                return Examination(Condition.HOPELESS, str(error))
        return None

    def _new_job(self, found: Found, source: Source, routed: Routed) -> NewJob:
        return NewJob(
            slide=_stored(found),
            slide_key=self._service.catalog.key_for(*found.location),
            stamp=found.stamp,
            name=storable(str(source.name)),
            request=routed.request.model_dump(mode="json"),
            uses_gpu=routed.request.uses_gpu,
            priority=self._folder.priority,
            lab=self._folder.lab,
            scanner=self._folder.scanner,
            watch=self._name,
        )

    def _record(self, found: Found, known: Known | None, new: NewJob | None = None, error: str | None = None) -> bool:
        """Mark the slide and add its job in one transaction, so that a crash or a second server cannot repeat it."""
        key = self._service.catalog.key_for(*found.location)
        with suppress(ConflictError):  # it was purged just now
            with self._service.catalog.writing() as connection:
                if not watches.mark(connection, key, _stored(found), known, found.stamp, found.ctimes):
                    return False
                if new is None:
                    return True
                if known:
                    watches.cancel_unfinished(connection, known.id, self._actor, _SUPERSEDED)
                job_id, _ = jobs.add(connection, new, self._actor)
                if error:
                    jobs.end(connection, jobs.lock(connection, job_id), State.FAILED, self._actor, error)
            if error:
                log("job_failed", logging.WARNING, job=job_id, watch=self._name)
            else:
                log("slide_taken", job=job_id, watch=self._name)
                self._service.broker.wake(1)
        return True


def is_dealt_with(found: Found, known: Known | None) -> bool:
    if known is None:
        return False
    if known.purged_at:
        return found.stamp in (known.stamp, known.watched_stamp)
    return known.watched_stamp == found.stamp and known.watched_ctimes == found.ctimes


def is_only_touched(found: Found, known: Known) -> bool:
    """Of a slide that is not dealt with: whether it kept its sizes and modification times."""
    return known.watched_stamp == found.stamp


def _stored(found: Found) -> Location:
    return Location(found.location.root, storable(found.location.path))


def _source(found: Found) -> Source:
    path, folder = Path(found.path), PurePosixPath(found.relative).parent
    name = folder.parent / found.series if found.series else folder / output_name(path)  # a series has its folder's
    return Source(path, name, tuple(map(Path, found.files)))
