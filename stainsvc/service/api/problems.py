"""Errors as HTTP answers."""

import json
import logging

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from stainsvc.base.errors import StainsvcError
from stainsvc.base.logs import log
from stainsvc.base.text import readable
from stainsvc.service.views.base import PROBLEMS

EXPECTED = (StainsvcError, RequestValidationError, HTTPException)

_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "2"}}
_REFUSALS = {
    400: ("usage", "The body is not JSON that can be read. Check its encoding, its depth and its numbers."),
    404: ("not_found", "There is nothing at this address. /docs lists what there is."),
    405: ("usage", "This address does not take that method. /docs lists those it does."),
}


def problem(status: int, kind: str, detail: str) -> Response:
    body = json.dumps({"kind": kind, "detail": readable(detail)})
    return Response(body, status, _HEADERS.get(status), "application/json")


async def answer(_: Request, error: Exception) -> Response:
    response = problem(*explain(error))
    if isinstance(error, HTTPException):
        response.headers.update(error.headers or {})
    return response


def explain(error: Exception) -> tuple[int, str, str]:
    """The status, the kind and one line. An error that was not expected is logged."""
    if isinstance(error, RequestValidationError):
        return 422, "usage", _first_mistake(error)
    if isinstance(error, HTTPException):
        return error.status_code, *_REFUSALS.get(error.status_code, ("usage", error.detail))
    for kind, (family, status) in PROBLEMS.items():
        if isinstance(error, family):
            return status, kind, str(error)
    log("request_crashed", logging.ERROR, error=error)
    return 500, "internal", "The service ran into a fault of its own. Its log says where."


def _first_mistake(error: RequestValidationError) -> str:
    """Without the value, which may be huge."""
    mistake = error.errors()[0]
    if mistake["type"] == "json_invalid":
        return f"The body is not valid JSON ({mistake['ctx']['error']}, at character {mistake['loc'][-1]})."
    place = ".".join(map(str, mistake["loc"][1:] or mistake["loc"]))
    if mistake["type"] == "extra_forbidden":
        return f"'{place}' is not known here. /docs lists what is."
    return f"{place}: {mistake['msg'].removeprefix('Value error, ')}."
