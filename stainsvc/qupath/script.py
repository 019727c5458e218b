"""The script for QuPath's menu, put together from the files in groovy/."""

import sys
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from stainsvc.base.choices import DEFAULT_METHOD
from stainsvc.base.errors import UsageError
from stainsvc.base.files import write_atomically
from stainsvc.base.version import SOFTWARE
from stainsvc.qupath.project import Project

FILE_NAME = "Normalize stains.groovy"
WITHOUT_QUPATH = ("basics", "service_runner", "command_runner", "round_trip")
"""The parts that need only Groovy and Gson."""
PARTS = (*WITHOUT_QUPATH, "screens", "open_project", "main")

_HEADING = f"""// Normalizes the stains of a project's images, and adds the results with their annotations.
// Choose Run > Run to start. For QuPath 0.5 and later.
//
// Written by {SOFTWARE}. `stainsvc qupath install-script` replaces it.
"""


def assemble(parts: Sequence[str] = PARTS) -> str:
    lines = [
        line
        for part in parts
        for line in (files(__package__) / "groovy" / f"{part}.groovy").read_text(encoding="utf-8").splitlines()
    ]
    imports = sorted({line for line in lines if line.startswith("import ")})
    command = ", ".join(map(_literal, [sys.executable, "-P", "-m", "stainsvc"]))
    constants = [f"final INSTALLED_COMMAND = [{command}]", f"final DEFAULT_METHOD = {_literal(DEFAULT_METHOD)}"]
    return "\n".join([_HEADING, *imports, "", *constants, *(line for line in lines if line not in imports), ""])


def script_folders(project: Path | None, folder: Path | None) -> list[tuple[Path, str]]:
    """Each with its place in the Automate menu. Raises UsageError if QuPath has no user folder."""
    if project and folder:
        raise UsageError("Give either a project or --to.")
    if project:
        return [(Project.load(project).folder / "scripts", "Project scripts")]
    if folder:
        return [(folder, "Shared scripts, once that menu is set to this folder")]
    users = Path.home() / "QuPath"
    if not (versions := sorted(version for version in users.glob("v[0-9]*") if version.is_dir())):
        remedy = "Name a project, or give a folder with --to."
        raise UsageError(f"QuPath has no user folder in {users} yet. {remedy}")
    return [(version / "scripts", "User scripts") for version in versions]


def install(folder: Path) -> Path:
    write_atomically(folder / FILE_NAME, assemble().encode())
    return folder / FILE_NAME


def _literal(text: str) -> str:
    """In single quotes, where Groovy evaluates nothing. It reads \\u even after a backslash, so those are octal."""
    return "'" + text.replace("\\", r"\134").replace("'", r"\'").replace("\n", r"\n") + "'"
