"""Drift in the service: which slides count, and what a shift sets off."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families

import stainsvc
from stainsvc.base.errors import AccessError, NotFoundError
from stainsvc.catalog import drift, jobs
from stainsvc.qc.report import Report
from stainsvc.service.server.webhooks import notifying
from stainsvc.slides.synthetic import write_slide
from tests.scans import IHC, immunostained, scan
from tests.service.drifting import add_slides
from tests.service.operating import finished
from tests.service.servers import wait_for
from tests.service.serving import api_on_a_thread, new_token
from tests.service.test_webhooks import pending, send_to


def gauges(api):
    families = text_string_to_metric_families(api.get("/metrics").text)
    samples = [sample for family in families if "drift" in family.name for sample in family.samples]
    return {(*sample.labels.values(),) or "open": sample.value for sample in samples if sample.value}


def test_a_slide_counts_once_in_the_series_of_its_lab_scanner_and_stain(site, small, section):
    write_slide(site.slides / "ki67.svs", scan(immunostained(section[300:700, 350:750]), IHC))
    (site.slides / "copy.svs").write_bytes(small.read_bytes())
    north = {"lab": "north", "scanner": "s1", "format": "png"}
    first = finished(site, small, **north)
    finished(site, site.slides / "copy.svs", method="reinhard", **north)
    assert finished(site, site.slides / "ki67.svs", **north).state == "held"
    finished(site, small, format="png")
    with api_on_a_thread(site), stainsvc.Client(home=site.home) as client:
        found = client.drift_series()
        (point,) = client.drift_points(found[0].id)
        with pytest.raises(NotFoundError):
            list(client.drift_points(2**70))
    assert [(each.lab, each.scanner, each.stain, each.slides) for each in found] == [
        ("north", "s1", "H&E", 1),
        ("north", "s1", "H-DAB", 1),
        (None, None, "H&E", 1),
    ]
    measured = Report.load(site.path(first.report)).measures.hematoxylin_strength
    assert (point.job_id, point.values["hematoxylin_strength"]) == (first.id, measured)


def test_a_shift_alerts_once_and_a_new_baseline_ends_it(site, small, receiver):
    send_to(site, receiver, "/lis")
    job_id = site.submit(small, lab="north", scanner="s1")
    add_slides(site, job_id, 60)
    add_slides(site, job_id, 30, hematoxylin_strength=1.9 * 0.8, eosin_strength=1.1 * 0.88)
    with notifying(site.service):
        wait_for(lambda: not pending(site))
    ((_, body),) = receiver.received["/lis"]
    assert json.loads(body).items() >= {"event": "drift", "lab": "north", "scanner": "s1", "stain": "H&E"}.items()

    with api_on_a_thread(site) as api, stainsvc.Client(home=site.home) as client:
        (alert,) = client.drift_alerts(only_open=True)
        assert 60 < alert.number < 66
        assert alert.changes == pytest.approx({"hematoxylin_strength": -0.2, "eosin_strength": -0.12}, abs=0.03)
        shifted = {("north", name, "s1", "H&E"): 1 for name in alert.changes}
        assert gauges(api) == shifted | {"open": 1}
        with stainsvc.Client(site.url, new_token(site, "ann", "reviewer")) as ann:
            for action in (ann.acknowledge, ann.restart_baseline):
                with pytest.raises(AccessError):
                    action(1)

        assert client.acknowledge(alert.id).acknowledged_by == "token:admin"
        add_slides(site, job_id, 30, hematoxylin_strength=1.9 * 0.8, eosin_strength=1.1 * 0.88)
        assert (gauges(api), pending(site)) == (shifted, 0)
        add_slides(site, job_id, 5, hematoxylin_strength=1.9 * 0.8, eosin_strength=1.1 * 0.88, eosin_hue=5)
        assert [list(each.changes) for each in client.drift_alerts(only_open=True)] == [["eosin_hue"]]

        assert client.restart_baseline(alert.series_id).limits == {}
        add_slides(site, job_id, 60, hematoxylin_strength=1.5)
        (series,) = client.drift_series()
        assert (series.first, series.slides, gauges(api)) == (126, 185, {})
        assert series.limits["hematoxylin_strength"].center == pytest.approx(1.5, abs=0.01)
        assert [point.number for point in client.drift_points(series.id)] == list(range(185, 0, -1))


def test_workers_that_end_jobs_at_once_lose_no_slide(site, small):
    measures = Report.load(site.path(finished(site, small, format="png").report)).measures

    def record(job_id):
        for number in range(10):
            with site.service.catalog.writing() as connection:
                drift.record(connection, jobs.lock(connection, job_id), f"{job_id % 3} {number}", measures)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(record, [site.submit(small, lab="north") for _ in range(4)]))
    with site.service.catalog.reading() as connection:
        series = drift.list_all(connection)[0]
    assert (series.slides, len(series.charts["eosin_hue"].baseline)) == (30, 30)
