"""Checking an installation, without changing it."""

import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from urllib.parse import unquote

from stainsvc.base.errors import StainsvcError, describe
from stainsvc.base.units import counted, format_bytes
from stainsvc.base.version import SOFTWARE
from stainsvc.catalog import models, origins, places, promotions, workers
from stainsvc.catalog.database import Catalog
from stainsvc.catalog.location import Location
from stainsvc.catalog.migrating import Schema, require_current, schema_of
from stainsvc.catalog.models import StoredModel
from stainsvc.learning.devices import require_torch
from stainsvc.learning.transform import NetworkNormalizer
from stainsvc.methods.registry import find_method
from stainsvc.service.broker import Broker
from stainsvc.service.config import Config
from stainsvc.service.doctor import host_checks
from stainsvc.service.doctor.findings import Finding, Status
from stainsvc.service.storage import Storage, output_folders
from stainsvc.service.tracing import routes_of

PATIENCE_SECONDS = 8
"""For each of two rounds of checks. A dead share or a frozen server never answers."""

_PASSWORD = re.compile(r"://[^:/@]*:(.+)@|[?&]password=([^&]+)")

_Check = tuple[str, str, Callable[[], Iterable[Finding]]]
"""Its name, what it waits for, and the function."""


@dataclass
class _Folders:
    """What the first round of checks learns, for the second."""

    configured: dict[str, Path] = field(default_factory=dict)
    registered: dict[str, Path] = field(default_factory=dict)
    written_to: list[Location] = field(default_factory=list)
    """By the latest job: a worker's settings need not name an output folder."""


def examine(config: Config) -> list[Finding]:
    folders = _Folders()
    findings = _run_all(
        [
            ("settings", "the settings", partial(_check_settings, config, folders)),
            ("database", "the database", partial(_check_catalog, config, folders)),
            ("broker", "the broker", partial(_check_broker, config)),
            ("gpu", "the GPU driver", partial(host_checks.check_gpus, config)),
            ("plugins", "a plugin", host_checks.check_plugins),
            ("token", str(config.home), partial(host_checks.check_token_file, config)),
        ]
    )
    findings += _run_all(_storage_checks(config, folders))
    return [finding._replace(message=_without_passwords(finding.message, config)) for finding in findings]


def _check_settings(config: Config, folders: _Folders) -> Iterator[Finding]:
    folders.configured = Storage(config, {}).configured
    yield Finding("settings", Status.OK, f"valid, with the home {config.home}")


def _check_catalog(config: Config, folders: _Folders) -> Iterator[Finding]:
    with closing(Catalog(config.catalog_url)) as catalog:
        if schema_of(catalog) is Schema.EMPTY:
            yield Finding("database", Status.WARNING, f"{catalog} has no catalog yet. `stainsvc serve` creates it.")
            return
        require_current(catalog, create=False)
        with catalog.reading() as connection:
            folders.registered = places.known_roots(connection)
            folders.written_to = [
                route.output for job in origins.latest_jobs(connection, 1) for route in routes_of(job)
            ]
            alive = workers.alive(connection)
            kept, incomplete = models.versions.where(connection), models.incomplete(connection)
            current = {each.model for each in promotions.current(connection)}
    yield Finding("database", Status.OK, f"{catalog} is up to date")
    if others := sorted({worker.software for worker in alive} - {SOFTWARE}):
        message = f"Some run {' and '.join(others)}, but this is {SOFTWARE}. Run one release on every machine."
        yield Finding("workers", Status.FAILED, message)
    elif alive:
        busy = sum(worker.job_id is not None for worker in alive)
        counts = f"{sum(worker.has_gpu for worker in alive)} with a GPU, {busy} busy"
        yield Finding("workers", Status.OK, f"{counted(len(alive), 'worker')} of {SOFTWARE}, {counts}")
    else:
        yield Finding("workers", Status.WARNING, "None is running. Start `stainsvc serve` or `stainsvc worker`.")
    if kept:
        size = format_bytes(sum(stored.file_bytes for stored in kept))
        summary = Finding("models", Status.OK, f"{counted(len(kept), 'version')} of {size}, {len(current)} current")
        yield from list(_model_problems(kept, incomplete, current, config.workers > 0)) or [summary]


