"""The first page: jobs, workers and watched folders."""

from datetime import datetime, timedelta
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response

from stainsvc.base.choices import Review, State, Verdict
from stainsvc.base.errors import UsageError
from stainsvc.catalog import places, reviews, search, watches, workers
from stainsvc.catalog.database import MAX_ID, now
from stainsvc.catalog.watches import WatchRecord
from stainsvc.service.api import jobs as operations
from stainsvc.service.api.parameters import Submitter, TheService, split_page
from stainsvc.service.context import Service
from stainsvc.service.pages import pace
from stainsvc.service.pages.frame import Form, redirect, render
from stainsvc.service.watching.status import REST_PER_SECOND

router = APIRouter()

_PER_PAGE = 25
_MOST_RUNNING = 100
_LATE_SECONDS = 60  # beyond its rest, after which a watched folder that has not reported counts as silent
_Text = Annotated[str, Query(max_length=200, pattern=r"^[^\x00]*$")]
_SHOWS: dict[str, tuple[str, dict[str, Any]]] = {
    "": ("All jobs", {}),
    "running": ("Running", {"state": State.RUNNING}),
    "queued": ("Queued", {"state": State.QUEUED}),
    "done": ("Published", {"state": State.DONE}),
    "passed": ("Passed", {"verdict": Verdict.PASS}),
    "pending": ("To review", {"review": Review.PENDING}),
    "held": ("Held", {"state": State.HELD}),
    "accepted": ("Accepted", {"review": Review.ACCEPTED}),
    "rejected": ("Rejected", {"review": Review.REJECTED}),
    "failed": ("Failed", {"state": State.FAILED}),
    "cancelled": ("Cancelled", {"state": State.CANCELLED}),
}


@router.get("/")
def show_queue(
    request: Request,
    service: TheService,
    text: _Text = "",
    lab: _Text = "",
    show: str = "",
    before: Annotated[int | None, Query(ge=1, le=MAX_ID)] = None,
) -> Response:
    if show not in _SHOWS:
        raise UsageError("There is no such filter. Choose one on the queue's page.")
    wanted, at = search.JobFilter(text=text.strip(), lab=lab or None, **_SHOWS[show][1]), now()
    with service.catalog.reading() as connection:
        jobs, older = split_page(search.find(connection, wanted, _PER_PAGE + 1, before), _PER_PAGE, lambda job: job.id)
    with service.catalog.reading() as connection:  # apart, since SQLite's writers wait for a reader
        counts = search.count_by_state(connection)
        running = search.find(connection, search.JobFilter(state=State.RUNNING), _MOST_RUNNING)
        ended = search.ended_since(connection, at - pace.RECENT)
        watched = watches.list_all(connection)
        facts = {"workers": workers.alive(connection), "labs": places.list_labs(connection)}
        pending = reviews.count_pending(connection)
    return render(
        request,
        "queue.html",
        **facts,
        jobs=jobs,
        older=older,
        asked={"text": text, "lab": lab, "show": show},
        is_first_page=before is None,
        shows={value: label for value, (label, _) in _SHOWS.items()},
        states=counts,
        pending=pending,
        running={job.id: job for job in running},
        pace=pace.pace_of(ended, running, counts[State.QUEUED], at),
        seconds_left=lambda job: pace.seconds_left(job, at),
        watches=[(watch, _is_silent(service, watch, at)) for watch in watched],
        watched_paths=[folder.path for folder in service.config.watch],
        has_own_workers=bool(service.config.workers),
        has_roots=bool(service.config.roots or service.config.watch),
    )


@router.post("/jobs/{job_id}/cancel")
def cancel(request: Request, job_id: int, service: TheService, actor: Submitter, form: Form) -> Response:
    operations.cancel_job(job_id, service, actor)
    return redirect(request, form.get("back", "/"), f"Job {job_id} is cancelled.")


@router.post("/jobs/{job_id}/retry")
def retry(request: Request, job_id: int, service: TheService, actor: Submitter, form: Form) -> Response:
    operations.retry_job(job_id, service, actor)
    return redirect(request, form.get("back", "/"), f"Job {job_id} is queued again.")


@router.post("/jobs/{job_id}/priority")
def prioritize(request: Request, job_id: int, service: TheService, actor: Submitter, form: Form) -> Response:
    new = operations.NewPriority.from_user("The job's", {"priority": form.get("priority", "0")})
    operations.set_priority(job_id, new, service, actor)
    return redirect(request, form.get("back", "/"), f"Job {job_id} now has priority {new.priority}.")


def _is_silent(service: Service, watch: WatchRecord, at: datetime) -> bool:
    usual = service.config.scan_seconds + (1 + REST_PER_SECOND) * watch.last_scan_seconds
    return at - watch.scanned_at > timedelta(seconds=usual + _LATE_SECONDS)
