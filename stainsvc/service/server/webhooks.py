"""Telling the configured addresses of ended jobs, reviews and drift, at least once. docs/api.md has the messages."""

import hashlib
import hmac
import json
import logging
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import httpx

from stainsvc.base.chores import repeating
from stainsvc.base.logs import log
from stainsvc.base.version import VERSION
from stainsvc.catalog import jobs, notices
from stainsvc.catalog.database import now
from stainsvc.catalog.jobs import JobRecord
from stainsvc.catalog.notices import Notice
from stainsvc.service.config import Webhook
from stainsvc.service.context import Service

_POLL_SECONDS = 0.25
_TIMEOUT_SECONDS = 10
_CLAIM_SECONDS = 4 * _TIMEOUT_SECONDS  # after this, a delivery whose server was killed is made again
_LONGEST_PAUSE_SECONDS = 900
_GIVE_UP_DAYS = 4  # outlasts a long weekend


@contextmanager
def notifying(service: Service) -> Iterator[None]:
    """Deliver until the block ends. Each address has its own thread, so a slow one delays no other."""
    # By a hash, since an address may hold a secret.
    webhooks = {service.catalog.key_for("webhook", str(each.url)): each for each in service.config.webhooks}
    with service.catalog.writing() as connection:
        notices.keep_only(connection, list(webhooks))
    ended = threading.Event()
    with ExitStack() as stack:
        stack.enter_context(repeating("notices", _POLL_SECONDS, partial(_address_new, service, list(webhooks))))
        for number, (key, webhook) in enumerate(webhooks.items(), 1):
            # The system's certificates, which a hospital's own authority is among; but no proxy or .netrc.
            http = httpx.Client(trust_env=False, verify=ssl.create_default_context(), timeout=_TIMEOUT_SECONDS)
            courier = _Courier(service, stack.enter_context(http), webhook, key, number)
            stack.enter_context(repeating(f"webhook-{number}", _POLL_SECONDS, partial(courier.deliver_due, ended)))
        stack.callback(ended.set)
        yield


def _address_new(service: Service, webhooks: list[str]) -> None:
    with service.catalog.reading() as connection:  # so that an idle service never writes
        if not notices.any_new(connection):
            return
    with service.catalog.writing() as connection:
        notices.address_new(connection, webhooks)


class _Courier:
    def __init__(self, service: Service, http: httpx.Client, webhook: Webhook, key: str, number: int) -> None:
        self._service, self._http, self._webhook, self._key, self._number = service, http, webhook, key, number

    def deliver_due(self, ended: threading.Event) -> None:
        catalog = self._service.catalog
        while not ended.is_set():
            with catalog.reading() as connection:
                notice = notices.next_due(connection, self._key)
            if notice is None:
                return
            with catalog.writing() as connection:
                is_ours = notices.claim(connection, notice, _CLAIM_SECONDS)
                job = jobs.get(connection, notice.job_id) if notice.job_id else None
            if is_ours and not self._deliver(notice, job):
                return  # a receiver that is down gets a few tries a second, however long its backlog

    def _deliver(self, notice: Notice, job: JobRecord | None) -> bool:
        failure = self._post(notice, job)
        is_last = (now() - notice.at).days >= _GIVE_UP_DAYS
        with self._service.catalog.writing() as connection:
            if failure and not is_last:
                notices.postpone(connection, notice, min(2**notice.attempts, _LONGEST_PAUSE_SECONDS))
            else:
                notices.remove(connection, notice)
        action = "webhook_sent" if not failure else "webhook_given_up" if is_last else "webhook_failed"
        level = logging.WARNING if failure else logging.INFO
        log(action, level, webhook=self._number, job=notice.job_id, attempt=notice.attempts + 1, why=failure)
        return not failure

    def _post(self, notice: Notice, job: JobRecord | None) -> str | None:
        """Why it failed, if it did."""
        delivery, timestamp = f"{self._service.uid}-{notice.id}", int(time.time())
        body = json.dumps(_message(delivery, notice, job)).encode()
        secret = self._webhook.secret.get_secret_value().encode()
        signature = hmac.new(secret, f"{timestamp}.".encode() + body, hashlib.sha256).hexdigest()
        headers = {
            "Content-Type": "application/json",
            "User-Agent": f"stainsvc/{VERSION}",
            "Stainsvc-Delivery": delivery,
            "Stainsvc-Timestamp": str(timestamp),
            "Stainsvc-Signature": f"sha256={signature}",
        }
        try:  # streamed, so that the answer's body, which could be endless, is never read
            with self._http.stream(
                "POST", str(self._webhook.url), content=body, headers=headers, follow_redirects=False
            ) as response:
                return None if response.is_success else f"status {response.status_code}"
        except httpx.HTTPError as error:
            return type(error).__name__


def _message(delivery: str, notice: Notice, job: JobRecord | None) -> dict[str, object]:
    """Without the job's paths and its error, which hold the file's name."""
    message = {"delivery": delivery, "event": notice.event, "at": notice.at.isoformat(), **notice.detail}
    if job is None:
        return message
    verdict = job.verdict if job.ended_at and job.ended_at <= notice.at else None  # else it has been run again since
    return message | {"job": job.id, "verdict": verdict, "reference": job.reference, "lab": job.lab}
