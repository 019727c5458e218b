"""`stainsvc doctor`."""

import socket
import subprocess
import sys

import pytest

from stainsvc.catalog import workers
from stainsvc.methods.registry import Plugin
from stainsvc.service.config import Config
from stainsvc.service.doctor import examining, host_checks
from tests.service.operating import command, names_in, records, worker_facts
from tests.service.servers import free_port


@pytest.fixture(autouse=True)
def _any_space_will_do(monkeypatch):
    monkeypatch.setattr(host_checks, "LOW_SPACE_BYTES", 0)


def announce(site, **facts):
    with site.service.catalog.writing() as connection:
        workers.beat(connection, worker_facts(**facts))


def problems(home, *arguments):
    return {each["check"]: each for each in records(home, "doctor", *arguments) if each["status"] != "ok"}


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_a_sound_installation_passes_and_is_left_as_it_was(site, small):
    assert problems(site.home)["workers"]["status"] == "warning"
    announce(site)
    before = contents(site.folder)
    result = command(site.home, "doctor")
    checks = ["settings", "database", "workers", "broker", "gpu", "plugins", "token", "root", "output"]
    assert [line.split()[:2] for line in result.stdout.splitlines()] == [["ok", check] for check in checks]
    assert (result.exit_code, contents(site.folder)) == (0, before)


def test_it_creates_nothing_before_the_first_start(tmp_path):
    assert command(tmp_path / "home", "doctor").exit_code == 0
    assert names_in(tmp_path) == []


@pytest.mark.parametrize("site", ["embedded"], indirect=True)
def test_each_fault_is_a_line_with_its_remedy(site, monkeypatch):
    announce(site, software="stainsvc 0.0.1")
    site.slides.rmdir()
    site.out.rmdir()
    site.out.touch()
    (site.home / "token").touch()
    (site.home / "token").chmod(0o644)
    monkeypatch.setattr(host_checks, "list_plugins", lambda *_: [Plugin("odd", "odd 1.0", None, "ImportError")])
    remedies = {"workers": "one release", "root": "Mount it", "output": "permissions", "plugins": "uninstall odd 1.0"}
    remedies |= {} if sys.platform == "win32" else {"token": "chmod 600"}
    found = problems(site.home)
    assert found.keys() == remedies.keys()
    assert all(remedies[check] in each["message"] and each["status"] == "failed" for check, each in found.items())

    (site.home / "stainsvc.toml").write_text("prot = 1")
    result = command(site.home, "doctor")
    assert (result.exit_code, "Did you mean 'port'?" in result.stdout) == (1, True)


@pytest.mark.parametrize("site", ["embedded"], indirect=True)
def test_it_checks_the_folders_that_the_server_was_given_as_flags(site, small):
    site.submit(small)
    small.unlink()
    (site.home / "stainsvc.toml").unlink()
    site.slides.rmdir()
    found = [each for each in records(site.home, "doctor") if each["check"] in ("root", "output")]
    assert [each["check"] for each in found] == ["root", "output"]
    assert any(each["status"] == "failed" and "--root slides=DIR" in each["message"] for each in found)


def test_servers_that_are_down_fail_without_showing_a_password(tmp_path):
    place = f"test:hunter2@127.0.0.1:{free_port()}"
    found = problems(tmp_path, "--database-url", f"postgresql://{place}/x", "--broker-url", f"redis://{place}/0")
    assert (found["database"]["status"], found["broker"]["status"]) == ("failed", "failed")
    assert "hunter2" not in str(found)
    found = problems(tmp_path, "--broker-url", "redis://127.0.0.1:hunter2/sesame@127.0.0.1/0")
    assert found["broker"]["status"] == "failed"
    assert "hunter2" not in str(found)


def test_a_server_that_never_answers_is_given_up_on(tmp_path, monkeypatch):
    monkeypatch.setattr(examining, "PATIENCE_SECONDS", 0.5)
    with socket.create_server(("127.0.0.1", 0)) as frozen:
        found = problems(tmp_path, "--database-url", f"postgresql://test@127.0.0.1:{frozen.getsockname()[1]}/x")
    assert "No answer from the database" in found["database"]["message"]


@pytest.mark.parametrize(
    ("status", "printed", "gpus", "expected"),
    [
        (0, "Card A\nCard B\n", [1], "ok 0: Card A, 1: Card B"),
        (9, "No driver", [], "ok none"),
        (0, "A", [1], "warning"),
    ],
)
def test_gpus_are_listed_and_never_required(monkeypatch, status, printed, gpus, expected):
    monkeypatch.setattr(host_checks.shutil, "which", lambda name: name)
    monkeypatch.setattr(subprocess, "run", lambda line, **_: subprocess.CompletedProcess(line, status, printed, ""))
    (finding,) = host_checks.check_gpus(Config(gpus=gpus))
    assert f"{finding.status} {finding.message}".startswith(expected)
