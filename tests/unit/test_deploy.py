"""The files in deploy/ agree with the program. Their own validators run where they are installed."""

import configparser
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from typer.main import get_command

from stainsvc.cli.app import app
from stainsvc.service.config import Config, load_config
from stainsvc_worker.supervisor import _STOP_SECONDS

TOP = Path(__file__).parents[2]
DEPLOY = TOP / "deploy"
UNITS = ["stainsvc.service", "stainsvc-worker.service"]


def text_of(name):
    return (DEPLOY / name).read_text(encoding="utf-8")


def parse(name, *arguments):
    """Raises unless stainsvc has this command and these options."""
    get_command(app).commands[name].make_context(name, list(arguments)).close()


def installed(name):
    return shutil.which(name) or pytest.skip(f"needs {name}")


def test_the_example_settings_load_with_their_commented_lines_too(tmp_path):
    assert load_config(DEPLOY / "stainsvc.toml").retention_days is None
    (tmp_path / "all.toml").write_text(re.sub(r"(?m)^# (\w+ = )", r"\1", text_of("stainsvc.toml")))
    assert load_config(tmp_path / "all.toml").retention_days


@pytest.mark.parametrize("name", UNITS)
def test_a_unit_runs_a_real_command_and_lets_it_stop(name):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read_string(text_of(name))
    service, settings = unit["Service"], tomllib.loads(text_of("stainsvc.toml"))
    parse(*shlex.split(service["ExecStart"])[1:])
    assert service.getint("TimeoutStopSec") > 2 * _STOP_SECONDS
    assert service["ReadWritePaths"] == settings["output"]
    assert f"/var/lib/{service['StateDirectory']}" == settings["home"]


@pytest.mark.parametrize("name", UNITS)
def test_systemd_accepts_a_unit(name, tmp_path):
    (tmp_path / name).write_text(text_of(name).replace("/opt/stainsvc/bin/stainsvc", sys.executable))
    done = subprocess.run([installed("systemd-analyze"), "verify", tmp_path / name], capture_output=True, text=True)
    assert (done.returncode, name in done.stderr) == (0, False), done.stderr


def test_the_image_is_given_every_package_and_nothing_else():
    copied = {name for line in re.findall(r"(?m)^COPY ([^-].*) \S+$", text_of("Dockerfile")) for name in line.split()}
    assert copied == set(re.findall(r"(?m)^!(.*)$", (TOP / ".dockerignore").read_text()))
    assert all((TOP / name).exists() for name in copied)
    folders = tomllib.loads((TOP / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]["find"]["where"]
    assert {"stainsvc" if folder == "." else folder for folder in folders} <= copied
    parse(*json.loads(re.search(r"(?m)^CMD (.*)", text_of("Dockerfile"))[1]))


def test_compose_has_no_default_password_and_publishes_only_on_loopback(tmp_path):
    command = [installed("docker-compose"), "-f", DEPLOY / "compose.yaml", "--env-file", os.devnull, "--profile", "gpu"]
    needed = {"POSTGRES_PASSWORD": "a", "REDIS_PASSWORD": "b", "SLIDES_DIR": tmp_path, "OUTPUT_DIR": tmp_path}

    def resolve(**changed):
        environment = os.environ | {name: str(value) for name, value in (needed | changed).items()}
        return subprocess.run([*command, "config", "--format", "json"], env=environment, capture_output=True)

    assert all(resolve(**{name: ""}).returncode for name in needed)
    services = json.loads(resolve().stdout)["services"]
    assert [port["host_ip"] for service in services.values() for port in service.get("ports", [])] == ["127.0.0.1"]
    for name in ("api", "worker", "gpu-worker"):
        parse(*services[name]["command"])
        assert {key.removeprefix("STAINSVC_").lower() for key in services[name]["environment"]} <= {
            *Config.model_fields
        }
