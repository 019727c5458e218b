"""Routes that describe the service itself."""

from typing import Any

from fastapi import APIRouter

from stainsvc.catalog import places, watches, workers
from stainsvc.catalog.watches import WatchRecord
from stainsvc.catalog.workers import WorkerRecord
from stainsvc.methods import registry
from stainsvc.service.api.parameters import TheService
from stainsvc.service.views.base import Page, View

router = APIRouter(tags=["service"])


class Plugin(View):
    name: str
    package: str
    summary: str
    options: dict[str, Any]
    """The JSON schema of each."""
    error: str | None
    """Why it did not load."""
    kind: str
    """method or augmenter."""
    needs_model: bool
    training_options: dict[str, Any] | None
    """Null unless it can be trained."""
    presets: dict[str, dict[str, Any]]


class Lab(View):
    name: str
    scanners: list[str]


@router.get("/plugins")
def list_plugins() -> Page[Plugin]:
    """The methods and augmenters that are installed on the server."""
    plugins = [*registry.list_plugins(), *registry.list_plugins(registry.AUGMENTERS)]
    return Page(items=[Plugin(**plugin.details()) for plugin in plugins])


@router.get("/workers")
def list_workers(service: TheService) -> Page[WorkerRecord]:
    """Those that are alive, on any machine."""
    with service.catalog.reading() as connection:
        return Page(items=workers.alive(connection))


@router.get("/watches")
def list_watches(service: TheService) -> Page[WatchRecord]:
    """How each watched folder did in its last scan."""
    with service.catalog.reading() as connection:
        return Page(items=watches.list_all(connection))


@router.get("/labs")
def list_labs(service: TheService) -> Page[Lab]:
    """Each that a job or a model has named."""
    with service.catalog.reading() as connection:
        return Page(items=[Lab(name=name, scanners=each) for name, each in places.list_labs(connection).items()])
