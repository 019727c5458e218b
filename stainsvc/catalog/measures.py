"""QC measures, by lab and date."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Select, select

from stainsvc.catalog import search
from stainsvc.catalog.database import Connection
from stainsvc.catalog.jobs import JobRecord
from stainsvc.catalog.tables import measures


class Position(NamedTuple):
    """In the order in which measures are listed."""

    at: datetime
    job_id: int


@dataclass(frozen=True, kw_only=True)
class Measured:
    position: Position
    job: JobRecord
    codes: list[str]
    values: dict[str, Any]
    timings: dict[str, float]


def find(connection: Connection, wanted: search.Scope, limit: int, after: Position | None = None) -> list[Measured]:
    """Oldest first, by when they were recorded."""
    rows = connection.execute(matching(connection, wanted, after).limit(limit)).mappings().all()
    jobs = {job.id: job for job in search.with_ids(connection, [row["job_id"] for row in rows])}
    return [
        Measured(
            position=Position(row["at"], row["job_id"]),
            job=jobs[row["job_id"]],
            **{name: row[name] for name in ("codes", "values", "timings")},
        )
        for row in rows
    ]


def matching(connection: Connection, wanted: search.Scope, after: Position | None = None) -> Select[Any]:
    query = select(measures)
    if wanted.lab is not None:
        query = query.where(search.leads(measures.c.lab_id, search.lab_id_of(connection, wanted.lab)))
        query = query.order_by(measures.c.lab_id)
    if start := max(filter(None, (wanted.since, after and after.at)), default=None):  # SQLite seeks by only one bound
        query = query.where(measures.c.at >= start)
    if wanted.until:
        query = query.where(measures.c.at < wanted.until)
    if after:
        query = query.where(~((measures.c.at == after.at) & (measures.c.job_id <= after.job_id)))
    return query.order_by(measures.c.at, measures.c.job_id)
