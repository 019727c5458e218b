"""Finding and counting jobs. A page costs the same in a catalog of any size, unless it searches for text."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Select, func, literal, or_, select

from stainsvc.base.choices import Review, State, Verdict
from stainsvc.catalog.database import MOST_KEYS, Catalog, Connection
from stainsvc.catalog.jobs import JOB_ROWS, JobRecord, to_record
from stainsvc.catalog.tables import jobs, labs, slides

_DISORDER = 1000  # how many jobs may have overtaken one between reading the clock and getting its id
_ENOUGH_FOR_A_RATE = 200  # jobs


@dataclass(frozen=True, kw_only=True)
class Scope:
    """What is None does not narrow it."""

    lab: str | None = None
    since: datetime | None = None
    """At or after this."""
    until: datetime | None = None
    """Before this."""


@dataclass(frozen=True, kw_only=True)
class JobFilter(Scope):
    """Its dates are those of submitting."""

    state: State | None = None
    verdict: Verdict | None = None
    review: Review | None = None
    reference: str | None = None
    slide_key: str | None = None
    text: str | None = None
    """Any part of its name or reference, in either case. On SQLite, that holds for the letters A to Z only."""


def find(connection: Connection, wanted: JobFilter, limit: int, before: int | None = None) -> list[JobRecord]:
    """Newest first, with ids below `before`."""
    return with_ids(connection, connection.scalars(matching_ids(connection, wanted, before).limit(limit)).all())


def with_ids(connection: Connection, ids: Sequence[int]) -> list[JobRecord]:
    """Newest first."""
    rows = connection.execute(JOB_ROWS.where(jobs.c.id.in_(ids)).order_by(jobs.c.id.desc()))
    return [to_record(row) for row in rows.mappings()]


def matching_ids(connection: Connection, wanted: JobFilter, before: int | None = None) -> Select[Any]:
    """A query that one index answers, in order."""
    conditions: list[ColumnElement[bool]] = []
    if wanted.reference is not None:
        conditions.append(jobs.c.reference == wanted.reference)
    if wanted.slide_key is not None:
        conditions.append(jobs.c.slide_id == _id_of(connection, slides.c.key, wanted.slide_key))
    is_narrow = bool(conditions)
    if wanted.text:
        conditions.append(or_(*(_holds(connection, each, wanted.text) for each in (jobs.c.name, jobs.c.reference))))
    lab_id = None if wanted.lab is None else lab_id_of(connection, wanted.lab)
    order: list[ColumnElement[Any]] = []
    for name, value in {
        "review": wanted.review,
        "lab_id": lab_id,
        "state": wanted.state,
        "verdict": wanted.verdict,
    }.items():
        if value is None:
            continue
        column = jobs.c[name]
        if is_narrow or order:
            conditions.append(_equals(_unindexed(column) if is_narrow else column, value))
        else:
            conditions.append(leads(column, value))
            order.append(column.desc())
            is_narrow = name == "review"  # no index has it together with the others
    # Dates become a range of ids, which every one of the other indexes ends with.
    created, last = jobs.c.created_at, [] if before is None else [before - 1]
    if wanted.since:
        first = min(_first_ids(connection, created >= wanted.since, created.asc()), default=None)
        conditions += [_unindexed(created) >= wanted.since, jobs.c.id >= (first or 1)]
        last += [] if first else [0]
    if wanted.until:
        conditions.append(_unindexed(created) < wanted.until)
        last.append(max(_first_ids(connection, created < wanted.until, created.desc()), default=0))
    if last:
        conditions.append(jobs.c.id <= min(last))
    return select(jobs.c.id).where(*conditions).order_by(*order, jobs.c.id.desc())


def leads(column: ColumnElement[Any], value: object) -> ColumnElement[bool]:
    """Equality for a column that is also the first to be sorted by, so that only an index of it gives the order.

    Given a plain `=`, PostgreSQL expects a common value everywhere and walks the whole table for it, though
    a lab may have sent nothing for a year.
    """
    return column.in_([literal(value, column.type, literal_execute=True)] * 2)


def lab_id_of(connection: Connection, name: str) -> int:
    """0, which matches nothing, for a lab that is not known."""
    return _id_of(connection, labs.c.name, name)


def count_by_state(connection: Connection) -> dict[State, int]:
    counts = dict(connection.execute(select(jobs.c.state, func.count()).group_by(jobs.c.state)).all())
    return {state: counts.get(state, 0) for state in State}


def oldest_queued(connection: Connection) -> datetime | None:
    """When the first of the jobs that still wait was submitted."""
    query = select(jobs.c.created_at).where(leads(jobs.c.state, State.QUEUED)).order_by(jobs.c.state, jobs.c.id)
    submitted: datetime | None = connection.scalar(query.limit(1))
    return submitted


def ended_since(connection: Connection, since: datetime) -> list[tuple[datetime, datetime]]:
    """When each of the latest slides that were done or held was started and ended, newest first."""
    query = select(jobs.c.started_at, jobs.c.ended_at).where(jobs.c.ended_at >= since)
    query = query.where(
        _unindexed(jobs.c.slide_id).is_not(None), _unindexed(jobs.c.state).in_([State.DONE, State.HELD])
    )
    rows = connection.execute(query.order_by(jobs.c.ended_at.desc()).limit(_ENOUGH_FOR_A_RATE))
    return [(started, ended) for started, ended in rows]


def _holds(connection: Connection, column: ColumnElement[Any], text: str) -> ColumnElement[bool]:
    """SQLite's LIKE ignores case by itself, and is quicker without lower()."""
    return (column.contains if connection.dialect.name == "sqlite" else column.icontains)(text, autoescape=True)


def _equals(column: ColumnElement[Any], value: object) -> ColumnElement[bool]:
    """With the value inline, or PostgreSQL would reuse its plan for a common value on a rare one."""
    return column == literal(value, column.type, literal_execute=True)


def _id_of(connection: Connection, column: Any, value: str) -> int:
    return connection.scalar(select(column.table.c.id).where(column == value)) or 0


def _first_ids(connection: Connection, condition: ColumnElement[bool], order: ColumnElement[Any]) -> list[int]:
    return list(connection.scalars(select(jobs.c.id).where(condition).order_by(order).limit(_DISORDER)))


def _unindexed(column: ColumnElement[Any]) -> ColumnElement[Any]:
    """The same value, in a form that no planner can use an index for. SQLite has no statistics to choose by."""
    return func.coalesce(column, column)


def with_references(catalog: Catalog, references: Sequence[str]) -> Iterator[JobRecord]:
    """Those of each reference come oldest first."""
    for start in range(0, len(references), MOST_KEYS):
        query = JOB_ROWS.where(jobs.c.reference.in_(references[start : start + MOST_KEYS])).order_by(jobs.c.id)
        with catalog.reading() as connection:
            rows = connection.execute(query).mappings().all()
        yield from map(to_record, rows)
