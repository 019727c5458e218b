"""Purge and retention."""

import os
import random
import shutil
import sys
from datetime import timedelta

import numpy as np
import pytest
from sqlalchemy import select, update

from stainsvc.base.choices import State
from stainsvc.base.errors import ConflictError, NotFoundError, OutputError, UnavailableError, UsageError
from stainsvc.catalog import events, jobs, outputs, queue, reviews, tables
from stainsvc.catalog.database import now
from stainsvc.catalog.outputs import OutputName
from stainsvc.pipeline.reporting import merge_runs
from stainsvc.service.jobs.submitting import submit
from stainsvc.service.orders import Submission
from stainsvc.service.purging import removing
from stainsvc.service.purging.removing import purge
from stainsvc.service.purging.retention import expire
from stainsvc.slides.synthetic import write_slide
from stainsvc_worker import steps
from tests.command import run
from tests.service.operating import command, finished, names_in, work

NAME = "Zyxwvu"

embedded_only = pytest.mark.parametrize("site", ["embedded"], indirect=True)


@pytest.fixture
def named(site, small):
    """A slide whose folder and file both name the patient."""
    path = site.slides / f"case {NAME}" / f"O'{NAME} & é.svs"
    path.parent.mkdir()
    shutil.copy(small, path)
    return path


def in_catalog(site, name=NAME):
    catalog = site.service.catalog
    if catalog.file:
        return any(name.encode() in path.read_bytes() for path in site.home.glob("*.db*"))
    with catalog.reading() as connection:
        return any(name in repr(connection.execute(select(table)).all()) for table in tables.metadata.sorted_tables)


def on_disk(site):
    paths = list(site.out.rglob("*"))
    return any(NAME in path.name or (path.is_file() and NAME.encode() in path.read_bytes()) for path in paths)


def age(site, job, days):
    then = now() - timedelta(days=days)
    with site.service.catalog.writing() as connection:
        connection.execute(update(tables.slides).filter_by(id=job.slide_id).values(used_at=then))
        if job.ended_at:
            jobs.change(connection, job.id, ended_at=then)


def test_a_purge_leaves_the_name_nowhere_and_is_not_undone_by_accident(site, small, named):
    other = finished(site, small)
    done = finished(site, named, reference=f"LIS {NAME}", idempotency_key=NAME)
    finished(site, named, format="tiff")
    failed = finished(site, named, target_mpp=1e6)
    queued = site.submit(named)
    merge_runs(site.out)
    merge_runs(site.out / named.parent.name)
    source = named.read_bytes()
    assert NAME in failed.error
    assert in_catalog(site)
    assert on_disk(site)

    assert "stop job" in command(site.home, "purge", named, "--yes").stderr
    assert not in_catalog(site)
    assert not on_disk(site)
    assert names_in(site.out) == ["small.ome.zarr", "small.qc.json"]
    assert named.read_bytes() == source
    assert (site.job(other.id), site.job(queued).state) == (other, State.CANCELLED)
    with site.service.catalog.reading() as connection:
        assert connection.scalar(select(tables.measures.c["values"]).filter_by(job_id=done.id))
        assert [event.action for event in events.of_job(connection, done.id)][-2:] == ["done", "purged"]

    assert "already" in command(site.home, "purge", named).stderr
    with pytest.raises(ConflictError, match="remake"):
        site.submit(named)
    with pytest.raises(ConflictError, match="purged"), site.service.catalog.writing() as connection:
        jobs.retry(connection, failed.id, "test")
    assert site.path(finished(site, named, remake=True).output).is_dir()


