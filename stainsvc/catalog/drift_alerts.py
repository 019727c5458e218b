"""Alerts that a lab's staining has shifted."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, func, insert, select, update

from stainsvc.base.errors import NotFoundError
from stainsvc.catalog import events, notices
from stainsvc.catalog.database import MAX_ID, Connection, now
from stainsvc.catalog.tables import drift_alerts, drift_series, labs, scanners
from stainsvc.qc.drift import tell

NAMED_SERIES = drift_series.outerjoin(labs).outerjoin(scanners, drift_series.c.scanner_id == scanners.c.id)

_SAME_SHIFT_SLIDES = 20  # one cause often moves several measures, which signal within a few slides of each other
_OPEN = drift_alerts.c.acknowledged_at.is_(None)


@dataclass(frozen=True, kw_only=True)
class Alert:
    id: int
    series_id: int
    lab: str | None
    scanner: str | None
    stain: str
    number: int
    """Of the slide that raised it."""
    changes: dict[str, float]
    at: datetime
    acknowledged_by: str | None
    acknowledged_at: datetime | None

    @property
    def summary(self) -> str:
        return tell(self.changes)


def raise_or_extend(connection: Connection, series_id: int, number: int, changes: Mapping[str, float]) -> None:
    """For a locked series. Measures that follow an open alert closely are added to it, and send no message."""
    is_recent = drift_alerts.c.number >= number - _SAME_SHIFT_SLIDES
    if recent := _where(connection, 1, drift_alerts.c.series_id == series_id, is_recent, _OPEN):
        merged = {**recent[0].changes, **changes}
        connection.execute(update(drift_alerts).filter_by(id=recent[0].id).values(changes=merged))
        return
    values = {"series_id": series_id, "number": number, "changes": dict(changes), "at": now()}
    alert = get(connection, connection.execute(insert(drift_alerts).returning(drift_alerts.c.id), values).scalar_one())
    facts = {name: getattr(alert, name) for name in ("lab", "scanner", "stain", "changes", "summary")}
    notices.add(connection, "drift", alert.at, alert=alert.id, series=series_id, **facts)
    events.record(connection, "service", "drift_found", alert=alert.id, series=series_id)


def get(connection: Connection, alert_id: int) -> Alert:
    found = _where(connection, 1, drift_alerts.c.id == alert_id) if 0 < alert_id <= MAX_ID else []
    if not found:
        raise NotFoundError(f"There is no drift alert {alert_id}.")
    return found[0]


def latest(
    connection: Connection,
    limit: int,
    before: int | None = None,
    series_id: int | None = None,
    *,
    only_open: bool = False,
) -> list[Alert]:
    """Newest first, with ids below `before`."""
    conditions: list[ColumnElement[bool]] = [_OPEN] if only_open else []
    conditions += [drift_alerts.c.id < before] if before else []
    conditions += [drift_alerts.c.series_id == series_id] if series_id else []
    return _where(connection, limit, *conditions)


def count_open(connection: Connection) -> int:
    """Those that nobody has acknowledged."""
    return connection.execute(select(func.count()).where(_OPEN)).scalar_one()


def open_by_series(connection: Connection) -> dict[int, int]:
    query = select(drift_alerts.c.series_id, func.count()).where(_OPEN).group_by(drift_alerts.c.series_id)
    return dict(connection.execute(query).all())


def acknowledge(connection: Connection, alert_id: int, actor: str) -> None:
    """The first to do so is the one on record."""
    _acknowledge(connection, drift_alerts.c.id == get(connection, alert_id).id, actor)


def acknowledge_all(connection: Connection, series_id: int, actor: str) -> None:
    _acknowledge(connection, drift_alerts.c.series_id == series_id, actor)


def _acknowledge(connection: Connection, which: ColumnElement[bool], actor: str) -> None:
    statement = update(drift_alerts).where(which, _OPEN).values(acknowledged_by=actor, acknowledged_at=now())
    for alert_id in connection.scalars(statement.returning(drift_alerts.c.id)).all():
        events.record(connection, actor, "drift_acknowledged", alert=alert_id)


def _where(connection: Connection, limit: int, *conditions: ColumnElement[bool]) -> list[Alert]:
    query = select(drift_alerts, drift_series.c.stain, labs.c.name.label("lab"), scanners.c.name.label("scanner"))
    query = query.select_from(NAMED_SERIES.join(drift_alerts)).where(*conditions)
    return [
        Alert(**row) for row in connection.execute(query.order_by(drift_alerts.c.id.desc()).limit(limit)).mappings()
    ]
