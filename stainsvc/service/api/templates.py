"""Routes for templates. `stainsvc template` adds and retires them."""

from fastapi import APIRouter, Response

from stainsvc.catalog import templates
from stainsvc.catalog.templates import StoredTemplate
from stainsvc.service.api.parameters import BYTES, TheService
from stainsvc.service.views import Page

router = APIRouter(tags=["templates"])


@router.get("/templates")
def list_templates(service: TheService) -> Page[StoredTemplate]:
    """Every version of each, retired ones included."""
    with service.catalog.reading() as connection:
        return Page(items=templates.list_all(connection))


@router.get("/templates/{reference}")
def show_template(reference: str, service: TheService) -> StoredTemplate:
    """By NAME@VERSION, or by NAME for its newest version in use."""
    with service.catalog.reading() as connection:
        return templates.find(connection, reference, retired_too=True)


@router.get("/templates/{reference}/file", response_class=Response, responses={200: {"content": {BYTES: {}}}})
def download_template(reference: str, service: TheService) -> Response:
    """The file that `stainsvc normalize --template` takes."""
    with service.catalog.reading() as connection:
        content = templates.content_of(connection, templates.find(connection, reference, retired_too=True))
    return Response(content, media_type=BYTES)
