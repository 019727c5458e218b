"""Training as a queued job."""

import sys
from datetime import timedelta
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

import stainsvc
from stainsvc.base.errors import ConflictError, InputError, NotFoundError, OutsideRootsError, UsageError
from stainsvc.catalog import jobs, queue
from stainsvc.catalog.database import now
from stainsvc.service.jobs.training import TrainingSubmission, submit_training
from stainsvc.service.model_shelf import fetch_model
from stainsvc.service.purging.removing import purge
from stainsvc.service.purging.retention import expire
from stainsvc_worker import pulse
from tests.service.operating import command, finished, names_in, records, work, worker_facts
from tests.service.servers import wait_for
from tests.service.serving import api_on_a_thread
from tests.service.site import embedded_only

pytestmark = pytest.mark.usefixtures("awkward", "labs")


def train(site, **fields):
    usual = {"name": "ours", "method": "texture", "source": "slides/north", "target": "slides/south"}
    return submit_training(site.service, TrainingSubmission(**usual | fields), "test").job.id


def test_two_folders_become_a_current_model_that_jobs_use(site, labs):
    arguments = ("--method", "transport", "--source", labs[0], "--target", labs[1])
    with api_on_a_thread(site), stainsvc.Client(home=site.home) as client:
        (queued,) = records(site.home, "model", "train", "ours", *arguments, "--source-lab", "a", "--target-lab", "b")
        assert "training ours" in command(site.home, "jobs").stdout
        work(site)
        job = client.job(queued["id"])
        assert (job.kind, job.state, job.verdict, job.progress, job.model) == ("training", "done", "pass", 1, "ours@1")
        assert (job.slide, job.order["source"], list(site.out.iterdir())) == (None, str(labs[0]), [Path(job.report)])
        assert "data:image" in Path(job.report).read_text(encoding="utf-8")
        made = client.model("ours")
        assert (made.provenance["job"], made.created_by, made.passes_gate) == (job.id, "token:admin", True)
        client.promote("ours")
    used = finished(site, next(labs[0].iterdir()), lab="a", target_lab="b")
    assert (used.state, used.recipe["model"]) == ("done", made.digest)


@embedded_only
def test_a_request_cannot_name_a_teacher_s_file(site, model):
    model.save(site.folder / "outside.model")
    asked = {"method": "stainnet", "options": {"teacher": str(site.folder / "outside.model")}}
    with pytest.raises(UsageError, match="teacher") as refusal:
        train(site, **asked)
    job_id = train(site)
    with site.service.catalog.writing() as connection:
        jobs.change(connection, job_id, request=jobs.get(connection, job_id).request | asked | {"preset": None})
    work(site)
    assert (site.job(job_id).state, str(refusal.value) in site.job(job_id).error) == ("failed", True)


@embedded_only
def test_a_bad_request_is_refused_at_once_and_a_repeated_one_is_one_job(site):
    for error, fields in [
        (UsageError, {"method": "reinhard"}),
        (UsageError, {"options": {"stepz": 1}}),
        (UsageError, {"preset": "none"}),
        (UsageError, {"name": "a/b"}),
        (UsageError, {"source_lab": "north"}),
        (UsageError, {"target": "slides/north"}),
        (InputError, {"target": "slides/absent"}),
        (OutsideRootsError, {"target": str(site.folder)}),
    ]:
        with pytest.raises(error):
            train(site, **fields)
    assert train(site, idempotency_key="k") == train(site, idempotency_key="k") == 1


@embedded_only
@pytest.mark.skipif(sys.platform == "win32", reason="needs links")
def test_a_slide_that_leads_outside_the_roots_fails_the_job(site, labs, slide):
    (labs[0] / "link.svs").symlink_to(slide)
    job_id = train(site)
    work(site)
    assert (site.job(job_id).state, "outside the storage roots" in site.job(job_id).error) == ("failed", True)


def test_a_run_gets_its_device_and_its_warnings_and_page_last_until_a_purge(site, labs):
    job_id = train(site, options={"warning": "north-patient.svs was left out."})
    work(site, device="cuda:0")
    assert fetch_model(site.service, "ours")[1].weights["on_gpu"].tolist() == [True]
    job = site.job(job_id)  # it has learned nothing, which its gate notices
    assert (job.state, job.verdict, "failed its gate" in job.reasons[0]) == ("done", "review", True)
    assert "north-patient.svs was left out." in job.reasons
    purge(site.service, finished(site, next(labs[0].iterdir())).slide_id, "test")
    assert ("patient" in str(site.job(job_id).reasons), names_in(site.out)) == (False, [])


