"""Routes for templates. `stainsvc template` adds and retires them."""

from fastapi import APIRouter, Response

from stainsvc.catalog import templates
from stainsvc.catalog.templates import StoredTemplate
from stainsvc.service.api.parameters import TheService
from stainsvc.service.views import Page

router = APIRouter(tags=["templates"])

_BYTES = "application/octet-stream"


@router.get("/templates")
def list_templates(service: TheService) -> Page[StoredTemplate]:
    """Every version of each, retired ones included."""
    with service.catalog.reading() as connection:
        return Page(items=templates.list_all(connection))


@router.get("/templates/{reference}")
def show_template(reference: str, service: TheService) -> StoredTemplate:
    """By NAME@VERSION, or by NAME for its current version."""
    with service.catalog.reading() as connection:
        return templates.find(connection, reference, retired_too=True)


@router.get("/templates/{reference}/file", response_class=Response, responses={200: {"content": {_BYTES: {}}}})
def download_template(reference: str, service: TheService) -> Response:
    """The file that `stainsvc normalize --template` takes."""
    with service.catalog.reading() as connection:
        template = templates.load(connection, templates.find(connection, reference, retired_too=True))
    return Response(template.to_bytes(), media_type=_BYTES)
