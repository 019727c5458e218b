"""Prometheus metrics. All are read from the catalog, so they cover every machine, and no label names a slide."""

from collections.abc import Iterator

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from stainsvc.catalog import drift, drift_alerts, notices, reviews, search, watches, workers
from stainsvc.catalog.database import Catalog, now
from stainsvc.service.api.parameters import TheService

router = APIRouter(tags=["service"])


@router.get("/metrics", response_class=PlainTextResponse)
def show_metrics(service: TheService) -> Response:
    """In Prometheus's text format."""
    registry = CollectorRegistry()
    registry.register(_CatalogCollector(service.catalog))
    ProcessCollector(registry=registry)
    return Response(generate_latest(registry), media_type="text/plain; version=0.0.4")


class _CatalogCollector(Collector):
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog

    def collect(self) -> Iterator[Metric]:
        with self._catalog.reading() as connection:
            counts, oldest = search.count_by_state(connection), search.oldest_queued(connection)
            alive, folders, unsent = workers.alive(connection), watches.list_all(connection), notices.count(connection)
            undecided, alerts = reviews.count_pending(connection), drift_alerts.count_open(connection)
            series = drift.list_all(connection)
        yield _shifted(series)
        by_state = Gauge("stainsvc_jobs", "Jobs in each state.", labels=["state"])
        for state, count in counts.items():
            by_state.add_metric([state], count)
        yield by_state
        moment = now()
        waited = (moment - (oldest or moment)).total_seconds()
        unscanned = max(((moment - each.scanned_at).total_seconds() for each in folders), default=0)
        for name, meaning, value in (
            ("oldest_queued_seconds", "Since the first job that is still queued was submitted.", waited),
            ("workers", "Workers that are alive.", len(alive)),
            ("workers_busy", "Workers that hold a part.", sum(each.job_id is not None for each in alive)),
            ("watches", "Watched folders.", len(folders)),
            ("watches_failing", "Watched folders with a problem.", sum(bool(each.problem) for each in folders)),
            ("watch_waiting_slides", "Slides not yet known to be whole.", sum(each.waiting for each in folders)),
            ("watch_scan_age_seconds", "Since the watched folder that is furthest behind was scanned.", unscanned),
            ("reviews_pending", "Jobs that wait for a review.", undecided),
            ("drift_alerts_open", "Drift alerts that nobody has acknowledged.", alerts),
            ("webhooks_pending", "Messages that are not yet delivered.", unsent),
        ):
            yield Gauge(f"stainsvc_{name}", meaning, value)


def _shifted(series: list[drift.Series]) -> Gauge:
    meaning = "1 while a measure is shifted from its baseline."
    gauge = Gauge("stainsvc_drift_shifted", meaning, labels=["lab", "scanner", "stain", "measure"])
    for each in series:
        for measure, chart in each.charts.items():
            if chart.spread:
                gauge.add_metric([each.lab or "", each.scanner or "", each.stain, measure], chart.shift is not None)
    return gauge
