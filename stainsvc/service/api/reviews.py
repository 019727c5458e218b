"""Routes for reviews."""

from typing import Annotated

from fastapi import APIRouter, Query

from stainsvc.catalog import jobs, reviews
from stainsvc.service.api.parameters import PagedById, Reviewer, TheService, WithDefaults, split_page
from stainsvc.service.context import Service
from stainsvc.service.jobs import reviewing
from stainsvc.service.jobs.reviewing import Decision, Rerun
from stainsvc.service.jobs.showing import job_view
from stainsvc.service.orders import Label
from stainsvc.service.viewing.comparison import close_views
from stainsvc.service.views.base import Page
from stainsvc.service.views.jobs import Job

router = APIRouter(tags=["reviews"])


class ReviewQuery(PagedById):
    lab: Label | None = None


class NewDecision(Decision, WithDefaults):
    """The body may be left out."""


class NewRecipe(Rerun, WithDefaults):
    """These stand in for the job's method, options, template and model. Its other settings stay."""


@router.get("/reviews")
def list_reviews(query: Annotated[ReviewQuery, Query()], service: TheService) -> Page[Job]:
    """The jobs with the verdict `review` or `hold` that nobody has decided on, oldest first."""
    with service.catalog.reading() as connection:
        found = reviews.pending(connection, query.limit + 1, query.cursor, query.lab)
    records, cursor = split_page(found, query.limit, lambda record: record.id)
    return Page(items=[job_view(service, record) for record in records], next=cursor)


@router.post("/jobs/{job_id}/accept")
def accept_job(job_id: int, service: TheService, actor: Reviewer, decision: NewDecision | None = None) -> Job:
    """Accept its result. A held job is released."""
    return reviewing.accept(service, job_id, actor, decision or Decision())


@router.post("/jobs/{job_id}/reject")
def reject_job(job_id: int, service: TheService, actor: Reviewer, decision: NewDecision | None = None) -> Job:
    """The job becomes held. A result that it has published is renamed, never deleted."""
    _close_views(service, job_id)
    return reviewing.reject(service, job_id, actor, decision or Decision())


@router.post("/jobs/{job_id}/rerun", status_code=201)
def rerun_job(job_id: int, recipe: NewRecipe, service: TheService, actor: Reviewer) -> Job:
    """Reject it, and queue its slide with another recipe. The answer is the new job."""
    _close_views(service, job_id)
    return reviewing.rerun(service, job_id, actor, recipe)


def _close_views(service: Service, job_id: int) -> None:
    with service.catalog.reading() as connection:
        slide_id = jobs.get(connection, job_id).slide_id
    close_views(service, slide_id)
