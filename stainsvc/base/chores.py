"""Work that a long-running process repeats in the background."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from stainsvc.base.errors import UnavailableError
from stainsvc.base.logs import log


@contextmanager
def repeating(name: str, seconds: float, chore: Callable[[], object]) -> Iterator[None]:
    """Run `chore` now and then every so many seconds, on a thread, until the block ends. Errors are logged."""
    ended = threading.Event()

    def repeat() -> None:
        failing = False
        while not ended.is_set():
            try:
                chore()
                failing = False
            except Exception as error:  # noqa: BLE001 - the next round may well work
                if not failing:  # an outage is one line, not one a second
                    level = logging.WARNING if isinstance(error, UnavailableError) else logging.ERROR
                    log("chore_failed", level, chore=name, error=error)
                failing = True
            ended.wait(seconds)

    thread = threading.Thread(target=repeat, name=f"stainsvc-{name}", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join(5)  # one that hangs on a dead share must not hold up the exit
