"""Who may see a page, and which requests may change something."""

import hmac
from collections.abc import Mapping
from urllib.parse import parse_qsl, urlencode

from starlette.datastructures import ImmutableMultiDict
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from stainsvc.catalog import sign_ins
from stainsvc.service.api.gate import Gate
from stainsvc.service.pages.cookies import SIGN_IN, read_cookie
from stainsvc.service.pages.frame import address, error_page

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)
_MOST_FIELDS = 2000
_NOT_OURS = (
    "That form is out of date, or came from another site, so nothing was changed. Reload the page and try again."
)


class PageGate(Gate):
    """Leaves a form's fields in `request.state.form`, and what each form must carry in `request.state.proof`."""

    headers: Mapping[str, str] = {
        **Gate.headers,
        "Content-Security-Policy": _POLICY,
        "Cross-Origin-Opener-Policy": "same-origin",
        "Cross-Origin-Resource-Policy": "same-origin",
        "Referrer-Policy": "same-origin",
    }

    def is_unchecked(self, path: str) -> bool:
        return path.startswith("/static/")

    def check_caller(self, request: Request) -> Response | None:
        if _changes(request) and _is_from_elsewhere(request):
            return self.refuse(request, 403, "access", _NOT_OURS)
        request.state.token = None
        if secret := read_cookie(request, self.service, SIGN_IN):
            request.state.proof = hmac.new(secret.encode(), b"form", "sha256").hexdigest()
            with self.service.catalog.reading() as connection:
                request.state.token = sign_ins.find(connection, secret)
        if request.state.token or request.scope["path"] == "/sign-in":
            return None
        if _changes(request) or request.scope["path"].startswith("/pictures/"):
            return self.refuse(request, 401, "access", "You are not signed in, or no longer. Sign in and try again.")
        wanted = address(request)
        return RedirectResponse("/sign-in" if wanted == "/" else f"/sign-in?{urlencode({'next': wanted})}", 303)

    def check_body(self, request: Request, body: bytes) -> Response | None:
        if not _changes(request):
            return None
        try:
            request.state.form = form = ImmutableMultiDict(parse_qsl(body.decode(), max_num_fields=_MOST_FIELDS))
        except ValueError:
            return self.refuse(request, 400, "usage", f"A form must be UTF-8, with {_MOST_FIELDS:,} fields at most.")
        if request.scope["path"] == "/sign-in" or hmac.compare_digest(
            form.get("proof", "").encode(), request.state.proof.encode()
        ):
            return None
        return self.refuse(request, 403, "access", _NOT_OURS)

    def refuse(self, request: Request, status: int, kind: str, detail: str) -> Response:
        return error_page(request, status, detail)


def _changes(request: Request) -> bool:
    return request.method not in ("GET", "HEAD")


def _is_from_elsewhere(request: Request) -> bool:
    """Another port of this host counts too, though browsers send it our cookies."""
    if site := request.headers.get("sec-fetch-site"):  # sent only to loopback, and over TLS
        return site != "same-origin"
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("host")
