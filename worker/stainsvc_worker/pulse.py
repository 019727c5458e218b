"""A worker's signs of life: it renews its lease, reports progress, and learns when to stop."""

import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from stainsvc.base.errors import UnavailableError
from stainsvc.base.logs import log
from stainsvc.catalog import queue, workers
from stainsvc.catalog.database import Connection
from stainsvc.catalog.queue import Lease, LeaseLostError
from stainsvc.catalog.workers import WorkerFacts
from stainsvc.service.context import Service

T = TypeVar("T")

BEAT_SECONDS = 0.5
STUCK = 75
"""The exit status of a worker that has given up on itself."""

_STOP_SECONDS = 20  # for a part to notice that it is no longer wanted
_DATABASE_PATIENCE_SECONDS = 120
_BUSY_CPU_SECONDS = BEAT_SECONDS / 50  # in a beat; hashing slides on a slow share takes more
_BUSY_PATIENCE = 20  # times `stall_seconds`; not for ever, as a loop without an end is busy too


class StoppingError(Exception):
    """The worker is shutting down."""


class Pulse:
    """`beat` is called from a background thread, and the rest from the one that works."""

    def __init__(self, service: Service, facts: WorkerFacts) -> None:
        self.stopping = threading.Event()
        self.progress = 0.0
        self._service, self.facts = service, facts
        self._lease: Lease | None = None
        self._lost: Lease | None = None
        self._idle_beats = 0.0  # since the last advance; counted, not timed, so that being suspended is not being stuck
        self._announced_at = float("-inf")
        self._is_computing = False
        self._cpu_seconds = 0.0  # of the other threads, at the last beat

    @contextmanager
    def holding(self, lease: Lease) -> Iterator[None]:
        self.progress, self._idle_beats, self._lease = 0.0, 0, lease
        try:
            yield
        finally:
            self._lease = None

    @contextmanager
    def computing(self) -> Iterator[None]:
        """For work with long stretches that report no progress. Using the CPU then counts as a sign of life."""
        self._is_computing = True
        try:
            yield
        finally:
            self._is_computing = False

    def advance(self, share: float) -> None:
        """Note progress. Raises if the work should stop."""
        self.progress, self._idle_beats = self.progress + share, 0
        if self._lost is not None and self._lost is self._lease:
            raise LeaseLostError
        if self.stopping.is_set():
            raise StoppingError

    def write(self, change: Callable[[Connection], T]) -> T:
        """Make a change in one transaction, waiting out a database's restart rather than waste finished work."""
        deadline = time.monotonic() + _DATABASE_PATIENCE_SECONDS
        while True:
            try:
                with self._service.catalog.writing() as connection:
                    return change(connection)
            except UnavailableError:
                if time.monotonic() > deadline or self.stopping.wait(1):
                    raise
                self._idle_beats = 0

    def beat(self) -> None:
        before, self._cpu_seconds = self._cpu_seconds, time.process_time() - time.thread_time()
        if lease := self._lease:
            is_busy = self._is_computing and lease is not self._lost and self._cpu_seconds - before > _BUSY_CPU_SECONDS
            self._idle_beats += 1 / _BUSY_PATIENCE if is_busy else 1
            self._exit_if_stuck(lease)
        if lease and lease is not self._lost:
            try:
                with self._service.catalog.writing() as connection:
                    queue.renew(connection, lease, self._service.config.lease_seconds, self.progress)
            except LeaseLostError:
                self._lost, self._idle_beats = lease, 0
        if time.monotonic() - self._announced_at >= workers.HEARTBEAT_SECONDS:
            with self._service.catalog.writing() as connection:
                workers.beat(connection, self.facts)
            self._announced_at = time.monotonic()

    def _exit_if_stuck(self, lease: Lease) -> None:
        """A thread cannot be killed, so the whole process goes, and its supervisor starts another."""
        limit = self._service.config.stall_seconds
        if self._idle_beats * BEAT_SECONDS > (min(limit, _STOP_SECONDS) if lease is self._lost else limit):
            log("worker_stuck", logging.ERROR, job=lease.job_id)
            os._exit(STUCK)
