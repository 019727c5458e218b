"""How a watch is doing, as the catalog and the log are told."""

import logging
import math
from collections.abc import Callable
from dataclasses import replace

from stainsvc.base.logs import log
from stainsvc.catalog import watches
from stainsvc.catalog.database import now, storable
from stainsvc.catalog.watches import WatchRecord
from stainsvc.service.context import Service

REST_PER_SECOND = 4  # seconds of rest for each of listing, so that a huge folder takes a fifth of a core at most
_REPORT_SECONDS = 10  # between reports that say nothing new


class Status:
    def __init__(self, service: Service, name: str, clock: Callable[[], float]) -> None:
        self._service, self._clock, self._reported_at = service, clock, -math.inf
        with service.catalog.reading() as connection:
            slides = next((watch.slides for watch in watches.list_all(connection) if watch.name == name), 0)
        self.record = WatchRecord(
            name=name, scanned_at=now(), last_scan_seconds=0, slides=slides, waiting=0, problem=None
        )

    def report(
        self, started: float, slides: int, waiting: int, problem: str | None, detail: Exception | None = None
    ) -> WatchRecord:
        """`detail` may name a file, so its message is kept from the log."""
        told = storable(f"{problem} {detail}") if detail else problem
        record = replace(self.record, slides=slides, waiting=waiting, problem=told)
        if told and told != self.record.problem:
            log("watch_problem", logging.WARNING, error=detail, watch=record.name, problem=problem)
        elif self.record.problem and not told:
            log("watch_recovered", watch=record.name)
        if record != self.record:
            self._reported_at = -math.inf
        self.record = replace(record, scanned_at=now(), last_scan_seconds=self._clock() - started)
        if self._clock() >= self._reported_at + _REPORT_SECONDS:
            with self._service.catalog.writing() as connection:
                watches.report(connection, self.record)
            self._reported_at = self._clock()
        return self.record
