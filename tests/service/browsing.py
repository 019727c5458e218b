"""A site's pages, over HTTP and in headless Chromium."""

import os
import re
import shutil
from contextlib import contextmanager

import httpx
import pytest

_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


class Visitor(httpx.Client):
    """Keeps cookies and follows redirects, as a browser does."""

    def __init__(self, url, token=None):
        super().__init__(base_url=url, trust_env=False, timeout=60, follow_redirects=True)
        if token:
            self.proof = re.search(r'name="proof" value="(\w+)"', self.post("/sign-in", data={"token": token}).text)[1]

    def send_form(self, path, **fields):
        return self.post(path, data={"proof": self.proof, **fields})


@contextmanager
def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program, args=_FLAGS) as browser:
        yield browser


@contextmanager
def tab(browser, url, token=None):
    """A laptop's window. A script's error, a breach of the content policy or a request to another host fails it."""
    faults = []
    with browser.new_context(base_url=url, viewport={"width": 1366, "height": 768}) as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda request: request.url.startswith((url, "data:")) or faults.append(request.url))
        if token:
            context.request.post("/sign-in", form={"token": token}, max_redirects=0)
        yield page
    assert not faults, faults
