"""Routes for drift."""

from typing import Annotated

from fastapi import APIRouter, Query
from pydantic import Field

from stainsvc.catalog import drift, drift_alerts
from stainsvc.catalog.database import MAX_ID
from stainsvc.qc.control import LIMIT, Chart
from stainsvc.qc.drift import WATCHED, Watched
from stainsvc.service.api.parameters import Admin, PagedById, Submitter, TheService, split_page
from stainsvc.service.views.base import Page
from stainsvc.service.views.drift import Alert, Limits, Point, Series

router = APIRouter(tags=["drift"], prefix="/drift")


class AlertQuery(PagedById):
    series: int | None = Field(default=None, ge=1, le=MAX_ID)
    open: bool = Field(default=False, description="Only those that nobody has acknowledged.")


@router.get("/series")
def list_series(service: TheService) -> Page[Series]:
    """One for each lab, scanner and stain that has had a slide."""
    with service.catalog.reading() as connection:
        found, alerts = drift.list_all(connection), drift_alerts.open_by_series(connection)
    return Page(items=[_view(series, alerts) for series in found])


@router.get("/series/{series_id}")
def show_series(series_id: int, service: TheService) -> Series:
    with service.catalog.reading() as connection:
        return _view(drift.get(connection, series_id), drift_alerts.open_by_series(connection))


@router.get("/series/{series_id}/points")
def list_points(series_id: int, query: Annotated[PagedById, Query()], service: TheService) -> Page[Point]:
    """Its slides' measures, newest first."""
    with service.catalog.reading() as connection:
        series = drift.get(connection, series_id)
        found = drift.points(connection, series.id, query.limit + 1, min(query.cursor or MAX_ID, series.slides + 1))
    points, cursor = split_page(found, query.limit, lambda point: point.number)
    return Page(items=[Point.model_validate(point) for point in points], next=cursor)


@router.post("/series/{series_id}/restart")
def restart_baseline(series_id: int, service: TheService, actor: Admin) -> Series:
    """After a deliberate change: the next slides make a new baseline, and open alerts are acknowledged."""
    with service.catalog.writing() as connection:
        drift.restart(connection, series_id, actor)
    return show_series(series_id, service)


@router.get("/alerts")
def list_alerts(query: Annotated[AlertQuery, Query()], service: TheService) -> Page[Alert]:
    """Newest first."""
    with service.catalog.reading() as connection:
        found = drift_alerts.latest(connection, query.limit + 1, query.cursor, query.series, only_open=query.open)
    alerts, cursor = split_page(found, query.limit, lambda alert: alert.id)
    return Page(items=[Alert.model_validate(alert) for alert in alerts], next=cursor)


@router.post("/alerts/{alert_id}/acknowledge")
def acknowledge_alert(alert_id: int, service: TheService, actor: Submitter) -> Alert:
    """Its series stays shifted until its slides come back to the baseline."""
    with service.catalog.writing() as connection:
        drift_alerts.acknowledge(connection, alert_id, actor)
        return Alert.model_validate(drift_alerts.get(connection, alert_id))


def _view(series: drift.Series, open_alerts: dict[int, int]) -> Series:
    limits = {name: _limits(WATCHED[name], chart) for name, chart in series.charts.items() if chart.spread}
    return Series.model_validate(vars(series) | {"limits": limits, "open_alerts": open_alerts.get(series.id, 0)})


def _limits(watched: Watched, chart: Chart) -> Limits:
    lower, center, upper = (round(watched.plain(chart.center + side * LIMIT * chart.spread), 4) for side in (-1, 0, 1))
    change = None if chart.shift is None else watched.change(chart.shift)
    return Limits(center=center, lower=lower, upper=upper, change=change)
