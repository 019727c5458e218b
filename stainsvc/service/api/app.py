"""The application: its routes, behind the gate."""

from fastapi import Depends, FastAPI, Response
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from fastapi_offline import FastAPIOffline

from stainsvc.base.errors import UnavailableError
from stainsvc.base.version import VERSION
from stainsvc.catalog import places
from stainsvc.service.api import admin, drift, installation, jobs, metrics, models, qc, qupath, reviews, templates
from stainsvc.service.api.gate import CATALOG_AWAY, ApiGate
from stainsvc.service.api.parameters import TheService
from stainsvc.service.api.problems import EXPECTED, answer, problem
from stainsvc.service.context import Service
from stainsvc.service.views.base import MAX_BATCH, MAX_BODY_BYTES, MAX_PAGE, PREFIX, Problem

_DESCRIPTION = (
    "Stain normalization for whole pathology slides. A body may have "
    f"{MAX_BODY_BYTES:,} bytes, a batch {MAX_BATCH} jobs and a page {MAX_PAGE:,} items."
)


def create_app(service: Service) -> FastAPI:
    app = FastAPIOffline(
        title="stainsvc",
        version=VERSION,
        description=_DESCRIPTION,
        redoc_url=None,
        static_url="/docs/static",
        swagger_ui_parameters={"validatorUrl": None},  # its badge would call out to the internet
        generate_unique_id_function=lambda route: route.name,
        exception_handlers=dict.fromkeys((*EXPECTED, Exception), answer),
    )
    app.state.service = service
    app.add_middleware(ApiGate, service=service)
    app.get("/healthz", tags=["service"])(check_health)
    for routes in (jobs, reviews, qc, drift, templates, models, qupath, installation, metrics, admin):
        app.include_router(
            routes.router,
            prefix=PREFIX,
            dependencies=[Depends(HTTPBearer(auto_error=False))],  # only tells the docs; the gate checks it
            responses={"default": {"model": Problem, "description": "What went wrong."}},
        )
    return app


def check_health(service: TheService) -> Response:
    """200 while the catalog answers, and 503 otherwise. It needs no token."""
    try:
        with service.catalog.reading() as connection:
            places.known_roots(connection)
    except UnavailableError:
        return problem(503, "unavailable", CATALOG_AWAY)
    return JSONResponse({"status": "ok"})
