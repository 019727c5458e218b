"""Who did what."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import insert, select

from stainsvc.catalog.database import Connection, now
from stainsvc.catalog.tables import events


@dataclass(frozen=True, kw_only=True)
class Event:
    id: int
    at: datetime
    actor: str
    """``token:NAME``, ``user:LOGIN``, ``watch:NAME``, ``worker:NAME`` or ``service``."""
    action: str
    job_id: int | None
    detail: dict[str, Any]


def record(connection: Connection, actor: str, action: str, job_id: int | None = None, **detail: object) -> None:
    """`detail` outlives a purge, so it must not hold a slide's name or path."""
    connection.execute(
        insert(events), {"at": now(), "actor": actor, "action": action, "job_id": job_id, "detail": detail}
    )


def of_job(connection: Connection, job_id: int) -> list[Event]:
    """Oldest first."""
    rows = connection.execute(select(events).where(events.c.job_id == job_id).order_by(events.c.id))
    return [Event(**row) for row in rows.mappings()]


def latest(connection: Connection, limit: int, before: int | None = None) -> list[Event]:
    """Newest first, with ids below `before`."""
    query = select(events).order_by(events.c.id.desc()).limit(limit)
    rows = connection.execute(query if before is None else query.where(events.c.id < before))
    return [Event(**row) for row in rows.mappings()]
