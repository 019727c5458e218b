"""The one task: claim parts and do them, until none is free."""

import logging
import os
import threading
import time
from contextlib import suppress

from stainsvc.base.choices import State
from stainsvc.base.errors import SourceChangedError, UnavailableError
from stainsvc.base.logs import log
from stainsvc.catalog import jobs, queue, watches
from stainsvc.catalog.database import Connection
from stainsvc.catalog.queue import Lease, LeaseLostError
from stainsvc.service.context import Service
from stainsvc.service.sweeping import clear_spent_staging
from stainsvc_worker.attempt import Attempt
from stainsvc_worker.pulse import Pulse, StoppingError
from stainsvc_worker.steps import SkippedError, SlideAttempt
from stainsvc_worker.training import TrainingAttempt

_WAIT_SECONDS = 5  # before trying again for a share that is away


def begin_attempt(service: Service, lease: Lease, pulse: Pulse) -> Attempt:
    with service.catalog.reading() as connection:
        record = jobs.get(connection, lease.job_id)
    return (TrainingAttempt if record.is_training else SlideAttempt)(service, lease, record, pulse)


class Worker:
    def __init__(self, service: Service, pulse: Pulse) -> None:
        self._service, self._name, self._pulse = service, pulse.facts.name, pulse
        self._looking = threading.Lock()

    def look_unasked(self) -> None:
        """For when no message comes, because the broker is down or Celery has stopped listening to it."""
        if not self._looking.locked():
            with self._service.catalog.reading() as connection:
                is_work_waiting = queue.count_free(connection, limit=1)
            if is_work_waiting:
                self.look_for_work()

    def look_for_work(self) -> None:
        with self._looking, suppress(UnavailableError):  # the sweep calls again once the database is back
            while not self._pulse.stopping.is_set():
                with self._service.catalog.writing() as connection:
                    seconds, has_gpu = self._service.config.lease_seconds, self._pulse.facts.has_gpu
                    lease = queue.claim(connection, self._name, seconds, has_gpu)
                if lease is None:
                    return
                if lease != "again":
                    self._work_on(lease)
                    clear_spent_staging(self._service)

    def wait_until_idle(self) -> None:
        """Celery does not wait for a part that was taken unasked."""
        with self._looking:
            pass

    def _work_on(self, lease: Lease) -> None:
        started = time.perf_counter()
        self._service.reload_roots()
        attempt = None
        with self._pulse.holding(lease):
            try:
                try:
                    attempt = begin_attempt(self._service, lease, self._pulse)
                    attempt.run()
                    outcome = "done"
                except Exception as error:  # noqa: BLE001 - one slide must not end a worker
                    outcome = self._settle(lease, attempt, error)
            except LeaseLostError:
                outcome = "lease_lost"
                if attempt:
                    attempt.note_staging()  # it may have made the folder after the sweep cleared it
        seconds = round(time.perf_counter() - started, 3)
        log(
            f"part_{outcome}",
            job=lease.job_id,
            step=lease.step,
            number=lease.number,
            worker=self._name,
            seconds=seconds,
        )

    def _settle(self, lease: Lease, attempt: Attempt | None, error: Exception) -> str:
        """Record why an attempt ended early. Raises LeaseLostError if that is no longer this worker's to say."""
        write = self._pulse.write
        if isinstance(error, LeaseLostError):
            raise error
        if isinstance(error, StoppingError):
            write(lambda connection: queue.give_back(connection, lease))
            return "given_back"
        error = attempt.diagnose(error) if attempt else error
        if isinstance(error, UnavailableError):
            write(lambda connection: queue.give_back(connection, lease, _WAIT_SECONDS, str(error)))
            return "postponed"
        # A watched folder submits a changed slide again, once it has settled.
        is_superseded = isinstance(error, SourceChangedError) and attempt and attempt.record.watch
        state = State.CANCELLED if is_superseded or isinstance(error, SkippedError) else State.FAILED

        def end(connection: Connection) -> None:
            if attempt and is_superseded and attempt.record.slide_id:
                watches.unmark(connection, attempt.record.slide_id)
            queue.end_job(connection, lease, state, str(error))

        write(end)
        if state is State.FAILED:
            log("job_failed", logging.WARNING, job=lease.job_id, error=error.__cause__ or error)
            if self._pulse.facts.has_gpu and "CUDA" in str(error):
                os._exit(1)  # such a fault outlasts the job, and would fail every later one; the supervisor restarts us
        return state
