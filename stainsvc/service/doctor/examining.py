"""Running all checks side by side, so that one which hangs holds up no other."""

import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from urllib.parse import unquote

from stainsvc.base.errors import StainsvcError, describe
from stainsvc.service.broker import Broker
from stainsvc.service.config import Config
from stainsvc.service.doctor import host_checks
from stainsvc.service.doctor.catalog_checks import Folders, check_catalog
from stainsvc.service.doctor.findings import Finding, Status
from stainsvc.service.storage import Storage, output_folders

PATIENCE_SECONDS = 8
"""For each of two rounds of checks. A dead share or a frozen server never answers."""

_PASSWORD = re.compile(r"://[^:/@]*:(.+)@|[?&]password=([^&]+)")

_Check = tuple[str, str, Callable[[], Iterable[Finding]]]
"""Its name, what it waits for, and the function."""


def examine(config: Config) -> list[Finding]:
    folders = Folders()
    findings = _run_all(
        [
            ("settings", "the settings", partial(_check_settings, config, folders)),
            ("database", "the database", partial(check_catalog, config, folders)),
            ("broker", "the broker", partial(_check_broker, config)),
            ("gpu", "the GPU driver", partial(host_checks.check_gpus, config)),
            ("plugins", "a plugin", host_checks.check_plugins),
            ("token", str(config.home), partial(host_checks.check_token_file, config)),
        ]
    )
    findings += _run_all(_storage_checks(config, folders))
    return [finding._replace(message=_without_passwords(finding.message, config)) for finding in findings]


def _check_settings(config: Config, folders: Folders) -> Iterator[Finding]:
    folders.configured = Storage(config, {}).configured
    yield Finding("settings", Status.OK, f"valid, with the home {config.home}")


def _check_broker(config: Config) -> Iterator[Finding]:
    if config.broker_url:
        with closing(Broker(config, "doctor")) as broker:
            broker.check()
    # The embedded one is not asked, since that would create it, and a queue in it.
    yield Finding("broker", Status.OK, "Redis answers" if config.broker_url else "embedded, so it needs no server")


def _storage_checks(config: Config, folders: Folders) -> list[_Check]:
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
