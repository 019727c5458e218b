"""Watched folders: how each is doing, and which slides they have dealt with."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import and_, delete, select, update

from stainsvc.base.choices import State
from stainsvc.catalog.database import Connection, now, upsert
from stainsvc.catalog.jobs import JOB_ROWS, JobRecord, change, end, lock, to_record
from stainsvc.catalog.location import Location
from stainsvc.catalog.tables import jobs, measures, output_names, slides, watches


class Known(NamedTuple):
    """What the catalog remembers of a slide's files."""

    id: int
    stamp: str | None
    watched_stamp: str | None
    watched_ctimes: str | None
    purged_at: datetime | None


@dataclass(frozen=True, kw_only=True)
class WatchRecord:
    name: str
    scanned_at: datetime
    last_scan_seconds: float
    """How long it took."""
    slides: int
    waiting: int
    """Of those slides, the ones that are not yet known to be whole."""
    problem: str | None


def list_all(connection: Connection) -> list[WatchRecord]:
    return [WatchRecord(**row) for row in connection.execute(select(watches).order_by(watches.c.name)).mappings()]


def report(connection: Connection, watch: WatchRecord) -> None:
    values = asdict(watch)
    connection.execute(
        upsert(connection, watches).values(values).on_conflict_do_update(index_elements=["name"], set_=values)
    )


def keep_only(connection: Connection, names: Sequence[str]) -> None:
    """A folder that another server watches comes back with that server's next report."""
    connection.execute(delete(watches).where(watches.c.name.not_in(names)))


def look_up(connection: Connection, keys: Sequence[str]) -> dict[str, Known]:
    """The slides that the catalog has, of at most `MOST_KEYS`."""
    query = select(
        slides.c.key, slides.c.id, slides.c.stamp, slides.c.watched_stamp, slides.c.watched_ctimes, slides.c.purged_at
    )
    rows = connection.execute(query.where(slides.c.key.in_(keys))).all()
    return {key: Known(*rest) for key, *rest in rows}


def mark(connection: Connection, key: str, slide: Location, before: Known | None, stamp: str, ctimes: str) -> bool:
    """Note that a slide is dealt with, and lock it. False if another server has done so since `before` was read."""
    marks = {"watched_stamp": stamp, "watched_ctimes": ctimes}
    is_as_before = and_(*(slides.c[name].is_not_distinct_from(before and getattr(before, name)) for name in marks))
    statement = upsert(connection, slides).values(key=key, used_at=now(), **slide._asdict(), **marks)
    statement = statement.on_conflict_do_update(index_elements=["key"], set_=marks, where=is_as_before)
    return connection.scalar(statement.returning(slides.c.id)) is not None


def unmark(connection: Connection, slide_id: int) -> None:
    """So that the slide is taken again, even if a copy ends by giving it back its size and time."""
    connection.execute(update(slides).where(slides.c.id == slide_id).values(watched_stamp=None))


def jobs_of(connection: Connection, slide_id: int) -> list[JobRecord]:
    """Those that came from a watched folder, newest first."""
    query = JOB_ROWS.where(jobs.c.slide_id == slide_id, jobs.c.watch.is_not(None)).order_by(jobs.c.id.desc())
    return [to_record(row) for row in connection.execute(query).mappings()]


def cancel_unfinished(connection: Connection, slide_id: int, actor: str, reason: str) -> None:
    for record in jobs_of(connection, slide_id):
        if (job := lock(connection, record.id)).state in (State.QUEUED, State.RUNNING):
            end(connection, job, State.CANCELLED, actor, reason)


def withdraw(connection: Connection, record: JobRecord, actor: str, reason: str) -> None:
    """Cancel an ended job whose results have been removed, and free the names that watched folders gave its slide."""
    if (job := lock(connection, record.id)).state != State.CANCELLED:
        connection.execute(delete(measures).filter_by(job_id=job.id))
        change(connection, job.id, verdict=None, review=None, reasons=None, output_path=None, report_path=None)
        end(connection, job, State.CANCELLED, actor, reason)
    in_use = select(jobs.c.id).filter_by(slide_id=job.slide_id, watch=None, report_path=output_names.c.report_path)
    connection.execute(delete(output_names).where(output_names.c.slide_id == job.slide_id, ~in_use.exists()))
