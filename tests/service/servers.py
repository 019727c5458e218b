"""Private PostgreSQL and Redis servers, on free loopback ports."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import psutil
import pytest


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=60):
    """The first true value of `condition()`. The limit only ends a test that has already gone wrong."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still waiting after {seconds} s")
        time.sleep(0.05)
    return value


def program(name):
    """Debian keeps PostgreSQL's programs off the path. A missing one skips the test, except in CI."""
    folders = [os.environ["PATH"], *map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))]
    if found := shutil.which(name, path=os.pathsep.join(folders)):
        return found
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {name}")


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Redis:
    """Without persistence, so a restart empties it."""

    def __init__(self):
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}/0"
        self._program = program("redis-server")

    def start(self):
        command = [self._program, "--port", str(self.port), "--bind", "127.0.0.1", "--save", ""]
        self.process = psutil.Popen(command, stdout=subprocess.DEVNULL)
        wait_for(lambda: listens(self.port))

    def stop(self):
        self.process.kill()
        self.process.wait()


class Postgres:
    def __init__(self):
        self.port = free_port()
        self._numbers, self._reused = itertools.count(), None
        self._user = {"user": "postgres"} if hasattr(os, "geteuid") and os.geteuid() == 0 else {}  # it refuses root
        program("initdb")
        self._folder = Path(tempfile.mkdtemp(prefix="stainsvc-postgres-"))
        if self._user:
            shutil.chown(self._folder, "postgres")
        self._run("initdb", "--auth=trust", "--username=test", "--encoding=UTF8", "--no-sync", "--pgdata=.")

    def start(self):
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories='' -c fsync=off"
        self._run("pg_ctl", "start", "--wait", "--pgdata=.", "--log=log", "--options", options)

    def stop(self):
        """Abruptly, as in a crash."""
        self._run("pg_ctl", "stop", "--wait", "--pgdata=.", "--mode=immediate")

    def remove(self):
        shutil.rmtree(self._folder)

    def new_database(self):
        name = f"catalog{next(self._numbers)}"
        self._run("createdb", "--host=127.0.0.1", f"--port={self.port}", "--username=test", name)
        return f"postgresql://test@127.0.0.1:{self.port}/{name}"

    def emptied_database(self):
        """Always the same one. A new one would be some 300 files to copy, and later to remove."""
        import psycopg

        self._reused = self._reused or self.new_database()
        with psycopg.connect(self._reused) as connection:
            others = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
            connection.execute(f"SELECT pg_terminate_backend(pid) {others}")
            connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
        return self._reused

    def _run(self, name, *arguments):
        subprocess.run(
            [program(name), *arguments], cwd=self._folder, check=True, stdout=subprocess.DEVNULL, **self._user
        )
