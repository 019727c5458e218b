"""Routes for templates."""

from typing import Annotated

from fastapi import APIRouter, BackgroundTasks, Response
from pydantic import Field

from stainsvc.catalog import templates
from stainsvc.service.api.parameters import BYTES, Admin, Asked, TheService
from stainsvc.service.storage import slide_in_a_root
from stainsvc.service.template_shelf import add_fingerprints, make_template
from stainsvc.service.views.base import Page
from stainsvc.service.views.models import Template

router = APIRouter(tags=["templates"])

MAX_SLIDES = 24


class NewTemplate(Asked):
    name: str = Field(max_length=64)
    slides: list[Annotated[str, Field(min_length=1, max_length=4096)]] = Field(
        min_length=1, max_length=MAX_SLIDES, description="Each an absolute path in a storage root, or ROOT/PATH."
    )
    force: bool = Field(False, description="Go ahead although they would make a poor template.")


@router.get("/templates")
def list_templates(service: TheService) -> Page[Template]:
    """Every version of each, retired ones included."""
    with service.catalog.reading() as connection:
        return Page(items=list(map(Template.model_validate, templates.versions.where(connection))))


@router.post("/templates", status_code=201)
def add_template(new: NewTemplate, service: TheService, actor: Admin, afterwards: BackgroundTasks) -> Template:
    """Make one from samples of slides, as the next version of a name. Their fingerprints follow once each is read."""
    templates.versions.check_name(new.name)
    stamps = dict(slide_in_a_root(service.storage, given) for given in new.slides)
    paths = [source.path for source in stamps]
    template, provenance = make_template(paths, service.config.threads, force=new.force, hashing=False)
    with service.catalog.writing() as connection:
        stored = templates.add(connection, new.name, template, provenance, actor)
    afterwards.add_task(add_fingerprints, service, stored, stamps)
    return Template.model_validate(stored)


@router.post("/templates/{reference}/retire")
def retire_template(reference: str, service: TheService, actor: Admin) -> Template:
    """Bar a version from new jobs."""
    with service.catalog.writing() as connection:
        stored = templates.versions.find_to_retire(connection, reference)
        templates.versions.retire(connection, stored, actor)
    return show_template(stored.reference, service)


@router.get("/templates/{reference}")
def show_template(reference: str, service: TheService) -> Template:
    """By NAME@VERSION, or by NAME for its newest version in use."""
    with service.catalog.reading() as connection:
        return Template.model_validate(templates.versions.find(connection, reference, retired_too=True))


@router.get("/templates/{reference}/file", response_class=Response, responses={200: {"content": {BYTES: {}}}})
def download_template(reference: str, service: TheService) -> Response:
    """The file that `stainsvc normalize --template` takes."""
    with service.catalog.reading() as connection:
        content = templates.content_of(connection, templates.versions.find(connection, reference, retired_too=True))
    return Response(content, media_type=BYTES)
