"""The outbox of webhooks. It is filled in the transaction that causes a message, so none can be lost."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

from sqlalchemy import delete, func, insert, select, update

from stainsvc.catalog.database import Connection, now
from stainsvc.catalog.tables import notices

_AT_ONCE = 500

Kind = Literal["job_ended", "job_reviewed", "drift"]


@dataclass(frozen=True, kw_only=True)
class Notice:
    id: int
    event: str
    job_id: int | None
    detail: dict[str, Any]
    at: datetime
    webhook: str
    attempts: int
    due_at: datetime


def add(connection: Connection, event: Kind, at: datetime, job_id: int | None = None, **detail: object) -> None:
    values = {"event": event, "job_id": job_id, "detail": detail, "at": at, "attempts": 0, "due_at": at}
    connection.execute(insert(notices), values)


def any_new(connection: Connection) -> bool:
    return connection.scalar(select(notices.c.id).where(notices.c.webhook.is_(None)).limit(1)) is not None


def address_new(connection: Connection, webhooks: Collection[str]) -> None:
    """Replace new notices by a copy for each webhook. With no webhook, that deletes them."""
    new = select(notices.c.id).where(notices.c.webhook.is_(None)).order_by(notices.c.id).limit(_AT_ONCE)
    taken = connection.execute(delete(notices).where(notices.c.id.in_(new)).returning(notices)).all()
    copies = [
        {name: getattr(row, name) for name in ("event", "job_id", "detail", "at")}
        | {"webhook": webhook, "attempts": 0, "due_at": now()}
        for row in sorted(taken, key=lambda row: row.id)
        for webhook in webhooks
    ]
    if copies:
        connection.execute(insert(notices), copies)


def keep_only(connection: Connection, webhooks: Collection[str]) -> None:
    """Delete the copies for webhooks that are no longer configured."""
    connection.execute(delete(notices).where(notices.c.webhook.is_not(None), notices.c.webhook.not_in(webhooks)))


def next_due(connection: Connection, webhook: str) -> Notice | None:
    query = select(notices).where(notices.c.webhook == webhook, notices.c.due_at <= now())
    row = connection.execute(query.order_by(notices.c.due_at, notices.c.id).limit(1)).mappings().first()
    return Notice(**row) if row else None


def claim(connection: Connection, notice: Notice, seconds: float) -> bool:
    """Count an attempt, and keep others from making one for so long. False if another server came first."""
    statement = update(notices).filter_by(id=notice.id, attempts=notice.attempts)
    values = {"attempts": notice.attempts + 1, "due_at": now() + timedelta(seconds=seconds)}
    return bool(connection.execute(statement.values(values)).rowcount)


def postpone(connection: Connection, notice: Notice, seconds: float) -> None:
    connection.execute(update(notices).filter_by(id=notice.id).values(due_at=now() + timedelta(seconds=seconds)))


def remove(connection: Connection, notice: Notice) -> None:
    connection.execute(delete(notices).filter_by(id=notice.id))


def count(connection: Connection) -> int:
    return connection.execute(select(func.count()).select_from(notices)).scalar_one()
