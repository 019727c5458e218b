"""Where results are built before they get their final names.

Each run owns a hidden folder inside the output folder, and holds a lock on a file beside it. The
operating system drops that lock however the run ends, which is how a later run tells leftovers from
work in progress. Some cluster filesystems do not share locks between machines, so a run also touches
that file as a heartbeat, and another machine's folder is left alone until that has long stopped.
"""

import hashlib
import itertools
import os
import re
import secrets
import shutil
import socket
import threading
from contextlib import suppress
from pathlib import Path
from typing import Self

from filelock import FileLock

from stainsvc.base.files import cannot_write, flush_folder, rename

PREFIX = ".stainsvc-"
HEARTBEAT_SECONDS = 20
ABANDONED_AFTER_SECONDS = 600

_OURS = re.compile(re.escape(PREFIX) + r"[0-9a-f]{8}-[0-9a-f]{8}(\.lock)?")  # a user's own may have the prefix too
_NAMES_PER_CALL = 500
_calls_to_pass: dict[Path, int] = {}


class Staging:
    """A context manager that clears dead runs' leftovers on entry, and its own folder on exit."""

    def __init__(self, out_dir: Path) -> None:
        self._host_prefix = f"{PREFIX}{hashlib.sha256(socket.gethostname().encode()).hexdigest()[:8]}-"
        self.folder = out_dir / f"{self._host_prefix}{secrets.token_hex(4)}"
        self._lock = _lock_of(self.folder)
        self._numbers = itertools.count()
        self._ended = threading.Event()

    def __enter__(self) -> Self:
        try:
            self.folder.parent.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
            self.folder.mkdir()  # only now, so that a folder without a held lock is always a dead one
        except OSError as error:
            _remove(self.folder, self._lock)
            raise cannot_write(self.folder.parent, error) from error
        self._clear_leftovers()
        threading.Thread(target=self._beat, name="stainsvc-heartbeat", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        _remove(self.folder, self._lock)

    def new_path(self) -> Path:
        """An unused name in the staging folder. Safe to call from any thread."""
        return self.folder / str(next(self._numbers))

    def publish(self, draft: Path, final: Path) -> None:
        publish(draft, final, spare=self.new_path())

    def _beat(self) -> None:
        while not self._ended.wait(HEARTBEAT_SECONDS):
            with suppress(OSError):  # a share that is briefly away; the next beat tries again
                Path(self._lock.lock_file).touch()

    def _clear_leftovers(self) -> None:
        now = self.folder.stat().st_mtime  # the file server's clock, which also stamps the heartbeats
        for folder in _stagings_in(self.folder.parent):
            lock = _lock_of(folder)
            with suppress(OSError):  # locked by a live run, cleared meanwhile, or another user's
                beat = Path(lock.lock_file) if Path(lock.lock_file).exists() else folder
                silent = now - beat.stat().st_mtime > ABANDONED_AFTER_SECONDS
                lock_is_reliable = folder.name.startswith(self._host_prefix) and folder.is_dir()
                if folder != self.folder and (silent or lock_is_reliable):
                    lock.acquire(blocking=False)
                    _remove(folder, lock)


def _stagings_in(out_dir: Path) -> set[Path]:
    """Most calls pass over a large folder, or a loop over patches would slow down with each one that it writes."""
    if calls := _calls_to_pass.pop(out_dir, 0):
        _calls_to_pass[out_dir] = calls - 1
        return set()
    names = []
    with suppress(OSError):  # a folder that may be written but not listed
        names = os.listdir(out_dir)  # noqa: PTH208 - which makes no Path for each
    if len(names) >= _NAMES_PER_CALL:
        _calls_to_pass[out_dir] = len(names) // _NAMES_PER_CALL
    return {(out_dir / name).with_suffix("") for name in names if _OURS.fullmatch(name)}


def publish(draft: Path, final: Path, spare: Path) -> None:
    """Give a flushed file or folder its final name. What had that name leaves by way of the unused name `spare`."""
    final.parent.mkdir(parents=True, exist_ok=True)
    if os.path.lexists(final) and (final.is_dir() or draft.is_dir()):  # no system replaces a full folder in one step
        rename(final, spare)
        try:
            rename(draft, final)
        except BaseException:
            rename(spare, final)
            raise
        discard(spare)
    else:
        rename(draft, final)
    flush_folder(final.parent)


def discard(path: Path) -> None:
    """Remove a staged file or folder if possible. What stays goes with the staging folder."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        with suppress(OSError):
            path.unlink()


def _lock_of(folder: Path) -> FileLock:
    return FileLock(folder.with_name(f"{folder.name}.lock"), thread_local=False)


def _remove(folder: Path, lock: FileLock) -> None:
    discard(folder)
    lock.release()
    discard(Path(lock.lock_file))
