"""Routes for templates."""

from typing import Annotated

from fastapi import APIRouter, Response
from pydantic import Field

from stainsvc.catalog import templates
from stainsvc.catalog.templates import StoredTemplate
from stainsvc.service.api.parameters import BYTES, Admin, Asked, TheService
from stainsvc.service.storage import slide_in_a_root
from stainsvc.service.template_shelf import make_template
from stainsvc.service.views.base import Page

router = APIRouter(tags=["templates"])

MAX_SLIDES = 24


class NewTemplate(Asked):
    name: str = Field(max_length=64)
    slides: list[Annotated[str, Field(min_length=1, max_length=4096)]] = Field(
        min_length=1, max_length=MAX_SLIDES, description="Each an absolute path in a storage root, or ROOT/PATH."
    )
    force: bool = Field(False, description="Go ahead although they would make a poor template.")


@router.get("/templates")
def list_templates(service: TheService) -> Page[StoredTemplate]:
    """Every version of each, retired ones included."""
    with service.catalog.reading() as connection:
        return Page(items=templates.versions.where(connection))


@router.post("/templates", status_code=201)
def add_template(new: NewTemplate, service: TheService, actor: Admin) -> StoredTemplate:
    """Make one from slides, as the next version of a name. The answer comes once each has been read in full."""
    templates.versions.check_name(new.name)
    paths = list(dict.fromkeys(slide_in_a_root(service.storage, given)[0].path for given in new.slides))
    template, provenance = make_template(paths, service.config.threads, force=new.force)
    with service.catalog.writing() as connection:
        return templates.add(connection, new.name, template, provenance, actor)


@router.post("/templates/{reference}/retire")
def retire_template(reference: str, service: TheService, actor: Admin) -> StoredTemplate:
    """Bar a version from new jobs."""
    with service.catalog.writing() as connection:
        stored = templates.versions.find_to_retire(connection, reference)
        templates.versions.retire(connection, stored, actor)
    return show_template(stored.reference, service)


@router.get("/templates/{reference}")
def show_template(reference: str, service: TheService) -> StoredTemplate:
    """By NAME@VERSION, or by NAME for its newest version in use."""
    with service.catalog.reading() as connection:
        return templates.versions.find(connection, reference, retired_too=True)


@router.get("/templates/{reference}/file", response_class=Response, responses={200: {"content": {BYTES: {}}}})
def download_template(reference: str, service: TheService) -> Response:
    """The file that `stainsvc normalize --template` takes."""
    with service.catalog.reading() as connection:
        content = templates.content_of(connection, templates.versions.find(connection, reference, retired_too=True))
    return Response(content, media_type=BYTES)
