"""Keeping a few things that are costly to open, for as long as someone uses them."""

import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Generic, TypeVar

_Thing = TypeVar("_Thing")


class Kept(Generic[_Thing]):
    """Thread-safe. What is dropped is not closed, as a request may still use it: it must close when it is collected."""

    def __init__(self, most: int, idle_seconds: float) -> None:
        self._most, self._idle_seconds = most, idle_seconds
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
                self.drop(key)
                thing.set_exception(error)
                raise
        return thing.result()

    def drop(self, key: Hashable) -> None:
        with self._lock:
            self._things.pop(key, None)

    def _tidy(self) -> None:
        with self._lock:
            oldest = time.monotonic() - self._idle_seconds
            self._things = {key: each for key, each in list(self._things.items())[-self._most :] if each[1] > oldest}
            if self._timer:
                self._timer.cancel()
            if self._things:
                self._timer = threading.Timer(self._idle_seconds / 4, self._tidy)
                self._timer.daemon = True
                self._timer.start()
