"""The catalog's templates, and making one from slides."""

from typing import Annotated

from fastapi import APIRouter, BackgroundTasks, Query, Request, Response

from stainsvc.base.choices import State, Verdict
from stainsvc.base.errors import InputError, UsageError
from stainsvc.catalog import search
from stainsvc.service.api import templates
from stainsvc.service.api.parameters import Admin, TheService
from stainsvc.service.api.templates import MAX_SLIDES, NewTemplate
from stainsvc.service.context import Service
from stainsvc.service.jobs.showing import shown_path
from stainsvc.service.pages.frame import Form, redirect, render
from stainsvc.service.pages.looks import template_look
from stainsvc.service.viewing.browsing import slides_at

router = APIRouter()

_OFFERED = 18  # recent slides


@router.get("/templates")
def show_templates(request: Request, service: TheService) -> Response:
    return render(request, "templates.html", stored=templates.list_templates(service).items)


@router.get("/templates/new")
def choose_slides(
    request: Request, service: TheService, _: Admin, slide: Annotated[list[str] | None, Query()] = None
) -> Response:
    return _form(request, service, slides_at(service, slide) if slide else [])


@router.post("/templates/new")
def make_template(
    request: Request, service: TheService, actor: Admin, form: Form, afterwards: BackgroundTasks
) -> Response:
    chosen, name = form.getlist("slide"), form.get("name", "")
    try:
        if not 1 <= len(chosen) <= MAX_SLIDES:
            raise UsageError(f"Tick from 1 to {MAX_SLIDES} slides.")
        new = NewTemplate.from_user("The template:", {"name": name, "slides": chosen, "force": "force" in form})
        stored = templates.add_template(new, service, actor, afterwards)
    except (InputError, UsageError) as error:
        return _form(request, service, chosen, name, str(error))
    return redirect(request, f"/templates/{stored.reference}", f"{stored.reference} is ready for new jobs.")


@router.get("/templates/{reference}")
def show_template(request: Request, reference: str, service: TheService) -> Response:
    stored = templates.show_template(reference, service)
    versions = [each for each in templates.list_templates(service).items if each.name == stored.name]
    return render(
        request, "template.html", stored=stored, versions=versions, look=template_look(service, stored.reference)
    )


@router.post("/templates/{reference}/retire")
def retire(request: Request, reference: str, service: TheService, actor: Admin) -> Response:
    stored = templates.retire_template(reference, service, actor)
    return redirect(request, f"/templates/{stored.reference}", f"{stored.reference} takes no new jobs.")


def _form(request: Request, service: Service, chosen: list[str], name: str = "", problem: str = "") -> Response:
    with service.catalog.reading() as connection:
        passed = search.find(connection, search.JobFilter(state=State.DONE, verdict=Verdict.PASS), _OFFERED)
    recent = {shown_path(service, job.slide): job for job in passed if job.slide and job.name}
    values = {"chosen": chosen, "recent": recent, "name": name, "problem": problem, "most": MAX_SLIDES}
    return render(request, "new_template.html", 422 if problem else 200, **values)
