"""Workers: as real processes where that matters, and on both set-ups where those differ."""

import os
import signal
import sys

import numpy as np
import psutil
import pytest
from redis import Redis as RedisClient

import stainsvc
from stainsvc.base.choices import State
from stainsvc.catalog import events, jobs, reviews, templates
from stainsvc.slides.synthetic import write_slide
from tests.scans import LAB_A, LAB_B, all_bytes, scan
from tests.service.operating import finished, work
from tests.service.servers import Redis, wait_for
from tests.service.site import Site, embedded_only, servers_only

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")


@pytest.fixture
def wide(site, picture):
    """Six chunks by two."""
    write_slide(site.slides / "wide.svs", np.tile(picture, (1, 4, 1)))
    return site.slides / "wide.svs"


def slow(seconds):
    return {"method": "awkward", "options": {"pause": seconds}, "force": True}


def history(site, job_id):
    with site.service.catalog.reading() as connection:
        return events.of_job(connection, job_id)


def act(site, action, job_id):
    with site.service.catalog.writing() as connection:
        action(connection, job_id, "test")


def busy_worker(site, job_id):
    wait_for(lambda: site.job(job_id).progress > 0)
    return psutil.Process(wait_for(lambda: [worker.pid for worker in site.workers() if worker.job_id == job_id])[0])


def settles_to(site, *names):
    return wait_for(lambda: sorted(path.name for path in site.out.iterdir()) == sorted(names))


def test_parts_give_the_commands_bytes_and_other_recipes_get_other_names(site, wide, section, tmp_path):
    site.configure(part_megapixels=2)
    template = stainsvc.Template.create([scan(section, LAB_B)])
    with site.service.catalog.writing() as connection:
        templates.add(connection, "lab-b", template, {}, "test")
    orders = [{}, {"format": "tiff", "method": "reinhard"}, {"format": "png", "target_mpp": 1}, {}]
    done = [finished(site, wide, template="lab-b", **order) for order in orders]
    for index, (job, order) in enumerate(zip(done, orders, strict=True)):
        expected = stainsvc.normalize(wide, tmp_path / str(index), template=template, **order)
        assert (job.state, job.verdict, job.progress, job.error) == ("done", "pass", 1, None)
        assert all_bytes(site.path(job.output)) == all_bytes(expected.output)
    assert done[0].output == done[3].output == ("out", "wide.ome.zarr")
    assert sum(event.detail.get("step") == "render" for event in history(site, done[0].id)) == 3
    settles_to(site, *{place.path for job in done for place in (job.output, job.report)})
    assert len(list(site.out.iterdir())) == 6


@servers_only
def test_one_slide_spreads_over_workers_that_mount_its_root_elsewhere(site, wide, awkward, tmp_path):
    site.configure(part_megapixels=1)
    job_id = site.submit(wide, **slow(0.5))
    site.slides.rename(tmp_path / "mounted")
    site.start_workers(2, "--root", f"slides={tmp_path / 'mounted'}", "--threads", 1)
    assert site.ended(job_id).state == "done"
    assert len({event.actor for event in history(site, job_id) if event.detail.get("step") == "render"}) == 2
    assert "wide" not in site.log.read_text()


def test_priority_hold_release_failure_and_retry(site, small, section):
    write_slide(site.slides / "blank.svs", scan(section[:300, :300] * 0, LAB_A))
    (site.slides / "broken.svs").write_bytes(b"II*\0 but no more")
    (site.out / "small.ome.zarr").write_text("someone else's")
    ids = [
        site.submit(site.slides / f"{name}.svs", priority=rank)
        for rank, name in enumerate(["small", "broken", "blank"])
    ]
    work(site)
    done, failed, held = map(site.ended, ids)
    assert held.started_at < failed.started_at < done.started_at
    assert (site.out / "small.ome.zarr").read_text() == "someone else's"
    assert site.path(done.output).is_dir()
    assert (held.state, held.verdict, held.output, site.path(held.report).name) == (
        "held",
        "hold",
        None,
        "blank.qc.json",
    )
    assert (failed.state, "broken.svs" in failed.error) == ("failed", True)

    (site.slides / "broken.svs").write_bytes(small.read_bytes())
    act(site, jobs.retry, failed.id)
    act(site, reviews.release, held.id)
    work(site)
    assert (site.ended(failed.id).state, site.job(failed.id).error) == ("done", None)
    assert (site.ended(held.id).state, site.job(held.id).verdict) == ("done", "hold")
    assert site.path(site.job(held.id).output).is_dir()


