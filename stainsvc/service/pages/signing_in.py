"""Signing in, by the link that `serve` prints or with a token, and signing out."""

from fastapi import APIRouter, Request, Response

from stainsvc.catalog import sign_ins, tokens
from stainsvc.catalog.tokens import Token
from stainsvc.service.api.parameters import TheService
from stainsvc.service.context import Service
from stainsvc.service.pages.cookies import SIGN_IN, read_cookie, write_cookie
from stainsvc.service.pages.frame import Form, redirect, render

router = APIRouter()

_SPENT_LINK = f"That link was used already, or is over {sign_ins.LINK_MINUTES} minutes old. Sign in with a token."
_BAD_TOKEN = "That token is unknown or revoked. Check that all of it was copied."


@router.get("/sign-in")
def show_sign_in(request: Request, service: TheService, code: str = "", next: str = "/") -> Response:
    if code:
        with service.catalog.writing() as connection:
            token = sign_ins.use_link(connection, code)
        if token:
            return _begin(request, service, token, next)
    if request.state.token:
        return redirect(request, next)
    return render(request, "sign_in.html", 401 if code else 200, next=next, problem=code and _SPENT_LINK)


@router.post("/sign-in")
def sign_in(request: Request, service: TheService, form: Form) -> Response:
    with service.catalog.reading() as connection:
        token = tokens.find(connection, form.get("token", "").strip())
    if token is None:
        return render(request, "sign_in.html", 401, next=form.get("next", "/"), problem=_BAD_TOKEN)
    return _begin(request, service, token, form.get("next", "/"))


@router.post("/sign-out")
def sign_out(request: Request, service: TheService) -> Response:
    with service.catalog.writing() as connection:
        sign_ins.end(connection, read_cookie(request, service, SIGN_IN))
    response = redirect(request, "/sign-in", "You are signed out.")
    write_cookie(request, response, SIGN_IN, "")
    return response


def _begin(request: Request, service: Service, token: Token, then: str) -> Response:
    with service.catalog.writing() as connection:
        sign_ins.end(connection, read_cookie(request, service, SIGN_IN))
        secret = sign_ins.begin(connection, token)
    response = redirect(request, then)
    write_cookie(request, response, SIGN_IN, secret)
    return response
