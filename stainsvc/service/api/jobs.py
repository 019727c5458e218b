"""Routes for jobs."""

from collections.abc import Callable
from typing import Annotated, Self

from fastapi import APIRouter, Header, Query, Response
from pydantic import Field

from stainsvc.base.choices import Review, State, Verdict
from stainsvc.base.errors import InputError, UsageError, describe
from stainsvc.catalog import events, jobs, reviews, search
from stainsvc.service.api.parameters import (
    Admin,
    Asked,
    LabAndDates,
    PagedById,
    Submitter,
    TheService,
    WithDefaults,
    split_page,
)
from stainsvc.service.context import Service
from stainsvc.service.jobs.showing import change_job, job_view
from stainsvc.service.jobs.submitting import Submitted, submit
from stainsvc.service.jobs.training import TrainingSubmission, submit_training
from stainsvc.service.orders import Label, Priority, Submission, Ticket
from stainsvc.service.views.base import MAX_BATCH, Page
from stainsvc.service.views.jobs import Event, Job

router = APIRouter(tags=["jobs"])

_Key = Annotated[Label | None, Header(alias="Idempotency-Key", description="As `idempotency_key` in the body.")]


class _New(Ticket, WithDefaults):
    def with_key(self, key: str | None) -> Self:
        if key and self.idempotency_key not in (None, key):
            raise UsageError("The header and the body give different idempotency keys. Give only one.")
        return self.model_copy(update={"idempotency_key": key}) if key else self


class NewJob(Submission, _New):
    """Only `slide` is needed. Null stands for a field's default."""


class NewTraining(TrainingSubmission, _New):
    """Null stands for a field's default."""


class NewJobs(Asked):
    jobs: list[NewJob] = Field(min_length=1, max_length=MAX_BATCH, fail_fast=True)


class NewPriority(Asked):
    priority: Priority


class JobQuery(LabAndDates, PagedById):
    state: State | None = None
    verdict: Verdict | None = None
    review: Review | None = None
    reference: Label | None = None
    text: Label | None = Field(None, description="Any part of its slide's name or of its reference.")
    slide: str | None = Field(None, min_length=1, max_length=4096, description="Its path, as for submitting.")


@router.post("/jobs", status_code=201)
def submit_job(job: NewJob, service: TheService, actor: Submitter, response: Response, key: _Key = None) -> Job:
    """Queue a slide. The status is 200 if the idempotency key already had a job."""
    return _submit(service, lambda: submit(service, [job.with_key(key)], actor), response)[0]


@router.post("/jobs/batch", status_code=201)
def submit_batch(
    batch: NewJobs, service: TheService, actor: Submitter, response: Response, key: _Key = None
) -> Page[Job]:
    """Queue all of the slides, or none. A key in the header stands for the whole batch."""
    keyed = [job.with_key(key and f"{key}\n{index}") for index, job in enumerate(batch.jobs)]
    return Page(items=_submit(service, lambda: submit(service, keyed, actor), response))


@router.post("/jobs/training", status_code=201)
def train_model(training: NewTraining, service: TheService, actor: Admin, response: Response, key: _Key = None) -> Job:
    """Queue a training run. Once the job is done, its `model` is in the catalog."""
    return _submit(service, lambda: [submit_training(service, training.with_key(key), actor)], response)[0]


@router.get("/jobs")
def list_jobs(query: Annotated[JobQuery, Query()], service: TheService) -> Page[Job]:
    """Newest first. Dates are those of submitting."""
    key = query.slide and service.catalog.key_for(*service.storage.locate_source(query.slide))
    wanted = search.JobFilter(slide_key=key, **query.model_dump(exclude={"slide", "limit", "cursor"}))
    with service.catalog.reading() as connection:
        found = search.find(connection, wanted, query.limit + 1, query.cursor)
    records, cursor = split_page(found, query.limit, lambda record: record.id)
    return Page(items=[job_view(service, record) for record in records], next=cursor)


@router.get("/jobs/{job_id}")
def show_job(job_id: int, service: TheService) -> Job:
    with service.catalog.reading() as connection:
        return job_view(service, jobs.get(connection, job_id))


@router.get("/jobs/{job_id}/events")
def list_job_events(job_id: int, service: TheService) -> Page[Event]:
    """All that happened to it, oldest first."""
    with service.catalog.reading() as connection:
        found = events.of_job(connection, jobs.get(connection, job_id).id)
    return Page(items=[Event.model_validate(event) for event in found])


@router.post("/jobs/{job_id}/cancel")
def cancel_job(job_id: int, service: TheService, actor: Submitter) -> Job:
    """Stop a job that is queued or running."""
    return change_job(service, job_id, lambda connection: jobs.cancel(connection, job_id, actor))


@router.post("/jobs/{job_id}/retry")
def retry_job(job_id: int, service: TheService, actor: Submitter) -> Job:
    """Run a failed, cancelled or held job again."""
    return change_job(service, job_id, lambda connection: jobs.retry(connection, job_id, actor))


@router.post("/jobs/{job_id}/release")
def release_job(job_id: int, service: TheService, actor: Submitter) -> Job:
    """Publish a held job whatever its verdict."""
    return change_job(service, job_id, lambda connection: reviews.release(connection, job_id, actor))


@router.post("/jobs/{job_id}/priority")
def set_priority(job_id: int, new: NewPriority, service: TheService, actor: Submitter) -> Job:
    """Of a job that is queued or running."""
    return change_job(service, job_id, lambda connection: jobs.set_priority(connection, job_id, new.priority, actor))


def _submit(service: Service, queue: Callable[[], list[Submitted]], response: Response) -> list[Job]:
    try:
        submitted = queue()
    except OSError as error:  # a name that is too long, or a folder that may not be entered
        raise InputError(error.filename or "The slide", describe(error), "Check the path.") from error
    if not any(is_new for _, is_new in submitted):
        response.status_code = 200
    return [job_view(service, record) for record, _ in submitted]
