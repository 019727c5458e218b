"""The doctor's checks of this machine: folders, GPUs, plugins and the token file."""

import os
import shutil
import stat
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from stainsvc.base.errors import describe, one_line
from stainsvc.base.files import write_flushed
from stainsvc.base.units import format_bytes
from stainsvc.methods.registry import AUGMENTERS, list_plugins
from stainsvc.service.config import Config
from stainsvc.service.doctor.findings import Finding, Status
from stainsvc.service.home import TOKEN_FILE

LOW_SPACE_BYTES = 10e9  # about five gigapixel slides as Zarr

_GPU_SECONDS = 6


def check_root(name: str, path: Path) -> Iterator[Finding]:
    try:
        with os.scandir(path) as entries:
            is_empty = next(entries, None) is None
    except OSError as error:
        problem = f"{path} cannot be read ({describe(error)}). Mount it, check its permissions"
        yield Finding("root", Status.FAILED, f"{problem}, or give its place on this machine as --root {name}=DIR.")
        return
    if is_empty:
        yield Finding("root", Status.WARNING, f"{name} is {path}, which is empty. If it is a share, mount it.")
    else:
        yield Finding("root", Status.OK, f"{name} is {path}, which is readable")


def check_output(folder: Path) -> Iterator[Finding]:
    """Does what publishing does, in a folder that it then removes."""
    try:
        nearest = next(path for path in (folder, *folder.parents) if path.exists())
        with tempfile.TemporaryDirectory(prefix=".stainsvc_doctor-", dir=nearest) as trial:
            draft = Path(trial, "draft")
            draft.mkdir()
            write_flushed(draft / "chunk", b"stainsvc")
            draft.rename(draft.with_name("final"))
        free = shutil.disk_usage(nearest).free
    except OSError as error:
        remedy = "Check its mount, permissions and free space."
        yield Finding(
            "output", Status.FAILED, f"{folder} cannot be written and renamed in ({describe(error)}). {remedy}"
        )
        return
    if nearest != folder:
        yield Finding("output", Status.WARNING, f"{folder} does not exist yet. If it is a share, mount it.")
    elif free < LOW_SPACE_BYTES:
        yield Finding("output", Status.WARNING, f"{folder} has only {format_bytes(free)} free. Make room.")
    else:
        yield Finding("output", Status.OK, f"{folder} is writable, renames work, and {format_bytes(free)} are free")


def check_gpus(config: Config) -> Iterator[Finding]:
    """Through the driver's own program, since starting CUDA in this process could hang or crash it."""
    names, absence = [], "none found"
    if program := shutil.which("nvidia-smi"):
        try:
            command = [program, "--query-gpu=name", "--format=csv,noheader"]
            done = subprocess.run(command, capture_output=True, errors="replace", timeout=_GPU_SECONDS)
            names = [] if done.returncode else done.stdout.splitlines()
            absence = f"none is usable ({one_line(done.stdout + done.stderr)})"
        except (OSError, subprocess.TimeoutExpired) as error:
            absence = f"none is usable ({describe(error)})"
    if missing := [index for index in config.gpus if index >= len(names)]:
        yield Finding("gpu", Status.WARNING, f"GPU {missing[0]} is not there. Correct `gpus`, or check the driver.")
    else:
        found = ", ".join(f"{index}: {name.strip()}" for index, name in enumerate(names))
        found += "; set `gpus` for workers to use them" if names and not config.gpus else ""
        yield Finding("gpu", Status.OK, found or f"{absence}; networks run on the CPU")


def check_plugins() -> Iterator[Finding]:
    plugins = list_plugins()
    if working := [plugin.name for plugin in plugins if plugin.normalizer]:
        yield Finding("plugins", Status.OK, ", ".join(working))
    elif not plugins:
        yield Finding("plugins", Status.FAILED, "No method is installed. Install stainsvc again.")
    for plugin in [*plugins, *list_plugins(AUGMENTERS)]:
        if plugin.problem:
            message = f"'{plugin.name}' did not load ({plugin.problem}). Repair or uninstall {plugin.package}."
            yield Finding("plugins", Status.FAILED, message)


def check_token_file(config: Config) -> Iterator[Finding]:
    path = config.home / TOKEN_FILE
    if not path.exists():
        yield Finding("token", Status.OK, f"there is no {path}; the server's first start writes it")
    elif sys.platform == "win32":
        yield Finding("token", Status.OK, f"{path} exists; its access list is not checked")
    elif (mode := stat.S_IMODE(path.stat().st_mode)) & 0o077:
        yield Finding("token", Status.FAILED, f"{path} is open to other users (mode {mode:o}). Run `chmod 600` on it.")
    else:
        yield Finding("token", Status.OK, f"{path} is private")
