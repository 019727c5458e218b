"""What every request passes through: the token, then the limit on its size, and afterwards the log."""

import logging
import time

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
from stainsvc.service.views import MAX_BODY_BYTES

CATALOG_AWAY = "The catalog is unavailable. Check the database."  # without its address: anyone may get this answer


class Gate:
    """Paths that start with one of `public` need no token. For all others, it is left in `request.state.token`."""

    def __init__(self, app: ASGIApp, service: Service, public: tuple[str, ...]) -> None:
        self._app, self._service, self._public = app, service, public

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, request = time.perf_counter(), Request(scope, receive)

        async def send_and_log(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update({"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"})
                _log_request(request, message["status"], time.perf_counter() - started)
            await send(message)

        if scope["path"].startswith(self._public):
            return await self._app(scope, receive, send_and_log)
        if refusal := await run_in_threadpool(self._check_token, request):
            return await refusal(scope, receive, send_and_log)
        try:
            body = await _read_body(request)
        except ClientDisconnect:
            return None
        if body is None:
            refusal = problem(413, "usage", f"A body may have {MAX_BODY_BYTES:,} bytes at most. Send smaller batches.")
            return await refusal(scope, receive, send_and_log)
        MutableHeaders(scope=scope)["content-type"] = "application/json"  # all we take, whatever `curl -d` says
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return await self._app(scope, replay, send_and_log)

    def _check_token(self, request: Request) -> Response | None:
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            return problem(401, "access", "A token is needed. Send the header 'Authorization: Bearer TOKEN'.")
        try:
            with self._service.catalog.reading() as connection:
                request.state.token = tokens.find(connection, secret.strip())
        except UnavailableError:
            return problem(503, "unavailable", CATALOG_AWAY)
        if request.state.token is None:
            return problem(401, "access", "The token is unknown or revoked. `stainsvc token create` makes a new one.")
        return None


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
