"""Running the real `stainsvc` command."""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager

import psutil


def command_line(*arguments):
    return [sys.executable, "-m", "stainsvc", *map(str, arguments)]


def run(*arguments, env=None, **options):
    """The finished process. No test may ever see a traceback."""
    environment = os.environ | {"PYTHONUTF8": "1"} | (env or {})
    process = subprocess.run(
        command_line(*arguments), capture_output=True, encoding="utf-8", env=environment, timeout=120, **options
    )
    assert "Traceback" not in process.stderr, process.stderr
    return process


@contextmanager
def caught_normalizing(source, out, threads, written):
    """A run that has written a file matching `written` under `out`."""
    command = command_line("normalize", source, "-o", out, "--threads", threads)
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            while not any(out.glob(written)):
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.002)
            yield process
        finally:
            if process.poll() is None:
                process.kill()


def json_lines(process):
    return [json.loads(line) for line in process.stdout.splitlines()]
