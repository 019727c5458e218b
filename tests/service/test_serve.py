"""`stainsvc serve` as a real process, with its worker."""

import json
import signal
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import stainsvc
from stainsvc.slides.synthetic import write_slide
from stainsvc_worker import supervisor
from tests.command import command_line, json_lines, run
from tests.service.servers import wait_for
from tests.service.serving import admin_of, start_server
from tests.service.site import Site, kill_tree

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and modes")


@pytest.fixture
def embedded(tmp_path):
    site = Site(tmp_path)
    yield site
    site.close()


def test_from_submitting_to_purging(site, small):
    site.configure(log_level="debug")
    write_slide(site.slides / "blank.svs", np.full((600, 600, 3), 240, np.uint8))
    server = start_server(site)
    with stainsvc.Client(home=site.home) as client, admin_of(site) as api:
        done = client.wait(client.submit(small, reference="H24-7", lab="north").id, 60)
        assert (done.state, done.progress, done.output) == ("done", 1, str(site.out / "small.ome.zarr"))
        assert api.get(f"/jobs/{done.id}/qc").json() == json.loads(Path(done.report).read_bytes())
        held = client.wait(client.submit(site.slides / "blank.svs").id, 60)
        assert (held.state, held.verdict, held.output, bool(held.reasons)) == ("held", "hold", None, True)
        assert client.wait(client.release(held.id).id, 60).state == "done"
        assert [job.id for job in client.jobs(reference="H24-7", slide=small)] == [done.id]
        assert [item["reference"] for item in api.get("/measures?lab=north").json()["items"]] == ["H24-7"]
        assert len(api.get("/workers").json()["items"]) == 1
        assert api.get("/watches").json()["items"] == []
        assert 'stainsvc_jobs{state="done"} 2.0' in api.get("/metrics").text
        assert done.output in api.post(f"/slides/{done.slide_id}/purge").json()["removed"]
        assert (client.job(done.id).slide, Path(done.output).exists(), small.exists()) == (None, False, True)
        assert "small" not in api.get("/measures.csv").text
        assert api.get("/templates/small.svs").status_code == 404
    if sys.platform == "linux":
        assert not any("torch" in each.path for each in server.memory_maps())
    log, token = site.log.read_text(), (site.home / "token").read_text()
    assert '"route": "list_jobs"' in log
    assert not any(secret in log for secret in ("small", "blank", "H24-7", token))
    assert not site.service.catalog.file or token.encode() not in site.service.catalog.file.read_bytes()


@posix_only
def test_waiting_outlasts_a_restart_on_another_port(embedded, picture):
    site = embedded
    write_slide(site.slides / "good.svs", picture[300:900, 350:1000])
    (site.slides / "bad.svs").write_bytes(b"not a slide")
    first = start_server(site, "--workers", 0, "--port", 0)
    token = (site.home / "token").read_text()
    command = command_line("submit", site.slides, "--wait", "--json", "--format", "tiff", "--home", site.home)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as waiting:
        try:
            assert all(waiting.stderr.readline().startswith("queued") for _ in range(2))
            kill_tree(first)
            assert "Still waiting" in waiting.stderr.readline()
            second = start_server(site)
            bad, good = map(json.loads, waiting.communicate(timeout=60)[0].splitlines())
        finally:
            waiting.kill()
    assert (waiting.returncode, bad["verdict"], "bad.svs" in bad["error"]) == (1, None, True)
    assert (good["input"], good["output"]) == (str(site.slides / "good.svs"), str(site.out / "good.tif"))
    assert ((site.home / "token").read_text(), (site.home / "token").stat().st_mode & 0o777) == (token, 0o600)
    workers = second.children()
    second.send_signal(signal.SIGTERM)
    assert second.wait(60) == 0
    wait_for(lambda: not any(worker.is_running() for worker in workers))


@posix_only
def test_a_revoked_token_stays_revoked(embedded):
    home = ("--home", embedded.home)
    assert run("token", "create", "admin", "--role", "admin", *home).stdout.startswith("stainsvc_")
    assert run("token", "revoke", "admin", *home).returncode == 0
    server = start_server(embedded, "--workers", 0)
    assert [(each["name"], bool(each["revoked_at"])) for each in json_lines(run("token", "list", "--json", *home))] == [
        ("admin", True)
    ]
    server.send_signal(signal.SIGINT)
    assert server.wait(60) == 0
    assert "no working token" in embedded.log.read_text()
    assert not (embedded.home / "token").exists()


def test_a_taken_port_is_refused_before_anything_is_made(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as other:
        process = run("serve", "--home", tmp_path / "home", "--port", other.getsockname()[1])
    assert (process.returncode, process.stderr.count("\n"), "Cannot listen" in process.stderr) == (1, 1, True)
    assert not (tmp_path / "home").exists()


def test_any_folder_can_be_the_home_whatever_other_programs_tell_celery(tmp_path, monkeypatch):
    monkeypatch.setenv("CELERY_BROKER_URL", "memory://")
    folder = tmp_path / ("é; 100%41 #1" + "?" * (sys.platform != "win32"))
    folder.mkdir()
    with closing(Site(folder)) as site:
        site.service.broker.wake()
    assert ([path.name for path in tmp_path.iterdir()], (site.home / "catalog.db").is_file()) == ([folder.name], True)
    with closing(sqlite3.connect(site.home / "broker.db")) as broker:
        assert broker.execute("SELECT count(*) FROM kombu_message").fetchone() == (1,)


@pytest.mark.parametrize(
    ("given", "gpu", "visible"), [(None, 1, "1"), (None, None, "-1"), ("4,7", 1, "7"), ("4", 1, "-1"), ("", 0, "-1")]
)
def test_a_worker_gets_only_a_gpu_that_its_supervisor_was_given(monkeypatch, given, gpu, visible):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if given is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", given)
    assert supervisor._visible_device(gpu) == visible
