"""Examining slides in a process of their own, so that one which crashes or hangs a decoder cannot stop the server."""

import os
import pickle
import subprocess
import sys
import threading
from contextlib import suppress

from stainsvc.base.errors import InputError
from stainsvc.service.watching.wholeness import Condition, Examination, examine
from stainsvc.slides.sources import Source

_PATIENCE_SECONDS = 300


class ClosedError(Exception):
    """The service is stopping."""


class Examiner:
    """For one thread, but any may close it. The process starts with the first slide, and ends when its parent does."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._closed = False

    def examine(self, source: Source) -> Examination:
        process = self._running()
        assert process.stdin
        assert process.stdout
        watchdog = threading.Timer(_PATIENCE_SECONDS, process.kill)
        watchdog.daemon = True
        watchdog.start()
        try:
            pickle.dump(source, process.stdin)
            process.stdin.flush()
            examination: Examination = pickle.load(process.stdout)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            self._stop()
            self._check_is_open()
            error = InputError(source.path, "the process that opened it crashed or hung", "Copy or export it again.")
            examination = Examination(Condition.UNREADABLE, str(error))
        finally:
            watchdog.cancel()
        return examination

    def close(self) -> None:
        self._closed = True
        self._stop()

    def _check_is_open(self) -> None:
        if self._closed:
            raise ClosedError

    def _running(self) -> subprocess.Popen[bytes]:
        self._check_is_open()
        if self._process is None or self._process.poll() is not None:
            self._stop()
            # -P: the current folder may be the watched one, whose files must not be imported.
            command = [sys.executable, "-P", "-c", f"from {__name__} import answer; answer()"]
            # What libraries print about a file may hold its name.
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
            )
        return self._process

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(OSError), process:
                process.kill()
            process.wait()


def answer() -> None:
    """The process itself."""
    with os.fdopen(os.dup(1), "wb") as answers, suppress(EOFError):
        os.dup2(2, 1)  # so that nothing a library prints gets among the answers
        while True:
            pickle.dump(examine(pickle.load(sys.stdin.buffer)), answers)
            answers.flush()
