"""Which worker gets which part, and tile transforms cut into parts."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from sqlalchemy import update

import stainsvc
from stainsvc.catalog import events, queue, reviews, tables, workers
from stainsvc.pipeline.job import Job
from stainsvc.slides.synthetic import write_slide
from stainsvc_worker import pacing, tasks
from tests.scans import all_bytes
from tests.service.modelling import shelve, variant
from tests.service.operating import finished, names_in, work, worker_facts
from tests.service.site import embedded_only
from tests.service.texture_plugin import Softening

pytestmark = pytest.mark.usefixtures("awkward")

WITHOUT_TORCH = """
import sys
from stainsvc.service.api.app import create_app
from stainsvc.service.api.installation import list_plugins
from stainsvc.service.config import load_config
from stainsvc.service.context import Service
from stainsvc.service.jobs.submitting import submit
from stainsvc.service.orders import Submission
from stainsvc.service.jobs.training import TrainingSubmission, submit_training
from stainsvc.catalog import jobs
from stainsvc_worker.process import Pulse, Worker, WorkerFacts, now

with Service(load_config(home=sys.argv[1])) as service:
    create_app(service), list_plugins()
    training = TrainingSubmission(name="a", method="staincut", source="slides/north", target="slides/south")
    network = Submission(slide=sys.argv[2], model="network")
    for job, _ in [submit_training(service, training, "test"), *submit(service, [network], "test")]:
        with service.catalog.writing() as connection:
            jobs.cancel(connection, job.id, "test")
    submit(service, [Submission(slide=sys.argv[2])], "test")
    facts = WorkerFacts(name="w", host="h", pid=1, threads=1, device="cpu", software="", started_at=now())
    Worker(service, Pulse(service, facts)).look_for_work()
sys.exit("torch" in sys.modules)
"""


@pytest.fixture
def tissue(site, picture):
    """Three chunks by two."""
    write_slide(site.slides / "tissue.svs", np.tile(picture[200:800, 200:1000], (2, 3, 1)))
    return site.slides / "tissue.svs"


def claimed(site, has_gpu):
    with site.service.catalog.writing() as connection:
        lease = queue.claim(connection, "w", 60, has_gpu)
    return lease and lease.job_id


def renders(site, job):
    with site.service.catalog.reading() as connection:
        return sum(event.detail.get("step") == "render" for event in events.of_job(connection, job.id))


def test_networks_wait_for_a_live_gpu_which_takes_them_first(site, small, model):
    shelve(site, "ours", variant(model))
    urgent = [site.submit(small, priority=9) for _ in range(2)]
    networks, last = [site.submit(small, model="ours") for _ in range(2)], site.submit(small, priority=-1)
    with site.service.catalog.writing() as connection:
        workers.beat(connection, worker_facts("big", device="cuda:1"))
    assert [claimed(site, True), *(claimed(site, False) for _ in range(4))] == [networks[0], *urgent, last, None]

    usual = [site.submit(small, priority=priority) for priority in (1, 0, 0)]
    with site.service.catalog.writing() as connection:
        connection.execute(update(tables.workers).values(seen_at=0))
    assert [claimed(site, has_gpu) for has_gpu in (False, False, False, True)] == [usual[0], networks[1], *usual[1:]]


@embedded_only
def test_a_worker_passes_on_its_own_device(site, small, model):
    shelve(site, "ours", variant(model))
    for device, seen in [("cpu", "cpu"), ("cuda:3", "cuda")]:
        job_id = site.submit(small, model="ours", options={"needs": seen})
        work(site, device=device)
        assert (site.job(job_id).state, site.job(job_id).error) == ("done", None)


@embedded_only
def test_a_fault_of_the_gpu_fails_one_job_and_ends_the_process(site, small, model, monkeypatch):
    shelve(site, "ours", variant(model))
    first, second = (site.submit(small, model="ours", options={"needs": "a working CUDA"}) for _ in range(2))
    monkeypatch.setattr(tasks, "os", SimpleNamespace(_exit=sys.exit))
    with pytest.raises(SystemExit):
        work(site, device="cuda:0")
    assert (site.job(first).state, site.job(second).state) == ("failed", "queued")


def test_a_slow_tile_transform_is_cut_into_parts_with_the_commands_bytes(site, tissue, model, monkeypatch, tmp_path):
    shelve(site, "ours", variant(model))
    monkeypatch.setattr(pacing, "PART_SECONDS", 0)
    format = "zarr" if site.service.catalog.file else "tiff"
    job = finished(site, tissue, model="ours", format=format)
    expected = stainsvc.normalize(tissue, tmp_path / "own", model=variant(model), format=format)
    assert (job.state, job.verdict, renders(site, job)) == ("done", expected.verdict, 6)
    assert all_bytes(site.path(job.output)) == all_bytes(expected.output)


def test_a_slide_whose_detail_was_lost_in_rendering_is_held_until_released(site, tissue, model):
    site.configure(part_megapixels=2)
    shelve(site, "ours", variant(model))
    job = finished(site, tissue, model="ours", options={"erase": True})
    assert (job.state, job.verdict, job.output, renders(site, job)) == ("held", "hold", None, 2)
    assert ("Detail was lost" in job.reasons[0], names_in(site.out)) == (True, ["tissue.qc.json"])
    with site.service.catalog.writing() as connection:
        reviews.release(connection, job.id, "test")
    work(site)
    assert (site.job(job.id).state, site.path(site.job(job.id).output).is_dir()) == ("done", True)


@pytest.mark.parametrize(("device", "tile_seconds", "megapixels"), [("cpu", 2, 4.84), ("cuda", 0.001, 67.1)])
def test_a_part_is_what_the_worker_maps_in_45_seconds(model, monkeypatch, device, tile_seconds, megapixels):
    readings = iter([0, 30, 30, 30 + tile_seconds])  # the first trial loads the network
    monkeypatch.setattr(pacing, "time", SimpleNamespace(perf_counter=lambda: next(readings)))
    job = Job.create(None, None, {}, {"threads": 1, "device": device}, model)
    pixels = pacing.pixels_in_a_part(job, Softening(erase=False, needs=None))
    assert pixels / 1e6 == pytest.approx(megapixels, abs=0.01)


@embedded_only
def test_neither_the_api_nor_a_worker_on_colour_maps_imports_torch(site, small, labs, model):
    shelve(site, "network", variant(model, method="staincut"))
    subprocess.run([sys.executable, "-c", WITHOUT_TORCH, site.home, small], check=True)
    assert site.job(3).state == "done"
