"""What every request passes through: who is asking, then the limit on its size, and afterwards the log."""

import logging
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from stainsvc.base.errors import UnavailableError
from stainsvc.base.logs import log
from stainsvc.catalog import tokens
from stainsvc.service.api.problems import problem
from stainsvc.service.context import Service
from stainsvc.service.views.base import MAX_BODY_BYTES

CATALOG_AWAY = "The catalog is unavailable. Check the database."  # without its address: anyone may get this answer
UNKNOWN_TOKEN = "The token is unknown or revoked. `stainsvc token create` makes a new one."
PUBLIC = ("/healthz", "/docs", "/openapi.json")

_TOO_LARGE = f"A body may have {MAX_BODY_BYTES:,} bytes at most. Send smaller batches."


class Gate(ABC):
    """The caller's token is left in `request.state.token`."""

    headers: Mapping[str, str] = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
    """For each answer that does not have its own."""

    def __init__(self, app: ASGIApp, service: Service) -> None:
        self._app, self.service = app, service

    @abstractmethod
    def is_unchecked(self, path: str) -> bool: ...

    @abstractmethod
    def check_caller(self, request: Request) -> Response | None:
        """A refusal, if there is one. It runs on a thread, before the body is read."""

    @abstractmethod
    def check_body(self, request: Request, body: bytes) -> Response | None: ...

    @abstractmethod
    def refuse(self, request: Request, status: int, kind: str, detail: str) -> Response: ...

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, request = time.perf_counter(), Request(scope, receive)

        async def send_and_log(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in self.headers.items():
                    MutableHeaders(scope=message).setdefault(name, value)
                _log_request(request, message["status"], time.perf_counter() - started)
            await send(message)

        if self.is_unchecked(scope["path"]):
            return await self._app(scope, receive, send_and_log)
        try:
            refusal = await run_in_threadpool(self.check_caller, request)
            body = None if refusal else await _read_body(request)
        except UnavailableError:
            refusal, body = self.refuse(request, 503, "unavailable", CATALOG_AWAY), None
        except ClientDisconnect:
            return None
        if body is None:
            refusal = refusal or self.refuse(request, 413, "usage", _TOO_LARGE)
        if refusal := refusal or self.check_body(request, body or b""):
            return await refusal(scope, receive, send_and_log)
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return await self._app(scope, replay, send_and_log)


class ApiGate(Gate):
    """Takes bearer tokens only. A cookie counts for nothing here, so no other site can make a browser use the API."""

    def is_unchecked(self, path: str) -> bool:
        return path.startswith(PUBLIC)

    def check_caller(self, request: Request) -> Response | None:
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            return problem(401, "access", "A token is needed. Send the header 'Authorization: Bearer TOKEN'.")
        with self.service.catalog.reading() as connection:
            request.state.token = tokens.find(connection, secret.strip())
        return None if request.state.token else problem(401, "access", UNKNOWN_TOKEN)

    def check_body(self, request: Request, body: bytes) -> None:
        MutableHeaders(scope=request.scope)["content-type"] = "application/json"  # all we take, whatever `curl -d` says

    def refuse(self, request: Request, status: int, kind: str, detail: str) -> Response:
        return problem(status, kind, detail)


async def _read_body(request: Request) -> bytes | None:
    """None as soon as it is known to be too large."""
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        return None
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            return None
    return bytes(body)


def _log_request(request: Request, status: int, seconds: float) -> None:
    """By the name of its route, since a path or a query can hold anything."""
    level = logging.DEBUG if request.method in ("GET", "HEAD") and status < 400 else logging.INFO
    route = getattr(request.scope.get("route"), "name", None)
    log("request", level, route=route, status=status, seconds=round(seconds, 4))
