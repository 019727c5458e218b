"""One installation of the service, with its folders, its settings file and its processes."""

import json
import os
import subprocess

import psutil
import pytest

from stainsvc.catalog import jobs, workers
from stainsvc.service.config import FILE_NAME, load_config
from stainsvc.service.context import Service
from stainsvc.service.jobs.submitting import submit
from stainsvc.service.orders import Submission
from tests.command import command_line
from tests.service.servers import free_port, wait_for

embedded_only = pytest.mark.parametrize("site", ["embedded"], indirect=True)
servers_only = pytest.mark.parametrize("site", ["servers"], indirect=True)


class Site:
    """`slides` is its storage root, and `out` its output folder."""

    def __init__(self, folder, **settings):
        self.folder = folder
        self.home, self.slides, self.out = folder / "home", folder / "slides", folder / "out"
        for path in (self.home, self.slides, self.out):
            path.mkdir(exist_ok=True)
        self.log = folder / "log"
        self.service, self._processes, self._settings = None, [], {}
        self.configure(roots=[str(self.slides)], output=str(self.out), port=free_port(), **settings)

    def configure(self, **settings):
        """Add to the settings file, and reopen `service` with it."""
        self._settings |= settings
        lines = [f"{name} = {_toml(value)}" for name, value in self._settings.items()]
        (self.home / FILE_NAME).write_text("\n".join(lines), encoding="utf-8")
        if self.service:
            self.service.__exit__()
        self.service = Service(load_config(home=self.home), create=True)
        self.service.register_roots()
        self.service.broker.create()
        self.url = f"http://127.0.0.1:{self.service.config.port}"

    def start(self, *arguments, env=None):
        """A long-running command, such as `worker` or `serve`, which logs to `log`."""
        with self.log.open("ab") as log:
            command = command_line(*arguments, "--home", self.home)
            process = psutil.Popen(
                command, stdout=log, stderr=log, stdin=subprocess.DEVNULL, env=os.environ | (env or {})
            )
        self._processes.append(process)
        return process

    def start_workers(self, count=1, *arguments, env=None):
        before = len(self.workers())
        supervisor = self.start("worker", "--workers", count, *arguments, env=env)
        wait_for(lambda: len(self.workers()) >= before + count)
        return supervisor

    def workers(self):
        with self.service.catalog.reading() as connection:
            return workers.alive(connection)

    def submit(self, slide, **fields):
        """The new job's id."""
        return submit(self.service, [Submission(slide=str(slide), **fields)], "test")[0].job.id

    def job(self, job_id):
        with self.service.catalog.reading() as connection:
            return jobs.get(connection, job_id)

    def ended(self, job_id):
        return wait_for(lambda: (job := self.job(job_id)).state.has_ended and job)

    def path(self, location):
        return self.service.storage.path_of(location)

    def close(self):
        for process in self._processes:
            kill_tree(process)
        self.service.__exit__()


def kill_tree(process):
    if process.poll() is None:
        process.suspend()  # so that it starts no more
        for each in [*process.children(recursive=True), process]:
            each.kill()
    process.wait()


def _toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name} = {_toml(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_toml, value)) + "]"
    return json.dumps(str(value) if isinstance(value, os.PathLike) else value, ensure_ascii=False)