@servers_only
def test_cancelling_and_shutting_down_stop_a_running_part(site, wide, awkward):
    supervisor = site.start_workers(1, "--threads", 1)
    cancelled = site.submit(wide, **slow(0.4))
    worker = busy_worker(site, cancelled)
    act(site, jobs.cancel, cancelled)
    interrupted = site.submit(wide, **slow(0.3))
    assert busy_worker(site, interrupted) == worker
    assert site.job(cancelled).state == "cancelled"
    if sys.platform != "win32":
        supervisor.terminate()
        assert (supervisor.wait(30), worker.is_running(), site.workers()) == (0, False, [])
        assert site.job(interrupted).state == "running"
        site.start_workers()
    job = site.ended(interrupted)
    assert job.state == "done"
    assert "part_lost" not in [event.action for event in history(site, interrupted)]
    settles_to(site, job.output.path, job.report.path)


@posix_only
@embedded_only
def test_a_crash_or_a_hang_fails_one_job_with_its_reason(site, small, awkward):
    site.configure(stall_seconds=2)
    crashing = site.submit(small, method="awkward", options={"crash": True})
    hanging, good = site.submit(small, **slow(1000)), site.submit(small)
    site.start_workers(2)
    assert "crashed in native code (SIGSEGV)" in site.ended(crashing).error
    assert "stuck" in site.ended(hanging).error
    job = site.ended(good)
    settles_to(site, job.output.path, job.report.path)


@posix_only
def test_a_worker_frozen_past_its_lease_spoils_nothing(site, wide, awkward):
    site.configure(lease_seconds=2)
    site.start_workers(2, "--threads", 1)
    job_id = site.submit(wide, **slow(0.2))
    frozen = busy_worker(site, job_id)
    with site.service.catalog.writing():  # not while it holds SQLite's lock, which would stop everyone
        frozen.send_signal(signal.SIGSTOP)
    job = site.ended(job_id)
    published = all_bytes(site.path(job.output))
    frozen.send_signal(signal.SIGCONT)
    wait_for(lambda: "part_lease_lost" in site.log.read_text())
    settles_to(site, job.output.path, job.report.path)
    assert all_bytes(site.path(job.output)) == published
    assert [event.action for event in history(site, job_id)] == ["submitted", "started", "part_lost", "done"]


@embedded_only
def test_a_job_waits_for_a_share_that_is_away_and_fails_if_its_slide_changes(site, wide, awkward, tmp_path):
    job_id = site.submit(wide, **slow(0.1))
    site.slides.rename(tmp_path / "away")
    site.slides.mkdir()  # the bare mount point
    site.start_workers(1, "--threads", 1)
    wait_for(lambda: "postponed" in [event.action for event in history(site, job_id)])
    site.slides.rmdir()
    (tmp_path / "away").rename(site.slides)
    wait_for(lambda: site.job(job_id).progress > 0)
    os.utime(wide, (1, 1))
    assert (site.ended(job_id).state, "changed" in site.job(job_id).error) == (State.FAILED, True)
    settles_to(site)


@posix_only
def test_a_link_that_is_turned_outside_after_submitting_is_not_followed(site, small, tmp_path):
    job_id = site.submit(small)
    small.symlink_to(small.rename(tmp_path / "secret.svs"))
    work(site)
    assert "outside the storage roots" in site.ended(job_id).error


def test_a_worker_goes_on_without_redis_and_listens_again_once_it_is_back(tmp_path, picture, awkward):
    redis = Redis()
    redis.start()
    site = Site(tmp_path, broker_url=redis.url)

    def is_listened_to():
        with RedisClient.from_url(redis.url) as client:
            return any(other["cmd"] == "brpop" for other in client.client_list())

    try:
        write_slide(site.slides / "a.svs", picture)
        site.start_workers(1, "--threads", 1)
        wait_for(is_listened_to)
        first = site.submit(site.slides / "a.svs", **slow(0.5))
        wait_for(lambda: site.job(first).state == "running")
        redis.stop()
        assert site.ended(first).state == "done"
        assert site.ended(site.submit(site.slides / "a.svs")).state == "done"
        redis.start()
        wait_for(is_listened_to)
    finally:
        site.close()
        redis.stop()
