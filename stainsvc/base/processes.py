"""Spreading many short calls over processes, for work that holds the interpreter lock most of the time."""

import ctypes
import logging
import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ProcessPoolExecutor
from contextlib import ExitStack
from multiprocessing.process import BaseProcess
from typing import Any, TypeVar, cast

from stainsvc.base.threads import in_order, ordered_map

T = TypeVar("T")
R = TypeVar("R")

_MOST = 61  # Windows' limit
_function: Callable[[Any], Any]  # in a child


def process_map(function: Callable[[T], R], items: Iterable[T], processes: int) -> Generator[R, None, None]:
    """Like `ordered_map`, whose threads it takes where processes cannot be had.

    `function` is pickled once for each process. Raises BrokenExecutor if one of them dies.
    """
    context, count = multiprocessing.get_context("spawn"), min(processes, _MOST)
    try:
        pickled = pickle.dumps(function)
        # In shared memory: more than a pipe holds would keep each child from starting until the one before has.
        shared = context.RawArray("B", len(pickled))
        ctypes.memmove(shared, pickled, len(pickled))
        pool = _Pool(count, context, _start, (shared,))
    except Exception:  # noqa: BLE001 - a container without /dev/shm, or a plugin that cannot be pickled
        return ordered_map(function, items, processes)
    return in_order(pool, _call, items, ahead=4 * count)


class _Pool(ProcessPoolExecutor):
    def submit(self, function: Callable[..., R], /, *args: Any, **kwargs: Any) -> Future[R]:
        """Starts the children. They inherit the mask, so Ctrl-C cannot crash one that has yet to reach `_start`."""
        with ExitStack() as stack:
            if sys.platform != "win32":
                before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
                stack.callback(signal.pthread_sigmask, signal.SIG_SETMASK, before)
            return super().submit(function, *args, **kwargs)


def _start(pickled: "ctypes.Array[ctypes.c_ubyte]") -> None:
    global _function
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides when to stop
    logging.disable(logging.ERROR)  # and does the talking
    threading.Thread(target=_end_with_parent, daemon=True).start()
    _function = pickle.loads(bytes(pickled))


def _end_with_parent() -> None:
    """One that was killed would otherwise leave its children waiting for ever."""
    cast(BaseProcess, multiprocessing.parent_process()).join()
    os._exit(1)


def _call(item: Any) -> Any:
    return _function(item)
