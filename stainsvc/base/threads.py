"""How many cores this process was given, and a way to use them."""

import math
import os
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

# Slurm, Grid Engine, LSF, Torque and PBS Pro do not always pin a job to the cores it asked for.
_SCHEDULER_VARIABLES = ("SLURM_CPUS_PER_TASK", "NSLOTS", "LSB_DJOB_NUMPROC", "PBS_NUM_PPN", "NCPUS")


def available_cores() -> int:
    """The smallest of the machine's cores, the affinity mask, a cgroup quota and a scheduler's grant."""
    limits = [os.cpu_count() or 1, *_own_quotas()]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    grants = (os.environ.get(name, "") for name in _SCHEDULER_VARIABLES)
    limits += [int(grant) for grant in grants if grant.isdecimal()]
    return max(1, min(limits))


@cache  # reading them takes a tenth as long as fitting a patch
def _own_quotas() -> tuple[int, ...]:
    return tuple(cgroup_quotas(Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")))


def cgroup_quotas(mount: Path, membership: Path) -> Iterator[int]:
    """CPU quotas, in whole cores, of this process's cgroups and their ancestors. None off Linux."""
    if not membership.exists():
        return
    for line in membership.read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)  # v1, v2
        own = Path(group.lstrip("/"))
        for folder in (own, *own.parents):
            with suppress(OSError, ValueError):  # no such file, or the quota "max"
                text = " ".join((mount / controllers / folder / name).read_text() for name in names)
                quota, period = map(int, text.split())
                if quota > 0:
                    yield math.ceil(quota / period)


def ordered_map(function: Callable[[T], R], items: Iterable[T], threads: int) -> Generator[R, None, None]:
    """Like `map`, on a pool that stays only a little ahead of the consumer, so memory is bounded.

    Close the generator to stop early: that drops what has not started and waits for what has.
    """
    if threads == 1:
        yield from map(function, items)
    else:
        yield from in_order(ThreadPoolExecutor(threads, "stainsvc"), function, items, ahead=2 * threads)


def in_order(pool: Executor, function: Callable[[T], R], items: Iterable[T], ahead: int) -> Generator[R, None, None]:
    """Shuts the pool down when it ends."""
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
