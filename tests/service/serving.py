"""The API of a site, on a real socket."""

import threading
from contextlib import contextmanager

import httpx

from stainsvc.base.choices import Role
from stainsvc.catalog import tokens
from stainsvc.service.server.listening import create_server, listen
from stainsvc.service.server.starting import first_token, leave_address
from tests.service.servers import wait_for
from tests.service.site import Site

SET_UPS = ["embedded", "servers"]


@contextmanager
def shared_site(request, tmp_path_factory):
    """As the fixture `site`, for a fixture of wider scope whose parameters are SET_UPS."""
    urls = {}
    if request.param == "servers":
        database_url = request.getfixturevalue("postgres").new_database()
        urls = {"database_url": database_url, "broker_url": request.getfixturevalue("redis").url}
    site = Site(tmp_path_factory.mktemp("site"), **urls)
    try:
        yield site
    finally:
        site.close()


@contextmanager
def api_on_a_thread(site):
    """With no worker, so jobs stay queued. Yields an admin's HTTP client."""
    with listen("127.0.0.1", site.service.config.port) as listener:
        first_token(site.service)
        leave_address(site.service.config, site.url)
        server = create_server(site.service)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            with admin_of(site) as http:
                yield http
        finally:
            server.should_exit = True
            thread.join()


def start_server(site, *arguments):
    """A real process, once it answers."""
    before = site.log.read_text().count("Listening on") if site.log.exists() else 0
    process = site.start("serve", *arguments)
    wait_for(lambda: process.poll() is not None or site.log.read_text().count("Listening on") > before)
    assert process.poll() is None, site.log.read_text()
    assert httpx.get(f"{address_of(site)}/healthz", trust_env=False, timeout=60).status_code == 200
    return process


def address_of(site):
    return (site.home / "url").read_text().strip()


def admin_of(site):
    headers = bearer((site.home / "token").read_text())
    return httpx.Client(base_url=f"{address_of(site)}/api/v1", headers=headers, trust_env=False, timeout=60)


def new_token(site, name, role):
    with site.service.catalog.writing() as connection:
        return tokens.create(connection, name, Role(role), "test")


def bearer(secret):
    return {"Authorization": f"Bearer {secret}"}