def _model_problems(
    kept: list[StoredModel], incomplete: list[StoredModel], current: set[str | None], runs_workers: bool
) -> Iterator[Finding]:
    for stored in incomplete:
        yield Finding(
            "models", Status.FAILED, f"A part of {stored.reference} is lost. Restore a backup of the catalog."
        )
    for stored in (each for each in kept if not each.retired_at):
        try:
            if issubclass(find_method(stored.method), NetworkNormalizer):
                require_torch()
        except StainsvcError as error:
            status = Status.FAILED if stored.reference in current and runs_workers else Status.WARNING
            yield Finding("models", status, f"{stored.reference} cannot run on this machine. {error}")


def _check_broker(config: Config) -> Iterator[Finding]:
    if config.broker_url:
        with closing(Broker(config, "doctor")) as broker:
            broker.check()
    # The embedded one is not asked, since that would create it, and a queue in it.
    yield Finding("broker", Status.OK, "Redis answers" if config.broker_url else "embedded, so it needs no server")


def _storage_checks(config: Config, folders: _Folders) -> list[_Check]:
    """Touches no folder itself, since that may hang."""
    outputs, configured, registered = output_folders(config), folders.configured, folders.registered
    if registered and not config.output and config.output_folder not in registered.values():
        outputs.remove(config.output_folder)  # the server was given another, as a flag
        configured = {name: path for name, path in configured.items() if path != config.output_folder}
    roots = {name: path for name, path in registered.items() if path not in configured.values()} | configured
    outputs += sorted({roots[root] / path for root, path in folders.written_to if root in roots} - set(outputs))
    checks: list[_Check] = [
        ("root", str(path), partial(host_checks.check_root, name, path))
        for name, path in roots.items()
        # The catalog also remembers roots that were given up, which only the server's settings can tell apart.
        if path not in outputs and (name in configured or not config.watch)
    ]
    return checks + [("output", str(folder), partial(host_checks.check_output, folder)) for folder in outputs]


def _run_all(checks: list[_Check]) -> list[Finding]:
    """Side by side, on threads that are left behind if they hang."""
    results: dict[int, list[Finding]] = {}

    def run(index: int) -> None:
        name, _, check = checks[index]
        try:
            results[index] = list(check())
        except StainsvcError as error:
            results[index] = [Finding(name, Status.FAILED, str(error))]
        except Exception as error:  # noqa: BLE001 - the other checks still count
            message = f"Cannot be checked ({describe(error)}). Check its settings and permissions."
            results[index] = [Finding(name, Status.FAILED, message)]

    threads = [threading.Thread(target=run, args=[index], daemon=True) for index in range(len(checks))]
    deadline = time.monotonic() + PATIENCE_SECONDS
    for thread in threads:
        thread.start()
    findings = []
    for index, (name, subject, _) in enumerate(checks):
        threads[index].join(max(deadline - time.monotonic(), 0))
        silence = f"No answer from {subject} in {PATIENCE_SECONDS:g} seconds. Check that it is up and reachable."
        findings += results.get(index, [Finding(name, Status.FAILED, silence)])
    return findings


def _without_passwords(message: str, config: Config) -> str:
    """A library that splits an address at a mark in its password may quote a piece of that as a host or port."""
    for url in filter(None, (config.database_url, config.broker_url)):
        for match in _PASSWORD.finditer(url):
            pieces = re.split(r"[@:/?#]", unquote(match[1] or match[2]))
            for piece in filter(None, pieces if len(pieces) > 1 else []):
                message = re.sub(rf"(?<!\w){re.escape(piece)}(?!\w)", "***", message, flags=re.IGNORECASE)
    return message
