"""Routes for QuPath projects. All are POSTs, since a project may be sent along."""

from typing import Any

from fastapi import APIRouter
from pydantic import Field

from stainsvc.base.errors import UsageError
from stainsvc.qupath.listing import Listed
from stainsvc.qupath.project import Project, find_file
from stainsvc.qupath.selecting import Selection, one_entry
from stainsvc.service.api.parameters import Submitter, TheService, WithDefaults
from stainsvc.service.context import Service
from stainsvc.service.jobs.projects import ServedProject
from stainsvc.service.orders import Label, Order, Priority
from stainsvc.service.views.base import Page
from stainsvc.service.views.projects import Outcome

router = APIRouter(prefix="/qupath", tags=["qupath"])


class SomeEntries(Selection, WithDefaults):
    """Only `project` is needed. Null stands for a field's default."""

    project: str | dict[str, Any] = Field(
        description="Its folder or file in a storage root, or the JSON of that file, with all or some of its images."
    )
    paths: dict[int, str] = Field(default_factory=dict, description="Files on the server, by id, in place of URIs.")

    def served(self, service: Service) -> ServedProject:
        if isinstance(self.project, dict):
            return ServedProject(service, Project.from_json(self.project), self.paths)
        storage = service.storage
        file = find_file(storage.path_of(storage.locate_source(self.project)))
        storage.locate_source(file)  # it may be a link that leads out
        return ServedProject(service, Project.load(file), self.paths)


class NewProjectJobs(Order, SomeEntries):
    template_from: int | Label | None = Field(None, description="Match the image with this name or id.")
    priority: Priority = 0
    lab: Label | None = None
    scanner: Label | None = None
    remake: bool = False


@router.post("/entries")
def list_entries(asked: SomeEntries, service: TheService) -> Page[Listed]:
    """Where each is on the server, and whether it can be normalized."""
    served = asked.served(service)
    return Page(items=[Listed.of(served.image(entry)) for entry in asked.pick(served.project)])


@router.post("/jobs")
def submit_entries(asked: NewProjectJobs, service: TheService, actor: Submitter) -> Page[Outcome]:
    """Queue each entry that can be normalized. The others get an `error`, and results of stainsvc are left out."""
    served = asked.served(service)
    entries = asked.pick(served.project)
    fields = asked.model_dump(exclude={*SomeEntries.model_fields, "template_from"})
    if asked.template_from is not None:
        if asked.template or asked.model or asked.target_lab:
            raise UsageError("An image to match takes the place of a template or a model. Give only one of them.")
        match = one_entry(served.project, asked.template_from)
        fields["template"] = served.template_of(match, actor, force=asked.force)
    images = (served.image(entry).examined() for entry in entries)
    return Page(items=[served.queue(image, fields, actor) for image in images if not image.is_ours])


@router.post("/results")
def list_results(asked: SomeEntries, service: TheService) -> Page[Outcome]:
    """Every job that the entries have had, however it was queued, with what to add to the project."""
    served = asked.served(service)
    return Page(items=served.outcomes(asked.pick(served.project)))
