"""Writes that survive a crash, and renames that survive Windows."""

import os
import secrets
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

from stainsvc.base.errors import InputError, OutputError, describe

T = TypeVar("T")

_RENAME_PAUSES = (0.01, 0.05, 0.2, 0.5, 1.0, 2.0, 4.0)  # seconds


def rename(source: Path, target: Path) -> None:
    """Rename in one step, replacing a file. Retries while a virus scanner or indexer holds either."""
    for pause in _RENAME_PAUSES:
        try:
            source.replace(target)
        except PermissionError:
            time.sleep(pause)
        else:
            return
    source.replace(target)


def write_flushed(path: Path, data: bytes) -> None:
    with path.open("wb") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def write_atomically(path: Path, data: bytes) -> None:
    """Leave `path` with all of `data`, or as it was."""
    draft = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_flushed(draft, data)
        rename(draft, path)
    except OSError as error:
        raise cannot_write(path, error) from error
    finally:
        with suppress(OSError):
            draft.unlink()
    flush_folder(path.parent)


def stored_at(path: Path, kind: str, load: Callable[[Path], T]) -> T | None:
    """What writing a template or model to `path` would replace. Anything else may be a slide, and is an OutputError."""
    with suppress(OSError):
        if path.is_file() and not path.stat().st_size:  # as `tempfile` makes them
            return None
    try:
        return load(path) if os.path.lexists(path) else None
    except InputError as error:
        raise OutputError(path, f"already exists and is not a {kind}", "Choose another name.") from error


def needs_overwrite(path: Path, cause: str) -> OutputError:
    return OutputError(path, cause, "Choose another name, or use --overwrite.")


def cannot_write(path: Path, error: OSError) -> OutputError:
    remedy = "Check that the folder is writable and has free space, then run again."
    return OutputError(path, f"cannot be written ({describe(error)})", remedy)


def flush_folder(folder: Path) -> None:
    """Make a folder's list of names durable, where that is possible: not on Windows or some shares."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def size_on_disk(path: Path) -> int:
    """Bytes in a file, or in all files under a folder."""
    files = path.rglob("*") if path.is_dir() else [path]
    return sum(file.stat().st_size for file in files if file.is_file())


class Flusher:
    """Flushes files to disk in the background, so that waiting for the disk overlaps with rendering."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(4, thread_name_prefix="stainsvc-flush")
        self._room = threading.Semaphore(32)  # bounds open files and unflushed bytes
        self._error: OSError | None = None

    def flush_and_close(self, file: BinaryIO) -> None:
        """Take over a file that is open for writing. Raises what an earlier flush ran into."""
        self._room.acquire()
        self._pool.submit(self._flush, file)
        if self._error:
            raise self._error

    def wait(self) -> None:
        """Return once everything is on disk, or raise why it is not. Takes no more files afterwards."""
        self._pool.shutdown()
        if self._error:
            raise self._error

    def _flush(self, file: BinaryIO) -> None:
        try:
            with file:
                file.flush()
                os.fsync(file.fileno())
                if sys.platform == "linux":
                    # Reusing the same few cache pages is twice as fast as claiming gigabytes of new ones.
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        except OSError as error:
            self._error = error
        finally:
            self._room.release()
