"""Browsing the storage roots, and queueing what is chosen there."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from stainsvc.base.choices import DEFAULT_METHOD
from stainsvc.base.units import counted
from stainsvc.catalog import places
from stainsvc.service.api import jobs as operations
from stainsvc.service.api.parameters import Submitter, TheService
from stainsvc.service.context import Service
from stainsvc.service.pages.frame import Form, redirect, render
from stainsvc.service.pages.recipes import Chosen, choices
from stainsvc.service.viewing import browsing

router = APIRouter()

PageNumber = Annotated[int, Query(ge=0, le=10**6)]

_PLAIN_FIELDS = ("format", "lab", "scanner", "reference", "priority", "source_mpp", "target_mpp", "fill_damage")


@router.get("/submit")
def browse(
    request: Request, service: TheService, _: Submitter, folder: str = "", text: str = "", page: PageNumber = 0
) -> Response:
    with service.catalog.reading() as connection:
        labs = places.list_labs(connection)
    form = {"choices": choices(service), "chosen": Chosen(DEFAULT_METHOD), "labs": labs}
    return render(request, "submit.html", **folder_values(service, folder, text, page), **form)


@router.post("/submit")
def submit(request: Request, service: TheService, actor: Submitter, form: Form) -> Response:
    order = Chosen(form.get("method", ""), form.get("template", "")).values(form.get("options", ""))
    order |= {name: form[name] for name in _PLAIN_FIELDS if form.get(name, "").strip()}
    slides = browsing.slides_at(service, form.getlist("slide"))
    batch = [operations.NewJob.from_user("The job's", order | {"slide": slide}) for slide in slides]
    queued = operations.submit_batch(operations.NewJobs(jobs=batch), service, actor, Response()).items
    return redirect(request, "/", f"Queued {counted(len(queued), 'slide')}.")


def folder_values(service: Service, folder: str, text: str, page: int) -> dict[str, object]:
    """For html/folder.html. It starts inside the root, if there is just one."""
    listing = browsing.list_roots(service.storage)
    if not folder and len(listing.entries) == 1:
        folder = listing.entries[0].place
    if folder:
        listing = browsing.list_folder(service.storage, folder, text, page)
    return {"listing": listing, "folder": folder, "text": text, "page": page}
