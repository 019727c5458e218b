"""Finding a service, asking it, and raising its errors."""

import json
import os
import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import Any, BinaryIO, Self, TypeVar

import httpx
from pydantic import BaseModel, ValidationError

from stainsvc.base.errors import StainsvcError, UnavailableError, UsageError, describe
from stainsvc.service.home import ADDRESS_FILE, TOKEN_FILE, default_home
from stainsvc.service.views.base import PREFIX, PROBLEMS, Page, Problem

_View = TypeVar("_View", bound=BaseModel)
_TIMEOUT = httpx.Timeout(120, connect=5)  # seconds; the server looks at every slide of a batch before it answers
_LOOPBACK = ("127.0.0.1", "::1", "localhost")


class Requester:
    """What a client has besides its routes."""

    def __init__(
        self, url: str | None = None, token: str | None = None, *, home: str | os.PathLike[str] | None = None
    ) -> None:
        self._home = Path(home or os.environ.get("STAINSVC_HOME") or default_home()).expanduser()
        self._url = url or os.environ.get("STAINSVC_URL")
        host = self._base().host
        secret = (token or os.environ.get("STAINSVC_TOKEN") or self._from_home(TOKEN_FILE)).strip()
        if not (secret and secret.isascii() and secret.isprintable()):
            raise UsageError("That is not a token. Give one that `stainsvc token create` printed.")
        self._http = httpx.Client(
            headers={"Authorization": f"Bearer {secret}", "Content-Type": "application/json"},
            timeout=_TIMEOUT,
            verify=ssl.create_default_context(),  # the system's certificates, a hospital's own among them
            trust_env=host not in _LOOPBACK,  # a proxy cannot reach this machine's loopback
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def _pages(self, view: type[Page[_View]], path: str, query: dict[str, object]) -> Iterator[_View]:
        while True:
            page = self._ask(view, "GET", path, query=query)
            yield from page.items
            if page.next is None:
                return
            query["cursor"] = page.next

    def _ask(self, view: type[_View], method: str, path: str, **details: Any) -> _View:
        with self._request(method, path, **details) as response:
            try:
                return view.model_validate_json(response.read())
            except ValidationError:
                raise self._stranger(response) from None

    def _download(self, file: BinaryIO, path: str, query: Mapping[str, object] | None = None) -> None:
        with self._request("GET", path, query) as response:
            file.writelines(response.iter_bytes())

    @contextmanager
    def _request(
        self, method: str, path: str, query: Mapping[str, object] | None = None, body: object = None
    ) -> Iterator[httpx.Response]:
        params = {
            name: _as_text(value) if isinstance(value, os.PathLike) else str(value)
            for name, value in (query or {}).items()
            if value is not None
        }
        url = f"{str(self._base()).rstrip('/')}{PREFIX}{path}"
        try:
            content = None if body is None else json.dumps(body, ensure_ascii=False, default=_as_text).encode()
            with self._http.stream(method, url, params=params, content=content) as response:
                if not response.is_success:
                    raise self._error_in(response)
                yield response
        except UnicodeEncodeError as error:
            raise StainsvcError("A name is not valid Unicode, so it cannot be sent. Rename it.") from error
        except httpx.HTTPError as error:
            remedy = "Check that `stainsvc serve` is running."
            raise UnavailableError(f"No answer from {self._shown()} ({describe(error)}). {remedy}") from error

    def _error_in(self, response: httpx.Response) -> StainsvcError:
        try:
            problem = Problem.model_validate_json(response.read())
        except ValidationError:
            return self._stranger(response)
        return (PROBLEMS[problem.kind][0] if problem.kind in PROBLEMS else StainsvcError)(problem.detail)

    def _stranger(self, response: httpx.Response) -> StainsvcError:
        family = UnavailableError if response.is_server_error else StainsvcError  # a proxy, while the server restarts
        return family(f"{self._shown()} did not answer as stainsvc does (status {response.status_code}). Check it.")

    def _shown(self) -> httpx.URL:
        return self._base().copy_with(userinfo=b"")

    def _base(self) -> httpx.URL:
        """Read anew each time, since the server may have come back on another port."""
        address = self._url or self._from_home(ADDRESS_FILE)
        try:
            url = httpx.URL(address)
        except (httpx.InvalidURL, UnicodeError):
            url = httpx.URL()
        if url.scheme not in ("http", "https") or not url.host or not 0 <= (url.port or 0) <= 65535:
            raise UsageError(f"'{address}' is not the address of a service. Write it as http://HOST:PORT.")
        return url

    def _from_home(self, name: str) -> str:
        try:
            return (self._home / name).read_text(encoding="utf-8", errors="replace").strip()
        except OSError as error:
            raise UnavailableError(
                f"{self._home / name}: cannot be read ({describe(error)}). "
                f"Start `stainsvc serve`, check --home, or give --{name} or STAINSVC_{name.upper()}."
            ) from None


def _as_text(path: os.PathLike[str]) -> str:
    """With forward slashes, which a server on any system takes."""
    return PurePath(path).as_posix()
