"""Listening on a port."""

import socket
import sys

import uvicorn
from starlette.types import Receive, Scope, Send

from stainsvc.base.errors import UnavailableError, describe
from stainsvc.service.api.app import create_app
from stainsvc.service.api.gate import PUBLIC
from stainsvc.service.context import Service
from stainsvc.service.pages.app import create_pages

_LAST_ANSWERS_SECONDS = 5
# Longer than clients and proxies keep an idle connection (httpx 5, nginx 60), or one is reused just as it is closed.
_IDLE_SECONDS = 75
_LOOPBACK_OF = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def listen(host: str, port: int) -> socket.socket:
    """Connections wait from now on, until a server takes over the socket. Port 0 is any free one."""
    listener = None
    try:
        # With the protocol named, asyncio turns off Nagle's algorithm, which would add 40 ms to each answer.
        family, kind, protocol, _, address = socket.getaddrinfo(
            host, port, type=socket.SOCK_STREAM, proto=socket.IPPROTO_TCP
        )[0]
        listener = socket.socket(family, kind, protocol)
        if sys.platform != "win32":  # there, this would let two servers share the port
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
        listener.listen()
    except (OSError, UnicodeError) as error:
        if listener:
            listener.close()
        remedy = "Stop what is using it, or choose another with --port or --host."
        raise UnavailableError(f"Cannot listen on {host} port {port} ({describe(error)}). {remedy}") from None
    return listener


def address_of(listener: socket.socket) -> str:
    """The URL by which this machine reaches it."""
    host, port = listener.getsockname()[:2]
    host = _LOOPBACK_OF.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def create_server(service: Service) -> uvicorn.Server:
    """On the main thread, its `run` ends at SIGTERM or Ctrl-C, and then raises that signal again."""
    api, pages = create_app(service), create_pages(service)

    async def either(scope: Scope, receive: Receive, send: Send) -> None:
        await (api if scope["path"].startswith(("/api/", *PUBLIC)) else pages)(scope, receive, send)

    config = uvicorn.Config(
        either,
        log_config=None,
        access_log=False,  # it would show queries, which hold paths and references
        server_header=False,
        lifespan="off",
        ws="none",
        timeout_keep_alive=_IDLE_SECONDS,
        timeout_graceful_shutdown=_LAST_ANSWERS_SECONDS,
    )
    return uvicorn.Server(config)
