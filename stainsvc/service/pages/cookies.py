"""Cookies that no script can read, and that no form on another site sends."""

from urllib.parse import quote, unquote

from starlette.requests import Request
from starlette.responses import Response

from stainsvc.service.context import Service

SIGN_IN = "sign-in"
NOTICE = "notice"


def read_cookie(request: Request, service: Service, purpose: str) -> str:
    return unquote(request.cookies.get(_name(service, purpose), ""))


def write_cookie(request: Request, response: Response, purpose: str, value: str) -> None:
    """It lasts until the browser is closed. An empty value removes it."""
    response.set_cookie(
        _name(request.app.state.service, purpose),
        quote(value, safe=""),
        max_age=None if value else 0,
        secure="https" in (request.scope["scheme"], request.headers.get("x-forwarded-proto")),
        httponly=True,
        samesite="lax",  # with strict, a link to a slide from another system would ask to sign in again
    )


def _name(service: Service, purpose: str) -> str:
    """Browsers do not keep the cookies of two ports apart."""
    return f"stainsvc-{service.uid[:8]}-{purpose}"