def test_a_killed_run_resumes_and_a_cancelled_one_leaves_nothing(site):
    barrier = site.folder / "barrier"
    barrier.touch()
    cancelled, killed = (train(site, options={"barrier": str(barrier)}) for _ in range(2))
    supervisor = site.start_workers(1, "--threads", 1)
    wait_for(lambda: site.job(cancelled).progress == 0.5)
    with site.service.catalog.writing() as connection:
        jobs.cancel(connection, cancelled, "test")
    wait_for(lambda: site.job(killed).progress == 0.5)
    assert len(names_in(site.out)) == 1

    (worker,) = site.workers()
    supervisor.kill()
    psutil.Process(worker.pid).kill()
    with site.service.catalog.writing() as connection:  # as its lease would run out
        queue.abandon(connection, worker.name, "it was killed")
    barrier.unlink()
    work(site)
    stored, model = fetch_model(site.service, "ours")
    assert (site.job(killed).trained, stored.version, model.weights["resumed_at"].tolist()) == ("ours@1", 1, [2])
    assert (site.job(cancelled).state, names_in(site.out)) == ("cancelled", [site.job(killed).report.path])


@embedded_only
@pytest.mark.parametrize(("cpu_seconds", "beats"), [(0.4, 81), (0, 5)])
def test_the_watchdog_is_patient_with_silence_only_while_there_is_computing(site, monkeypatch, cpu_seconds, beats):
    site.configure(stall_seconds=2.01)
    train(site)
    with site.service.catalog.writing() as connection:
        lease = queue.claim(connection, "bench", 60)
    used = count(cpu_seconds, cpu_seconds)
    clocks = SimpleNamespace(process_time=lambda: next(used), thread_time=lambda: 0, monotonic=lambda: 0)
    monkeypatch.setattr(pulse, "time", clocks)
    monkeypatch.setattr(pulse, "os", SimpleNamespace(_exit=sys.exit))
    watched = pulse.Pulse(site.service, worker_facts())
    with watched.holding(lease), watched.computing():
        for _ in range(beats - 1):
            watched.beat()
        with pytest.raises(SystemExit):
            watched.beat()


def test_a_purge_reaches_a_slide_that_was_only_trained_on(site, labs, small):
    job_id, slide = train(site, options={"warning": "north-patient.svs was left out."}), next(labs[0].iterdir())
    work(site)
    with pytest.raises(NotFoundError):
        command(site.home, "purge", small, "--yes")
    with pytest.raises(UsageError, match="--yes"):
        command(site.home, "purge", slide)
    assert len(names_in(site.out)) == 1
    assert "ours@1 was trained on it" in command(site.home, "purge", slide, "--yes").stderr
    assert ("patient" in str(site.job(job_id).reasons), names_in(site.out), slide.exists()) == (False, [], True)
    assert not site.service.catalog.file or b"north/north-patient" not in site.service.catalog.file.read_bytes()


def test_a_purge_leaves_the_warnings_that_merely_contain_a_short_name(site, labs):
    job_id = train(site, options={"warning": "The labs are unalike."})
    work(site)
    assert "Check the spelling" in command(site.home, "purge", labs[0] / "a.svs", "--yes").stderr
    assert "The labs are unalike." in site.job(job_id).reasons


def test_a_purge_is_refused_while_a_training_could_still_name_the_slide(site, labs):
    job_id, slide = train(site), next(labs[0].iterdir())
    with pytest.raises(ConflictError, match=f"Job {job_id} "):
        command(site.home, "purge", slide, "--yes")
    with site.service.catalog.writing() as connection:
        jobs.cancel(connection, job_id, "test")
    assert "It is purged" in command(site.home, "purge", slide, "--yes").stderr


@embedded_only
@pytest.mark.parametrize("trains_on", ["slide", "result"])
def test_retention_waits_for_a_training_and_then_takes_its_page(site, labs, monkeypatch, trains_on):
    site.configure(retention_days=1, roots=[str(site.slides), str(site.out)])
    done = finished(site, next(labs[0].iterdir()), format="png")
    result = site.service.storage.path_of(done.output)
    job_id = train(site, source=str(labs[0] if trains_on == "slide" else result.parent))
    monkeypatch.setattr("stainsvc.service.purging.retention.now", lambda: now() + timedelta(days=2))
    expire(site.service)
    assert (site.job(done.id).slide, result.exists()) == (done.slide, True)
    with pytest.raises(ConflictError, match=f"Job {job_id} "):
        purge(site.service, done.slide_id, "test")

    work(site)
    assert site.job(job_id).trained == "ours@1"
    expire(site.service)
    assert (site.job(done.id).slide, names_in(site.out)) == (None, [])
