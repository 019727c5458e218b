"""One job: its slide in the viewer, its verdict and its history."""

from typing import Any

from fastapi import APIRouter, Request, Response

from stainsvc.base.choices import Review
from stainsvc.base.text import readable
from stainsvc.catalog import events, jobs, reviews, search
from stainsvc.catalog.database import Connection, now
from stainsvc.catalog.jobs import JobRecord
from stainsvc.qc.pages.facts import fact_groups, recipe_facts, source_line
from stainsvc.service.api.parameters import TheService
from stainsvc.service.jobs.showing import job_view
from stainsvc.service.orders import order_taken
from stainsvc.service.pages.frame import render
from stainsvc.service.pages.pace import seconds_left
from stainsvc.service.pages.recipes import Chosen, choices
from stainsvc.service.viewing.evidence import report_of

router = APIRouter()

_ACTIONS = {"priority_set": "Priority set", "part_lost": "Interrupted", "rerun": "Rerun with another recipe"}


@router.get("/jobs/{job_id}")
def show_job(request: Request, job_id: int, service: TheService) -> Response:
    with service.catalog.reading() as connection:
        job = jobs.get(connection, job_id)
        history = [event for event in events.of_job(connection, job_id) if event.action != "part_done"]
        steps = _steps(connection, job) if job.review is Review.PENDING else None
    report = report_of(service, job)
    values: dict[str, Any] = {
        "job": job,
        "view": job_view(service, job),
        "steps": steps,
        "history": [(_ACTIONS.get(event.action, event.action.capitalize()), event) for event in history],
        "left": seconds_left(job, now()),
    }
    if job.review and job.name:
        values |= {"choices": choices(service), "chosen": Chosen.of(order_taken(job.request))}
    if report is None:
        return render(request, "job.html", **values)
    order = order_taken(job.request)
    recipe = recipe_facts(report) | {"Method": readable(report.recipe.method)}
    recipe["Options"] = readable(", ".join(f"{name}={value}" for name, value in report.recipe.options.items()))
    recipe |= {name: readable(given) for name, given in (("Template", order.template), ("Model", order.model)) if given}
    if order.regions:
        recipe["Annotations"] = readable(order.regions)
    if report.recipe.template and not order.template:
        recipe["Template"] = "Built in"
    return render(
        request, "slide.html", **values, source=source_line(report), groups=fact_groups(report), recipe=recipe
    )


def _steps(connection: Connection, job: JobRecord) -> dict[str, Any]:
    """Its place among the slides that wait for a review."""
    earlier = search.find(connection, search.JobFilter(review=Review.PENDING), 1, before=job.id)
    return {
        "number": reviews.count_pending(connection, before=job.id) + 1,
        "previous": next(iter(earlier), None),
        "next": next(iter(reviews.pending(connection, 1, after=job.id)), None),
    }