@embedded_only
def test_no_copy_of_a_name_stays_where_sqlite_has_moved_rows_between_pages(site):
    slides = [site.slides / f"{NAME}-{number:03}-{'x' * (number % 90)}.svs" for number in range(150)]
    for slide in slides:
        slide.touch()
    submitted = submit(site.service, [Submission(slide=str(slide), reference=slide.name) for slide in slides], "test")
    shuffled = random.Random(0).sample([each.job for each in submitted], len(slides))
    with site.service.catalog.writing() as connection:
        for job in shuffled:
            jobs.end(connection, jobs.lock(connection, job.id), State.FAILED, "test", job.reference * 5)
    site.configure(retention_days=1e-12)
    expire(site.service)
    assert not in_catalog(site)


@embedded_only
def test_the_command_asks_first_and_takes_an_id_or_a_path_that_is_gone(site, small, named):
    first, second = finished(site, small), finished(site, named)
    with pytest.raises(UsageError, match="--yes"):
        command(site.home, "purge", small)
    assert site.job(first.id) == first
    for unknown in (site.slides / "other.svs", site.folder / "outside.svs", "99", "9" * 30):
        with pytest.raises(NotFoundError):
            command(site.home, "purge", unknown, "--yes")
    shutil.rmtree(named.parent)
    command(site.home, "purge", named, "--yes")
    command(site.home, "purge", first.slide_id, "--yes")
    assert (site.job(second.id).slide, names_in(site.out)) == (None, [])


@embedded_only
@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX terminal")
def test_at_a_terminal_only_yes_purges(site, small):
    job = finished(site, small)
    for answer, status in [(b"\n", 1), (b"y\n", 0)]:
        keyboard, terminal = os.openpty()
        os.write(keyboard, answer)
        process = run("purge", small, "--home", site.home, stdin=terminal)
        os.close(keyboard)
        os.close(terminal)
        assert f"remove {site.path(job.output)}" in process.stderr
        assert (process.returncode, site.path(job.output).exists()) == (status, bool(status))


@embedded_only
def test_what_is_not_provably_ours_stays(site, small, picture):
    write_slide(site.slides / "other.svs", picture[:600, :600])
    other, job = finished(site, site.slides / "other.svs", format="tiff"), finished(site, small, format="tiff")
    shutil.copy(site.path(other.output), site.path(job.output))
    site.path(job.report).write_text("my notes")
    (site.out / "report.html").write_text("my page about small")
    before = names_in(site.out)
    purged = purge(site.service, job.slide_id, "test")
    assert (purged.removed, set(purged.kept)) == ([], {site.path(job.output), site.path(job.report)})
    assert names_in(site.out) == before


@embedded_only
def test_an_output_that_was_submitted_as_a_slide_stays(site, small):
    site.configure(roots=[str(site.folder)])
    job = finished(site, small, format="tiff")
    site.submit(site.path(job.output))
    assert list(purge(site.service, job.slide_id, "test").kept) == [site.path(job.output)]


@embedded_only
def test_the_report_of_a_held_job_goes_even_after_a_release(site, named):
    write_slide(named, np.full((600, 600, 3), 240, np.uint8))
    held = finished(site, named)
    assert held.state is State.HELD
    with site.service.catalog.writing() as connection:
        reviews.release(connection, held.id, "test")
    purge(site.service, held.slide_id, "test")
    assert names_in(site.out) == []


@pytest.mark.parametrize("leaves_mount_point", [False, True])
@embedded_only
def test_nothing_is_forgotten_while_the_share_is_away(site, named, leaves_mount_point):
    job = finished(site, named)
    away = site.out.rename(site.folder / "away")
    if leaves_mount_point:
        site.out.mkdir()
    with pytest.raises(UnavailableError, match="Mount it"):
        purge(site.service, job.slide_id, "test")
    expire(site.service)
    assert site.job(job.id).output == job.output
    shutil.rmtree(site.out, ignore_errors=True)
    away.rename(site.out)
    expire(site.service)
    assert (names_in(site.out), in_catalog(site)) == ([], False)


