"""What every page is made with: the layout around it, its forms, and the way back after a change."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, NamedTuple
from urllib.parse import quote, urlencode

from fastapi import Depends, Request
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup
from starlette.datastructures import ImmutableMultiDict
from starlette.responses import HTMLResponse, RedirectResponse, Response

from stainsvc.base.choices import Role
from stainsvc.base.text import readable
from stainsvc.base.units import counted, format_bytes
from stainsvc.base.version import SOFTWARE
from stainsvc.catalog import drift_alerts, reviews
from stainsvc.catalog.database import Connection
from stainsvc.service.pages import wording
from stainsvc.service.pages.assets import asset_url
from stainsvc.service.pages.cookies import NOTICE, read_cookie, write_cookie
from stainsvc.service.pages.standing import standing, title, trouble


class Section(NamedTuple):
    name: str
    path: str
    pending: Callable[[Connection], int] | None = None
    """Counts what there needs someone's attention."""
    role: Role = Role.READ


SECTIONS = (
    Section("Queue", "/"),
    Section("Review", "/review", reviews.count_pending),
    Section("Try", "/try", role=Role.SUBMIT),
    Section("Labs", "/labs", drift_alerts.count_open),
    Section("Templates", "/templates"),
    Section("Models", "/models"),
)

_LONGEST_NOTICE = 300  # characters; a cookie holds 4 kB
_OWN_ADDRESS = re.compile(r"/(?![/\\])[!-~]*")
_HEADINGS = {
    401: "Sign in first",
    403: "Not allowed",
    404: "Not found",
    409: "That cannot be done now",
    500: "Something went wrong",
    503: "Not available just now",
}


async def _form(request: Request) -> Any:
    return request.state.form


Fields = ImmutableMultiDict[str, str]
Form = Annotated[Fields, Depends(_form)]
"""What was posted, without the fields that were left blank."""


def render(request: Request, template: str, status: int = 200, /, **values: object) -> Response:
    """`template` is in html/, and extends "layout.html". Do not call this inside a transaction."""
    service, counts = request.app.state.service, {}
    if request.state.token:
        with service.catalog.reading() as connection:
            counts = {section.name: section.pending(connection) for section in SECTIONS if section.pending}
    notice = read_cookie(request, service, NOTICE)[:_LONGEST_NOTICE]
    response = _page(request, template, status, {"counts": counts, "notice": notice, **values})
    if notice:
        write_cookie(request, response, NOTICE, "")
    return response


def error_page(request: Request, status: int, detail: str) -> Response:
    """It needs no catalog."""
    values = {"heading": _HEADINGS.get(status, "That did not work"), "detail": detail, "status": status}
    return _page(request, "error.html", status, {"counts": {}, "notice": "", **values})


def redirect(request: Request, to: str, notice: str = "") -> Response:
    """The answer to a form. The next page shows `notice`, which the browser stores, so it should name no slide."""
    response = RedirectResponse(to if _OWN_ADDRESS.fullmatch(to) else "/", 303)
    if notice:
        write_cookie(request, response, NOTICE, notice[:_LONGEST_NOTICE])
    return response


def address(request: Request) -> str:
    """Its path and query."""
    query = request.scope["query_string"].decode("latin-1")
    return quote(request.scope["path"]) + (f"?{query}" if query else "")


def link(path: str, /, **query: object) -> str:
    """Values that are None or empty are left out, and a list is repeated."""
    given = {name: value for name, value in query.items() if value not in (None, "", [])}
    return f"{path}?{urlencode(given, doseq=True, errors='backslashreplace')}" if given else path


def _page(request: Request, template: str, status: int, values: dict[str, object]) -> Response:
    token = getattr(request.state, "token", None)
    proof = Markup('<input type="hidden" name="proof" value="{}">').format(request.state.proof) if token else ""
    common = {"token": token, "proof": proof, "here": address(request)}
    common["may"] = lambda role: bool(token and token.role.includes(Role(role)))
    page = _TEMPLATES.get_template(template).render(common | values)
    return HTMLResponse(page.encode(errors="backslashreplace"), status)


_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("html")),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals |= {"asset": asset_url, "link": link, "sections": SECTIONS, "software": SOFTWARE}
_TEMPLATES.filters |= {"readable": readable, "counted": counted, "bytes": format_bytes}
_TEMPLATES.filters |= {"moment": wording.moment, "duration": wording.duration, "actor": wording.actor}
_TEMPLATES.filters |= {"standing": standing, "title_of": title, "trouble": trouble}
