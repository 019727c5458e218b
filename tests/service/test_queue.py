"""The rules of the queue, on both databases, with the test in the workers' place."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from unittest.mock import Mock

import pytest

import stainsvc_worker.steps
from stainsvc.base.errors import ConflictError, OutputError
from stainsvc.catalog import jobs, queue
from stainsvc.catalog.queue import LeaseLostError
from stainsvc.service.broker import TASK, Broker
from stainsvc.service.config import Config
from stainsvc.service.context import Service
from stainsvc.service.jobs.submitting import submit
from stainsvc.service.orders import Submission
from stainsvc.service.server.starting import make_folders
from stainsvc.service.sweeping import clear_spent_staging
from stainsvc.slides.synthetic import write_slide
from stainsvc_worker.pulse import Pulse
from stainsvc_worker.tasks import begin_attempt
from tests.scans import read_zarr
from tests.service.operating import worker_facts


def write(site, action, *arguments):
    with site.service.catalog.writing() as connection:
        return action(connection, *arguments)


def claim(site, worker="w", seconds=60):
    while (lease := write(site, queue.claim, worker, seconds)) == "again":
        pass
    return lease


def work(site, lease):
    begin_attempt(site.service, lease, Pulse(site.service, worker_facts("w"))).run()


def test_racing_workers_get_each_part_once(site, small):
    submit(site.service, [Submission(slide=str(small))] * 30, "test")
    with ThreadPoolExecutor(6) as pool:
        claimed = pool.map(lambda worker: list(iter(lambda: claim(site, worker), None)), "abcdef")
    assert sorted(lease.job_id for leases in claimed for lease in leases) == list(range(1, 31))


def test_racing_submissions_with_one_key_make_one_job(site, small):
    with ThreadPoolExecutor(6) as pool:
        assert len(set(pool.map(lambda _: site.submit(small, idempotency_key="k"), range(12)))) == 1
    with pytest.raises(ConflictError, match="another request"):
        site.submit(small, idempotency_key="k", method="reinhard")
    small.unlink()
    assert site.job(site.submit(small, idempotency_key="k")).state == "queued"


def test_batches_of_the_same_slides_in_opposite_orders_do_not_deadlock(site):
    paths = [site.slides / f"{number}.svs" for number in range(40)]
    for path in paths:
        path.touch()
    batch = [Submission(slide=str(path)) for path in paths]
    with ThreadPoolExecutor(2) as pool:
        added = list(pool.map(lambda each: submit(site.service, each, "test"), [batch, batch[::-1]]))
    assert len({job.id for each in added for job, _ in each}) == 80


def test_higher_priority_goes_first_then_the_older_job(site, small):
    ids = [site.submit(small, priority=priority) for priority in (0, 5, 0, -1)]
    write(site, jobs.set_priority, ids[3], 9, "test")
    assert [claim(site).job_id for _ in ids] == [ids[3], ids[1], ids[0], ids[2]]


def test_an_expired_lease_holds_until_it_is_taken_and_three_tries_are_all(site, small):
    job_id = site.submit(small)
    first = claim(site, seconds=-1)
    write(site, queue.renew, first, -1, 0.5)
    assert site.job(job_id).progress == 0.5
    claim(site, seconds=-1)
    with pytest.raises(LeaseLostError):
        write(site, queue.complete, first, {})
    write(site, queue.give_back, claim(site))
    assert claim(site, seconds=-1)
    assert claim(site) is None
    assert (site.job(job_id).state, "3 tries" in site.job(job_id).error) == ("failed", True)


def test_only_the_last_render_part_adds_the_finish(site, small):
    site.submit(small)
    write(site, queue.complete, claim(site), {}, 0, 6)
    renders = [claim(site) for _ in range(6)]
    assert claim(site) is None
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda lease: write(site, queue.complete, lease, {}), renders))
    assert (claim(site).step, claim(site)) == ("finish", None)


@pytest.mark.parametrize("renames_before_dying", [0, 1, 2])
def test_publishing_is_completed_by_another_worker_wherever_the_first_died(
    site, small, monkeypatch, renames_before_dying
):
    job_id, publish, renamed = site.submit(small), stainsvc_worker.steps.publish, []

    def dying(draft, final, spare):
        if len(renamed) < renames_before_dying:
            publish(draft, final, spare)
            renamed.append(final)
        if len(renamed) == renames_before_dying:
            raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):  # noqa: PT012
        patch.setattr(stainsvc_worker.steps, "publish", dying)
        work(site, claim(site, seconds=-1))
    assert (site.job(job_id).state, site.job(job_id).output) == ("publishing", None)
    with pytest.raises(ConflictError):
        write(site, jobs.cancel, job_id, "test")
    small.unlink()  # nothing is rendered again

    work(site, claim(site))
    clear_spent_staging(site.service)
    assert read_zarr(site.path(site.job(job_id).output)).shape == (600, 650, 3)
    assert sorted(path.name for path in site.out.iterdir()) == ["small.ome.zarr", "small.qc.json"]


def test_a_commit_that_was_made_but_not_confirmed_may_be_repeated(site, small, monkeypatch):
    job_id, begin = site.submit(small), queue.begin_publishing
    monkeypatch.setattr(queue, "begin_publishing", lambda *arguments: [begin(*arguments) for _ in range(2)])
    work(site, claim(site))
    assert site.job(job_id).state == "done"


def test_a_file_that_takes_the_name_while_the_job_runs_is_not_replaced(site, small, monkeypatch):
    site.submit(small)
    monkeypatch.setattr(Pulse, "advance", lambda *_: (site.out / "small.ome.zarr").write_text("someone else's"))
    with pytest.raises(OutputError, match="already exists"):
        work(site, claim(site))
    assert (site.out / "small.ome.zarr").read_text() == "someone else's"


def test_a_start_makes_no_known_output_folder_on_a_bare_mount_point(site, tmp_path):
    output = tmp_path / "share" / "normalized"
    config = site.service.config.model_copy(update={"output": output})
    make_folders(config)
    with Service(config) as service:
        service.register_roots()
    output.rmdir()
    make_folders(config)
    assert not output.exists()
    (output.parent / "something else").touch()
    make_folders(config)
    assert output.is_dir()


def test_an_interrupted_job_does_not_publish_over_the_result_of_a_newer_slide(site, small, picture, monkeypatch):
    old, lease = site.submit(small), claim(site)
    with monkeypatch.context() as patch, pytest.raises(SystemExit):  # noqa: PT012
        patch.setattr(stainsvc_worker.steps, "publish", Mock(side_effect=SystemExit))
        work(site, lease)
    write_slide(small, picture[300:800, 350:900])
    new = site.submit(small)
    work(site, claim(site))
    write(site, queue.abandon, "w", "it was killed")
    work(site, claim(site))
    assert site.job(old).output == site.job(new).output
    assert read_zarr(site.path(site.job(new).output)).shape == (500, 550, 3)


def test_the_embedded_broker_is_polled_quickly_and_keeps_no_delivered_messages(tmp_path):
    broker = Broker(Config(home=tmp_path), "uid")
    broker.create()
    broker.wake(3)
    broker.close()
    with (
        broker.app.connection_for_read() as connection,
        connection.SimpleQueue("stainsvc-uid", no_ack=True) as messages,
    ):
        assert connection.transport.polling_interval == 0.1
        assert [messages.get_nowait().headers["task"] for _ in range(2)] == [TASK] * 2
    broker.prune()
    with closing(sqlite3.connect(tmp_path / "broker.db")) as database:
        assert database.execute("SELECT count(*) FROM kombu_message").fetchone() == (1,)