@embedded_only
def test_a_folder_that_a_purge_emptied_is_not_taken_for_a_share_that_is_away(site, small):
    moved, last = (finished(site, shutil.copy(small, site.slides / f"{name}.svs"), format="png") for name in "ab")
    for location in (moved.output, moved.report):
        site.path(location).unlink()
    for job in (last, moved):
        removing.purge(site.service, job.slide_id, "test")
    assert (site.job(moved.id).slide, [path.name for path in site.out.iterdir()]) == (None, [removing.PLACEHOLDER])


@embedded_only
def test_a_purge_that_stopped_halfway_through_a_zarr_can_be_finished(site, named, monkeypatch):
    job = finished(site, named)

    def fail_halfway(folder):
        (folder / ".zattrs").unlink()
        raise PermissionError(13, "Permission denied", str(folder))

    with monkeypatch.context() as patch:
        patch.setattr(removing.shutil, "rmtree", fail_halfway)
        with pytest.raises(OutputError, match="purge again"):
            purge(site.service, job.slide_id, "test")
    assert not site.path(job.output).exists()
    purge(site.service, job.slide_id, "test")
    assert (names_in(site.out), in_catalog(site)) == ([], False)


def test_a_running_job_is_stopped_and_its_worker_cannot_bring_the_name_back(site, named, monkeypatch):
    job = site.job(site.submit(named))
    reserve_name = steps.reserve_name

    def purged_just_before(*arguments):
        purge(site.service, job.slide_id, "test")
        return reserve_name(*arguments)

    monkeypatch.setattr(steps, "reserve_name", purged_just_before)
    work(site)
    assert (site.job(job.id).state, names_in(site.out), in_catalog(site)) == (State.CANCELLED, [], False)
    with site.service.catalog.writing() as connection:
        assert not outputs.reserve(connection, OutputName("key", job.slide_id, "", "out", NAME, NAME), is_vacant=True)


def test_a_job_that_is_publishing_is_waited_for(site, named, monkeypatch):
    job = site.job(site.submit(named))
    with site.service.catalog.writing() as connection:
        lease = queue.claim(connection, "slow", 60)
        jobs.change(connection, job.id, state=State.PUBLISHING)
    with monkeypatch.context() as patch:
        patch.setattr(removing, "PATIENCE_SECONDS", 0)
        with pytest.raises(ConflictError, match="publishing"):
            purge(site.service, job.slide_id, "test")
    assert site.job(job.id).name == job.name

    def end_it(_):
        with site.service.catalog.writing() as connection:
            queue.end_job(connection, lease, State.DONE)

    with monkeypatch.context() as patch:
        patch.setattr(removing.time, "sleep", end_it)
        purge(site.service, job.slide_id, "test")
    assert (site.job(job.id).state, in_catalog(site)) == (State.DONE, False)


def test_retention_counts_from_the_last_jobs_end_and_spares_active_slides(site, small):
    old, late, busy = (shutil.copy(small, site.slides / f"{name}.svs") for name in ("old", "late", "busy"))
    done = {slide: finished(site, slide, format="png") for slide in (old, late, busy)}
    waiting = site.job(site.submit(busy))
    for job in (*done.values(), waiting):
        age(site, job, 31)
    with site.service.catalog.writing() as connection:
        jobs.change(connection, done[late].id, ended_at=now() - timedelta(days=29))
    expire(site.service)
    assert site.job(done[old].id).slide

    site.configure(retention_days=30)
    assert not removing.begin_purge(site.service, waiting.slide_id, "test", unused_since=now())
    expire(site.service)
    assert names_in(site.out) == ["busy.png", "busy.qc.json", "late.png", "late.qc.json"]
    assert (site.job(waiting.id).state, old.exists()) == (State.QUEUED, True)


def test_a_result_that_became_a_slide_under_another_root_is_kept(site, small):
    site.start_workers()
    job = site.ended(site.submit(small))
    result = site.path(job.output)
    site.configure(roots=[site.slides, site.folder], output=site.folder / "elsewhere")
    assert site.job(site.submit(result)).slide.root != job.output.root
    purge(site.service, job.slide_id, "test")
    assert result.is_dir()
