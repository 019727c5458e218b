"""Time the service on SQLite: start-up delay, a large catalog, scans and memory.

python -m benchmarks.service [SUITE...] [--source SLIDE] [--repeats N]
"""

import os
import shutil
import statistics
import tempfile
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import psutil
from sqlalchemy import insert, select

from benchmarks.timing import THREADS, WORK, run_suites
from stainsvc.catalog import tables
from stainsvc.service.watching.listing import Lister
from stainsvc.service.watching.watcher import Watcher
from stainsvc.slides.synthetic import write_slide
from tests.service.servers import Postgres, Redis, wait_for
from tests.service.site import Site


@contextmanager
def new_site(**settings):
    folder = Path(tempfile.mkdtemp(dir=WORK))
    site = Site(folder, threads=int(THREADS), **settings)
    try:
        yield site
    finally:
        site.close()
        shutil.rmtree(folder)


@contextmanager
def serving(**settings):
    with new_site(**settings) as site:
        site.start("serve")
        wait_for(lambda: (site.home / "url").exists() and len(site.workers()) == site.service.config.workers)
        headers = {"Authorization": f"Bearer {(site.home / 'token').read_text().strip()}"}
        with httpx.Client(base_url=f"{site.url}/api/v1", headers=headers, trust_env=False, timeout=60) as client:
            time.sleep(2)
            yield site, client


def run_job(site, client, slide, **order):
    return site.ended(client.post("/jobs", json={"slide": str(slide), **order}).raise_for_status().json()["id"])


def milliseconds(seconds):
    return f"median {1000 * statistics.median(seconds):.0f} ms, worst {1000 * max(seconds):.0f} ms"


def many(picture, folder, repeats):
    with serving() as (site, client):
        write_slide(site.slides / "0.svs", picture[900:2100, 600:1800])
        for number in range(1, 500):
            os.link(site.slides / "0.svs", site.slides / f"{number}.svs")
        idle = [time.sleep(0.37) or run_job(site, client, site.slides / f"{number}.svs") for number in range(repeats)]
        print(
            "An idle service starts a job:",
            milliseconds([(job.started_at - job.created_at).total_seconds() for job in idle]),
        )
        worker, started, memory = psutil.Process(site.workers()[0].pid), time.perf_counter(), {}
        ids = [site.submit(site.slides / f"{number}.svs") for number in range(500)]
        for count in (50, 100, 250, 500):
            site.ended(ids[count - 1])
            memory[count] = round(max(time.sleep(0.02) or worker.memory_info().rss for _ in range(20)) / 1e6)
        print(f"500 slides of 1.4 megapixels: {time.perf_counter() - started:.0f} s; worker's MB by slide: {memory}")


def million(picture, folder, repeats):
    postgres, redis = Postgres(), Redis()
    postgres.start(), redis.start()
    try:
        for name, urls in [
            ("SQLite", {}),
            ("PostgreSQL", {"database_url": postgres.new_database(), "broker_url": redis.url}),
        ]:
            with serving(workers=0, **urls) as (site, client):
                write_slide(site.slides / "a.svs", picture[:600, :600])
                add_jobs(site, site.submit(site.slides / "a.svs", lab="north"), 1_000_000)
                slide = {"slide": str(site.slides / "a.svs")}
                calls = {"POST /jobs": lambda client=client, slide=slide: client.post("/jobs", json=slide)}
                for query in ("", "?state=failed", "?state=done", "?verdict=review", "?lab=north", "?reference=R-17"):
                    calls[f"GET /jobs{query}"] = lambda client=client, query=query: client.get(f"/jobs{query}")
                for label, call in calls.items():
                    call()
                    print(f"A million jobs, {name}, {label}:", milliseconds([seconds_of(call) for _ in range(repeats)]))
    finally:
        postgres.stop(), postgres.remove(), redis.stop()


def scan(picture, folder, repeats):
    with serving(workers=0) as (site, _):
        for number in range(100_000):
            if number % 1000 == 0:
                (day := site.slides / str(number)).mkdir()
            (day / f"{number}.svs").write_bytes(b"known")
        site.configure(watch=[site.slides])  # for this process: the running server does not watch
        service, now = site.service, datetime.now(UTC)
        known = [
            {"key": service.catalog.key_for(*found.location), **found.location._asdict(), "used_at": now}
            | {"watched_stamp": found.stamp, "watched_ctimes": found.ctimes}
            for found in Lister(service.storage, site.slides, []).list().slides
        ]
        with service.catalog.writing() as connection:
            connection.execute(insert(tables.slides), known)
        watcher = Watcher(service, service.config.watch[0], "slides")
        first, *later = (watcher.scan() for _ in range(1 + repeats))
        again = statistics.median(record.last_scan_seconds for record in later)
        restarted = first.last_scan_seconds
        print(f"A scan of {first.slides:,} known files: {restarted:.1f} s after a restart, then {again:.1f} s")


def seconds_of(call):
    started = time.perf_counter()
    call().raise_for_status()
    return time.perf_counter() - started


def add_jobs(site, like, count):
    """Copies of one job, as if they had ended over the past year."""
    with site.service.catalog.writing() as connection:
        job = dict(connection.execute(select(tables.jobs).filter_by(id=like)).mappings().one())
    del job["id"]
    for first in range(0, count, 20_000):
        changes = [
            {
                "state": "done" if number % 1000 else "failed",
                "verdict": "pass" if number % 20 else "review",
                "review": None if number % 20 else "pending",
                "reference": f"R-{number}",
                "created_at": job["created_at"] - timedelta(seconds=30 * (count - number)),
            }
            for number in range(first, first + 20_000)
        ]
        with site.service.catalog.writing() as connection:
            connection.execute(insert(tables.jobs), [job | change for change in changes])
    if not site.service.catalog.file:  # as autovacuum would have, over that year
        with site.service.catalog.writing() as connection:
            connection.exec_driver_sql("ANALYZE")


if __name__ == "__main__":
    run_suites(__doc__, (many, million, scan), repeats=20)
