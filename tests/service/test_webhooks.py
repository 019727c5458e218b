"""Webhooks, sent to a real receiver."""

import hashlib
import hmac
import json

from stainsvc.catalog import jobs, notices
from stainsvc.service.server import webhooks
from stainsvc.service.server.webhooks import notifying
from tests.service.receiving import SECRET
from tests.service.servers import wait_for


def send_to(site, receiver, *paths):
    site.configure(webhooks=[{"url": receiver.url + path, "secret": SECRET} for path in paths])


def end_a_job(site, slide):
    job_id = site.submit(slide, reference="H24-7")
    with site.service.catalog.writing() as connection:
        jobs.cancel(connection, job_id, "test")
    return job_id


def pending(site):
    with site.service.catalog.reading() as connection:
        return notices.count(connection)


def test_a_message_is_signed_and_retried_while_another_receiver_hangs(site, small, receiver, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", receiver.url)  # through it, a path would be a whole address
    monkeypatch.setenv("NO_PROXY", "")
    send_to(site, receiver, "/slow", "/flaky")
    job_id = end_a_job(site, small)
    with notifying(site.service):
        wait_for(lambda: len(receiver.received["/flaky"]) == 2)
        assert len(receiver.received["/slow"]) == 1
        receiver.go_on.set()
        wait_for(lambda: not pending(site))
    (_, first), (headers, body) = receiver.received["/flaky"]
    signed = f"{headers['Stainsvc-Timestamp']}.".encode() + body
    assert headers["Stainsvc-Signature"] == f"sha256={hmac.new(SECRET.encode(), signed, hashlib.sha256).hexdigest()}"
    expected = {"delivery": headers["Stainsvc-Delivery"], "job": job_id, "state": "cancelled", "reference": "H24-7"}
    assert json.loads(body).items() >= expected.items()
    assert first == body
    assert b"small" not in body


def test_a_redirect_is_a_failure_and_old_messages_are_given_up(site, small, receiver, monkeypatch):
    monkeypatch.setattr(webhooks, "_GIVE_UP_DAYS", 0)
    send_to(site, receiver, "/moved")
    end_a_job(site, small)
    with notifying(site.service):
        wait_for(lambda: not pending(site))
    assert list(receiver.received) == ["/moved"]


def test_nothing_is_kept_for_no_webhook(site, small):
    end_a_job(site, small)
    with site.service.catalog.writing() as connection:
        notices.address_new(connection, ["one that was removed"])
    end_a_job(site, small)
    assert pending(site) == 2
    with notifying(site.service):
        wait_for(lambda: not pending(site))
