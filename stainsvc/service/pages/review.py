"""The slides that wait for a decision, and making one."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from stainsvc.base.choices import State
from stainsvc.catalog import reviews
from stainsvc.catalog.database import MAX_ID
from stainsvc.service.api import reviews as operations
from stainsvc.service.api.parameters import Reviewer, TheService, split_page
from stainsvc.service.context import Service
from stainsvc.service.pages.frame import Fields, Form, redirect, render
from stainsvc.service.pages.recipes import Chosen

router = APIRouter()

_PER_PAGE = 25


@router.get("/review")
def list_pending(request: Request, service: TheService, after: Annotated[int, Query(ge=0, le=MAX_ID)] = 0) -> Response:
    with service.catalog.reading() as connection:
        jobs, later = split_page(reviews.pending(connection, _PER_PAGE + 1, after), _PER_PAGE, lambda job: job.id)
    return render(request, "review.html", jobs=jobs, later=later, is_first_page=not after)


@router.post("/jobs/{job_id}/accept")
def accept(request: Request, job_id: int, service: TheService, actor: Reviewer, form: Form) -> Response:
    job = operations.accept_job(
        job_id, service, actor, operations.NewDecision.from_user("The decision's", _decided(form))
    )
    return _go_on(
        request, service, job_id, "accepted" if job.state is State.DONE else "accepted, and will be published"
    )


@router.post("/jobs/{job_id}/reject")
def reject(request: Request, job_id: int, service: TheService, actor: Reviewer, form: Form) -> Response:
    operations.reject_job(job_id, service, actor, operations.NewDecision.from_user("The decision's", _decided(form)))
    return _go_on(request, service, job_id, "rejected")


@router.post("/jobs/{job_id}/rerun")
def rerun(request: Request, job_id: int, service: TheService, actor: Reviewer, form: Form) -> Response:
    recipe = Chosen(form.get("method", ""), form.get("template", "")).values(form.get("options", ""))
    new = operations.rerun_job(
        job_id, operations.NewRecipe.from_user("The recipe's", recipe | _decided(form)), service, actor
    )
    return _go_on(request, service, job_id, f"queued again with another recipe, as job {new.id}")


def _decided(form: Fields) -> dict[str, Any]:
    return {"note": form.get("note", "").strip() or None, "overrule": "overrule" in form}


def _go_on(request: Request, service: Service, job_id: int, outcome: str) -> Response:
    """To the next slide that waits, or after the last to the list."""
    with service.catalog.reading() as connection:
        following = reviews.pending(connection, 1, after=job_id)
    return redirect(request, f"/jobs/{following[0].id}" if following else "/review", f"Job {job_id} is {outcome}.")
