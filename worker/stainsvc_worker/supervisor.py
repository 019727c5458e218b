"""Keeping one process running for each GPU or share of the cores, and accounting for those that die."""

import json
import logging
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from stainsvc.base.chores import repeating
from stainsvc.base.errors import UnavailableError
from stainsvc.base.logs import log
from stainsvc.base.threads import available_cores
from stainsvc.catalog import queue, workers
from stainsvc.service.context import Service
from stainsvc_worker.pulse import STUCK

_STOP_SECONDS = 20
_NO_GPU = "-1"  # on Windows, an empty variable is no variable
_WINDOWS_FAULTS = 0xC0000000  # exit statuses from here on
_RESTART_SECONDS = 2  # the least time between starts, for a process that cannot even start


@dataclass
class _Slot:
    gpu: int | None
    threads: int
    name: str = ""
    process: subprocess.Popen[bytes] | None = None
    started_at: float = float("-inf")


@contextmanager
def supervising(service: Service) -> Iterator[None]:
    """Run the configured worker processes until the block ends, then let each hand back its part and stop."""
    config = service.config
    gpus: list[int | None] = [*config.gpus] or [None] * config.workers
    slots = [_Slot(gpu, config.threads or max(1, available_cores() // len(gpus))) for gpu in gpus]

    def tend() -> None:
        for slot in slots:
            if slot.process and slot.process.poll() is not None:
                _bury(service, slot, slot.process)
            if slot.process is None and time.monotonic() - slot.started_at >= _RESTART_SECONDS:
                _start(service, slot)

    try:
        with repeating("supervisor", 0.1, tend):
            yield
    finally:
        _stop(service, slots)


def _start(service: Service, slot: _Slot) -> None:
    slot.name, slot.started_at = f"{socket.gethostname()}-{secrets.token_hex(3)}", time.monotonic()
    facts = {"name": slot.name, "threads": slot.threads, "device": "cpu" if slot.gpu is None else f"cuda:{slot.gpu}"}
    config = service.config.model_dump(mode="json", exclude_unset=True, exclude={"webhooks", "token"})
    # This process never touches CUDA, and each of the others sees only its own GPU.
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": _visible_device(slot.gpu)}
    command = [sys.executable, "-P", "-m", "stainsvc_worker.process"]  # -P: import nothing from the current folder
    # Apart from the terminal, so that Ctrl-C reaches only this process, which then stops the others in good order.
    slot.process = subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        env=environment,
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )
    if slot.process.stdin:
        slot.process.stdin.write(json.dumps({"worker": facts, "config": config}).encode() + b"\n")
        slot.process.stdin.flush()


def _visible_device(gpu: int | None) -> str:
    """An index counts among the GPUs that a scheduler has given this process."""
    if gpu is None:
        return _NO_GPU
    given = os.environ.get("CUDA_VISIBLE_DEVICES")
    return str(gpu) if given is None else dict(enumerate(given.split(","))).get(gpu) or _NO_GPU


def _bury(service: Service, slot: _Slot, process: subprocess.Popen[bytes]) -> None:
    _close_input(process)
    slot.process = None
    fate = _fate(process.returncode, service.config.stall_seconds)
    log("worker_ended", logging.WARNING if process.returncode else logging.INFO, worker=slot.name, fate=fate)
    with suppress(UnavailableError), service.catalog.writing() as connection:  # its lease then runs out instead
        queue.abandon(connection, slot.name, f"its worker {fate}")
        workers.remove(connection, slot.name)


def _stop(service: Service, slots: list[_Slot]) -> None:
    running = [(slot, slot.process) for slot in slots if slot.process]
    for _, process in running:
        _close_input(process)
    deadline = time.monotonic() + _STOP_SECONDS
    for slot, process in running:
        try:
            process.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
        _bury(service, slot, process)


def _close_input(process: subprocess.Popen[bytes]) -> None:
    if process.stdin:
        with suppress(OSError):
            process.stdin.close()


def _fate(status: int, stall_seconds: float) -> str:
    if status == STUCK:
        return f"was stuck, making no progress for up to {stall_seconds:g} seconds"
    if status >= _WINDOWS_FAULTS:
        return f"crashed in native code (0x{status:X})"
    if status >= 0:
        return f"exited with status {status}"
    name = signal.Signals(-status).name
    if name in ("SIGTERM", "SIGINT", "SIGHUP"):
        return f"was stopped ({name})"
    return (
        "was killed, perhaps for lack of memory (SIGKILL)" if name == "SIGKILL" else f"crashed in native code ({name})"
    )
