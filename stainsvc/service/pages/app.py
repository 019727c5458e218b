"""The pages as an application, behind their gate."""

import asyncio

from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from stainsvc.service.api.problems import EXPECTED, explain
from stainsvc.service.context import Service
from stainsvc.service.pages import (
    assets,
    labs,
    looks,
    models,
    pictures,
    queue,
    review,
    signing_in,
    slide,
    submitting,
    templates,
    trying,
)
from stainsvc.service.pages.frame import error_page
from stainsvc.service.pages.gate import PageGate


def create_pages(service: Service) -> ASGIApp:
    app = FastAPI(openapi_url=None, exception_handlers=dict.fromkeys((*EXPECTED, Exception), _show_error))
    app.state.service, app.state.tile_turns = service, asyncio.Semaphore(pictures.TILES_AT_ONCE)
    for module in (
        assets,
        pictures,
        queue,
        review,
        slide,
        submitting,
        trying,
        signing_in,
        labs,
        looks,
        models,
        templates,
    ):
        app.include_router(module.router)
    return PageGate(app, service)  # around it, so that the page for a crash has the gate's headers too


async def _show_error(request: Request, error: Exception) -> Response:
    status, _, detail = explain(error)
    return error_page(request, status, "There is no such page." if isinstance(error, HTTPException) else detail)
