"""Running the real `stainsvc` command."""

import json
import os
import subprocess
import sys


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


def json_lines(process):
    return [json.loads(line) for line in process.stdout.splitlines()]
