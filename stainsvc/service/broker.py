"""Celery, used for one thing: telling workers to look for work.

The catalog is the truth, so a message carries nothing. One that is lost is sent again by the sweep, and one
too many finds nothing to do.
"""

import hashlib
import logging
import os
import sqlite3
import threading
from functools import partial

from celery import Celery
from filelock import FileLock
from kombu.transport import sqlalchemy as sql_transport

from stainsvc.base.errors import UnavailableError, UsageError, describe
from stainsvc.base.logs import log
from stainsvc.catalog.messages import prune_delivered
from stainsvc.service.config import Config

TASK = "stainsvc.look_for_work"

_TIMEOUT_SECONDS = 5
_MOST_AT_ONCE = 64  # messages


class QuickSqlTransport(sql_transport.Transport):  # type: ignore[misc]
    polling_interval = 0.1  # kombu refuses this as an option, and its own second would delay every job


class Broker:
    def __init__(self, config: Config, catalog_uid: str) -> None:
        self._file = None if config.broker_url else config.home / "broker.db"
        self.app = Celery("stainsvc", set_as_current=False)
        self.app.conf.update(
            task_default_queue=f"stainsvc-{catalog_uid}",  # two services may share a Redis
            task_ignore_result=True,
            accept_content=["json"],
            task_acks_late=True,  # with a multiplier of 1, a busy worker then takes no message meant for an idle one
            worker_prefetch_multiplier=1,
            worker_enable_remote_control=False,
            worker_hijack_root_logger=False,
            worker_redirect_stdouts=False,
            broker_connection_max_retries=None,
            broker_connection_retry_on_startup=True,
        )
        if self._file:
            # The address only tells this file from others: Celery would take a path apart at ; ? # and %.
            url = f"sqlite:///{hashlib.sha256(os.fsencode(self._file)).hexdigest()}"
            options: dict[str, object] = {
                "creator": partial(sqlite3.connect, self._file, timeout=30, check_same_thread=False)
            }
            # With the usual "sqla+" before the address, kombu would ignore this.
            self.app.conf.broker_transport = f"{__name__}:{QuickSqlTransport.__name__}"
        elif str(config.broker_url).startswith(("redis://", "rediss://", "redis+socket://")):
            url = str(config.broker_url)
            options = {"socket_timeout": _TIMEOUT_SECONDS, "socket_connect_timeout": _TIMEOUT_SECONDS}
            # Otherwise an acknowledgement is a call to Redis, and a worker whose call fails never listens again.
            options["ack_emulation"] = False
        else:
            raise UsageError("broker_url must be a Redis address, such as redis://HOST:6379/0.")
        # Not `broker_url`, which another program's CELERY_BROKER_URL would outweigh.
        self.app.conf.update(broker_read_url=url, broker_write_url=url, broker_transport_options=options)
        self._wanted = 0
        self._sender: threading.Thread | None = None
        self._lock = threading.Lock()
        self._failing = False

    def wake(self, count: int = 1) -> None:
        """Returns at once, even if the broker is down or frozen."""
        with self._lock:
            self._wanted = min(self._wanted + count, _MOST_AT_ONCE)
            if self._wanted and self._sender is None:
                self._sender = threading.Thread(target=self._send_wanted, name="stainsvc-wake", daemon=True)
                self._sender.start()

    def create(self) -> None:
        """Make the embedded broker's tables, which kombu cannot safely do from two processes at once."""
        if self._file:
            with FileLock(self._file.with_suffix(".lock")):
                self.check()

    def check(self) -> None:
        """Raises UnavailableError unless the broker answers."""
        try:
            with self.app.connection_for_write() as connection:
                connection.ensure_connection(max_retries=0)
                connection.default_channel.queue_declare(self.app.conf.task_default_queue)
        except Exception as error:  # kombu lets each transport's own errors through
            raise UnavailableError(f"The broker is unavailable ({describe(error)}). Check broker_url.") from error

    def prune(self) -> None:
        if self._file:
            prune_delivered(self._file)

    def close(self) -> None:
        if sender := self._sender:
            sender.join(_TIMEOUT_SECONDS)
        self.app.close()

    def _send_wanted(self) -> None:
        while True:
            with self._lock:
                count, self._wanted = self._wanted, 0
                if not count:
                    self._sender = None
                    return
            try:
                with self.app.connection_for_write() as connection:
                    connection.ensure_connection(max_retries=0)
                    for _ in range(count):
                        self.app.send_task(TASK, connection=connection, retry=False)
                self._failing = False
            except Exception as error:  # noqa: BLE001 - the sweep sends it again
                if not self._failing:
                    log("broker_unavailable", logging.WARNING, error=error)
                self._failing = True
