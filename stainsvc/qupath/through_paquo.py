"""What only QuPath itself can do, where one is installed.

Importing paquo starts a Java machine, which hangs any process that is forked later. So it gets a process of its own.
"""

import json
import subprocess
import sys
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from stainsvc.base.errors import StainsvcError, UsageError
from stainsvc.qupath.project import Project

ANSWER = "stainsvc-answer "
"""Starts the one line of the process's output that is not QuPath's log."""


def check_available() -> None:
    """Raises UsageError."""
    try:
        _ask({"task": "check"})
    except StainsvcError as error:
        raise UsageError(str(error)) from error


def export_annotations(project: Project, files: Mapping[int, str]) -> None:
    """Write the saved annotations of each entry, by id, as GeoJSON."""
    _ask({"task": "export", "project": str(project.file), "files": dict(files)})


def complete(project: Project) -> int:
    """Give our entries in a closed project what they still lack. Returns how many there were."""
    return int(_ask({"task": "complete", "project": str(project.file)}))


def _ask(request: dict[str, Any]) -> Any:
    if find_spec("paquo") is None:
        raise UsageError('This needs paquo, which is under the GPL. Install it with: pip install "stainsvc[paquo]"')
    command = [sys.executable, "-P", "-m", "stainsvc.qupath.paquo_process"]
    ended = subprocess.run(command, input=json.dumps(request), capture_output=True, text=True, errors="replace")
    for line in ended.stdout.splitlines():
        if line.startswith(ANSWER):
            return json.loads(line.removeprefix(ANSWER))
    cause = ended.stderr.strip().rpartition("\n")[2] or f"status {ended.returncode}"
    raise StainsvcError(f"QuPath failed, through paquo ({cause}). Check that PAQUO_QUPATH_DIR names its folder.")
