"""Each lab's and scanner's slides in turn, with the control charts that follow them."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import ColumnElement, Row, insert, select, update

from stainsvc.base.errors import NotFoundError
from stainsvc.catalog import drift_alerts, events
from stainsvc.catalog.database import MAX_ID, Connection, now, upsert
from stainsvc.catalog.tables import drift_points, drift_series, labs, scanners
from stainsvc.qc.control import Chart
from stainsvc.qc.drift import observe, watched_values
from stainsvc.qc.measures import Measures

_CHARTS = TypeAdapter(dict[str, Chart])


@dataclass(frozen=True, kw_only=True)
class Series:
    id: int
    lab: str | None
    scanner: str | None
    stain: str
    slides: int
    first: int
    """The number of the slide that its baseline starts with."""
    charts: dict[str, Chart]
    last_at: datetime


@dataclass(frozen=True, kw_only=True)
class Point:
    number: int
    """From 1."""
    job_id: int
    at: datetime
    values: dict[str, float]
    sums: dict[str, list[float]]
    """The upward and the downward CUSUM of each measure that had limits by then."""
    color: list[float]
    """The mean CIELAB of its tissue."""


def record(connection: Connection, job: Row[Any], fingerprint: str, measures: Measures) -> None:
    """Add a job's slide to its series, unless that has it already, and raise an alert if it completes a shift."""
    if not (values := watched_values(measures)):
        return
    key, moment = f"{job.lab_id} {job.scanner_id} {measures.stain}", now()
    new = {"key": key, "lab_id": job.lab_id, "scanner_id": job.scanner_id, "stain": measures.stain}
    new |= {"slides": 0, "first": 1, "charts": {}, "last_at": moment}
    if connection.scalar(select(drift_series.c.id).filter_by(key=key)) is None:  # or PostgreSQL would use up an id
        connection.execute(upsert(connection, drift_series).values(new).on_conflict_do_nothing())
    (series,) = _where(connection, drift_series.c.key == key, lock=True)
    if connection.scalar(select(drift_points.c.number).filter_by(series_id=series.id, fingerprint=fingerprint)):
        return
    number, (charts, changes) = series.slides + 1, observe(series.charts, values)
    judged = [name for name, chart in series.charts.items() if chart.spread]
    sums = {name: [round(run.total, 3) for run in (charts[name].up, charts[name].down)] for name in judged}
    point = {"series_id": series.id, "number": number, "fingerprint": fingerprint, "job_id": job.id, "at": moment}
    connection.execute(insert(drift_points), point | {"values": values, "sums": sums, "color": measures.color_before})
    _change(connection, series.id, slides=number, charts=_CHARTS.dump_python(charts, mode="json"), last_at=moment)
    if changes:
        drift_alerts.raise_or_extend(connection, series.id, number, changes)


def list_all(connection: Connection) -> list[Series]:
    """By lab, scanner and stain; those without a lab last."""
    return sorted(_where(connection), key=lambda each: (not each.lab, each.lab or "", each.scanner or "", each.stain))


def get(connection: Connection, series_id: int, *, lock: bool = False) -> Series:
    found = _where(connection, drift_series.c.id == series_id, lock=lock) if 0 < series_id <= MAX_ID else []
    if not found:
        raise NotFoundError(f"There is no drift series {series_id}.")
    return found[0]


def points(connection: Connection, series_id: int, limit: int, before: int | None = None) -> list[Point]:
    """Newest first, with numbers below `before`."""
    query = select(*(drift_points.c[name] for name in Point.__annotations__)).filter_by(series_id=series_id)
    query = query if before is None else query.where(drift_points.c.number < before)
    rows = connection.execute(query.order_by(drift_points.c.number.desc()).limit(limit))
    return [Point(**row) for row in rows.mappings()]


def restart(connection: Connection, series_id: int, actor: str) -> None:
    """The next slides make a new baseline. Earlier ones stay on the charts, and their alerts are acknowledged."""
    series = get(connection, series_id, lock=True)
    _change(connection, series_id, first=series.slides + 1, charts={})
    drift_alerts.acknowledge_all(connection, series_id, actor)
    events.record(connection, actor, "baseline_restarted", series=series_id)


def _change(connection: Connection, series_id: int, **values: object) -> None:
    connection.execute(update(drift_series).filter_by(id=series_id).values(values))


def _where(connection: Connection, *conditions: ColumnElement[bool], lock: bool = False) -> list[Series]:
    query = select(drift_series, labs.c.name.label("lab"), scanners.c.name.label("scanner")).where(*conditions)
    query = query.select_from(drift_alerts.NAMED_SERIES)
    rows = connection.execute(query.with_for_update(of=drift_series, key_share=True) if lock else query).mappings()
    found = [{**row, "charts": _CHARTS.validate_python(row["charts"])} for row in rows]
    return [Series(**{name: values[name] for name in Series.__annotations__}) for values in found]
