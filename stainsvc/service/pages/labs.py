"""Each lab's and scanner's staining over time."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np
from fastapi import APIRouter, Query, Request, Response
from markupsafe import Markup

from stainsvc.catalog.database import MAX_ID
from stainsvc.qc.control import BASELINE
from stainsvc.qc.drift import WATCHED, Watched, tell
from stainsvc.qc.pages.control_plots import Band, Reading, control_chart, sparkline
from stainsvc.qc.pages.plots import strip
from stainsvc.service.api import drift
from stainsvc.service.api.drift import AlertQuery
from stainsvc.service.api.parameters import Admin, PagedById, Submitter, TheService
from stainsvc.service.pages.frame import Form, redirect, render
from stainsvc.service.views.drift import Alert, Limits, Point, Series

router = APIRouter()

_CHARTED, _GLANCED = 150, 40  # slides
_ALERTS = 50
_HEADLINE = "hematoxylin_strength"  # which every slide of a series has


class Panel(NamedTuple):
    watched: Watched
    limits: Limits | None
    chart: Markup


@router.get("/labs")
def show_labs(request: Request, service: TheService) -> Response:
    rows, alerts = [], []
    for series in drift.list_series(service).items:
        points = drift.list_points(series.id, PagedById(limit=_GLANCED), service).items[::-1]
        values, band = [point.values[_HEADLINE] for point in points], _band(series.limits.get(_HEADLINE))
        rows.append((series, sparkline(values, band, "Hematoxylin in its latest slides"), _colors(points)))
        if series.open_alerts:
            newest = drift.list_alerts(AlertQuery(series=series.id, open=True, limit=1), service).items
            alerts += [(alert, series) for alert in newest]
    return render(request, "labs.html", rows=rows, alerts=alerts, baseline=BASELINE, glanced=_GLANCED, tell=tell)


@router.get("/labs/{series_id}")
def show_series(
    request: Request, series_id: int, service: TheService, before: Annotated[int | None, Query(ge=2, le=MAX_ID)] = None
) -> Response:
    series = drift.show_series(series_id, service)
    points = drift.list_points(series.id, PagedById(limit=_CHARTED, cursor=before), service).items[::-1]
    alerts = drift.list_alerts(AlertQuery(series=series.id, limit=_ALERTS), service).items
    names = [name for name in WATCHED if any(name in point.values for point in points)]
    return render(
        request,
        "lab.html",
        series=series,
        points=points,
        alerts=alerts,
        panels={name: _panel(series, name, points, alerts) for name in names},
        colors=_colors(points),
        baseline=BASELINE,
        charted=_CHARTED,
        tell=tell,
    )


@router.post("/labs/alerts/{alert_id}/acknowledge")
def acknowledge(request: Request, alert_id: int, service: TheService, actor: Submitter, form: Form) -> Response:
    drift.acknowledge_alert(alert_id, service, actor)
    return redirect(request, form.get("back", "/labs"), "The alert is acknowledged.")


@router.post("/labs/{series_id}/restart")
def restart(request: Request, series_id: int, service: TheService, actor: Admin) -> Response:
    drift.restart_baseline(series_id, service, actor)
    return redirect(request, f"/labs/{series_id}", f"The next {BASELINE} slides will make a new baseline.")


def _panel(series: Series, name: str, points: Sequence[Point], alerts: Sequence[Alert]) -> Panel:
    watched, limits = WATCHED[name], series.limits.get(name)
    shown = [point for point in points if name in point.values]
    readings = [
        Reading(
            value=point.values[name],
            name=f"Slide {point.number:,}: {watched.shown(point.values[name])}",
            day=f"{point.at.day} {point.at:%b %Y}",
            link=f"/jobs/{point.job_id}",
            sums=point.sums.get(name),
        )
        for point in shown
    ]
    start = sum(point.number < series.first for point in shown)
    baseline = range(start, start + sum(point.number >= series.first and name not in point.sums for point in shown))
    raised = [alert.number for alert in alerts if name in alert.changes]
    marks = {index: "Alert" for index, point in enumerate(shown) if point.number in raised}
    label = f"{watched.title} in {len(shown)} slides, oldest first. The table of slides has the values."
    return Panel(watched, limits, control_chart(readings, _band(limits), baseline, marks, label))


def _band(limits: Limits | None) -> Band | None:
    return Band(limits.lower, limits.center, limits.upper) if limits else None


def _colors(points: Sequence[Point]) -> Markup:
    return strip(np.array([point.color for point in points]), "The mean colour of each slide's tissue, oldest first")
