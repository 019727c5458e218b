"""How fast the queue moves, and when it will be empty."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from stainsvc.catalog.jobs import JobRecord

RECENT = timedelta(hours=24)

_LEAST_PROGRESS = 0.02  # before this, the time so far was spent on the fit


class Pace(NamedTuple):
    """Each is None until there is something to go by."""

    slides_per_hour: float | None
    """While any worker was busy."""
    seconds_left: float | None


def pace_of(
    ended: Sequence[tuple[datetime, datetime]], running: Sequence[JobRecord], queued: int, at: datetime
) -> Pace:
    """`ended` has the start and the end of some recent slides. Those that are queued are taken to be like them."""
    own = [left for job in running if (left := seconds_left(job, at)) is not None]
    each = _busy_seconds(ended) / len(ended) if ended else None
    if not each:
        return Pace(None, max(own) if own and not queued else None)
    return Pace(3600 / each, max(own, default=0) + each * (queued + len(running) - len(own)))


def seconds_left(job: JobRecord, at: datetime) -> float | None:
    if job.state.has_ended or job.started_at is None or job.progress < _LEAST_PROGRESS:
        return None
    return max((at - job.started_at).total_seconds(), 0) * (1 - job.progress) / job.progress


def _busy_seconds(spans: Iterable[tuple[datetime, datetime]]) -> float:
    """Where they overlap, that time counts once."""
    total, reached = 0.0, None
    for start, end in sorted(spans):
        total += max((end - max(start, reached or start)).total_seconds(), 0)
        reached = max(end, reached or end)
    return total
