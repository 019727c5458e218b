"""Keeping a few things that are costly to open, for as long as someone uses them."""

import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

_Thing = TypeVar("_Thing")


class Kept(Generic[_Thing]):
    """Thread-safe. What is dropped is not closed, as a request may still use it: it must close when it is collected."""

    def __init__(self, most: int, idle_seconds: float, most_idle: int | None = None) -> None:
        """All but the latest `most_idle` go after a twentieth of `idle_seconds` already."""
        self._most, self._idle_seconds, self._most_idle = most, idle_seconds, most_idle or most
        self._things: dict[Hashable, tuple[Future[_Thing], float]] = {}  # least recently used first
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None

    def get(self, key: Hashable, make: Callable[[], _Thing]) -> _Thing:
        """Of several who ask at once, one makes it. A failure is not kept."""
        with self._lock:
            is_new = key not in self._things
            thing = Future[_Thing]() if is_new else self._things.pop(key)[0]
            self._things[key] = thing, time.monotonic()
        if is_new:
            self._tidy()
            try:
                thing.set_result(make())
            except BaseException as error:
                self.drop(lambda each: each == key)
                thing.set_exception(error)
                raise
        return thing.result()

    def drop(self, is_unwanted: Callable[[Any], bool]) -> None:
        """By their keys."""
        with self._lock:
            dropped = [self._things.pop(key) for key in list(self._things) if is_unwanted(key)]
        del dropped  # only now, since closing may wait for a slow share

    def _tidy(self) -> None:
        with self._lock:
            moment, stale = time.monotonic(), set()
            for rank, (key, (_, used_at)) in enumerate(reversed(self._things.items())):
                patience = self._idle_seconds / (1 if rank < self._most_idle else 20)
                if rank >= self._most or moment - used_at > patience:
                    stale.add(key)
            dropped = [self._things.pop(key) for key in stale]
            if self._timer:
                self._timer.cancel()
            if self._things:
                self._timer = threading.Timer(self._idle_seconds / 20, self._tidy)
                self._timer.daemon = True
                self._timer.start()
        del dropped
