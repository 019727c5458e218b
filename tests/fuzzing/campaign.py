"""Running altered files through the product, in a process with a cap on memory and time.

FUZZ_CASES sets how many are made from each file, and FUZZ_FIRST the seed of the first.
"""

import faulthandler
import logging
import multiprocessing
import os
import random
import resource
import shutil
import signal
import tempfile
import traceback
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from stainsvc.base.errors import StainsvcError

MOST_BYTES = 2_000_000_000  # of address space, beyond what the process has when a case starts
MOST_CPU_SECONDS = 30
MOST_SECONDS = 120
LONGEST_ERROR = 1000


def seeds(usual):
    first = int(os.environ.get("FUZZ_FIRST", 0))
    return range(first, first + int(os.environ.get("FUZZ_CASES", usual)))


class Campaign:
    """One process serves all cases, so that it imports once. It is replaced when a case kills it."""

    def __init__(self):
        self._pool = None

    def fault(self, use, path, seed=0, *, may_refuse=True):
        """None if `use(path, seed)` returns, or raises one clear error."""
        self._pool = self._pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            return self._pool.submit(_capped, use, path, seed, may_refuse).result()
        except BrokenProcessPool:
            self.close()
            return "it crashed or hung; stderr says where"

    def faults(self, use, original, mutate, usual):
        """Each case is a copy of the folder that `original` is in. One that fails is kept."""
        assert self.fault(use, _copied(original, "unaltered") / original.name, may_refuse=False) is None
        found = []
        for seed in seeds(usual):
            folder = _copied(original, f"case-{seed}")
            change = mutate(folder / original.name, random.Random(f"{original.name} {seed}"))
            if fault := self.fault(use, folder / original.name, seed):
                found.append(f"{folder}: {change}: {fault}")
            else:
                shutil.rmtree(folder)
        return found

    def close(self):
        if self._pool:
            self._pool.shutdown()
        self._pool = None


def _copied(original, name):
    folder = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=original.parents[1]))
    return shutil.copytree(original.parent, folder, dirs_exist_ok=True)


def _capped(use, path, seed, may_refuse):
    logging.getLogger("tifffile").disabled = True
    held = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (held + MOST_BYTES, resource.getrlimit(resource.RLIMIT_AS)[1]))
    faulthandler.enable()
    faulthandler.register(signal.SIGPROF, chain=True)
    faulthandler.dump_traceback_later(MOST_SECONDS, exit=True)
    signal.setitimer(signal.ITIMER_PROF, MOST_CPU_SECONDS)
    try:
        use(path, seed)
    except Exception as error:  # noqa: BLE001 - each is judged
        if not (may_refuse and _is_clear(error, path)):
            frames = traceback.extract_tb((error.__cause__ or error).__traceback__)[-3:]
            places = ", ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames)
            return f"{type(error).__name__} at {places}: {str(error)!a:.300}"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        faulthandler.cancel_dump_traceback_later()
    return None


def _is_clear(error, path):
    text = str(error)
    is_line = str(path.parent) in text and "\n" not in text and len(text) <= LONGEST_ERROR
    is_foreseen = not ("unexpectedly" in text or "MemoryError" in text or isinstance(error.__cause__, MemoryError))
    return isinstance(error, StainsvcError) and is_line and is_foreseen
