"""Putting slides on the queue."""

from collections.abc import Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from stainsvc.base.errors import InputError, UsageError
from stainsvc.base.references import is_reference
from stainsvc.catalog import jobs
from stainsvc.catalog.jobs import JobRecord, NewJob
from stainsvc.service.context import Service
from stainsvc.service.jobs.pinning import freeze
from stainsvc.service.orders import Request, Route, Submission, Ticket, canonical, order_of
from stainsvc.service.storage import slide_in_a_root


class Submitted(NamedTuple):
    job: JobRecord
    is_new: bool


def submit(service: Service, submissions: Sequence[Submission], actor: str) -> list[Submitted]:
    """Queue all, or none. Paths are checked against the storage roots, and orders against the plugins."""
    routes: dict[tuple[str, str | None], Route] = {}
    earlier = repeated(service, submissions, actor)
    new = []
    for submission in (each for index, each in enumerate(submissions) if index not in earlier):
        if submission.scanner and not submission.lab:
            raise UsageError("A scanner belongs to a lab. Name the lab too.")
        order = order_of(submission)
        if (key := (order.model_dump_json(), submission.lab)) not in routes:
            for field, given in (("template", order.template), ("model", order.model)):
                if given and not is_reference(given):
                    file = service.storage.path_of(service.storage.locate_source(given))
                    order = order.model_copy(update={field: str(file)})
            try:
                routes[key] = freeze(service, order, service.config.output_folder, actor, lab=submission.lab)
            except InputError as error:  # a bad template, model or annotation file is wrong for every slide alike
                raise UsageError(str(error)) from error
        new.append(_new_job(service, submission, routes[key], actor))
    queued = iter(enqueue(service, new, actor))
    return [earlier.get(index) or next(queued) for index in range(len(submissions))]


def enqueue(service: Service, new: Sequence[NewJob], actor: str) -> list[Submitted]:
    with service.catalog.writing() as connection:
        added = jobs.add_all(connection, new, actor)
        submitted = [Submitted(jobs.get(connection, job_id), is_new) for job_id, is_new in added]
    service.broker.wake(sum(is_new for _, is_new in added))
    return submitted


def repeated(service: Service, submissions: Sequence[Ticket], actor: str) -> dict[int, Submitted]:
    """By position. They are answered unchecked, since their slides may have been archived by now."""
    with service.catalog.reading() as connection:
        ids = [jobs.with_same_key(connection, *key_and_digest(service, each, actor)) for each in submissions]
        return {index: Submitted(jobs.get(connection, job_id), False) for index, job_id in enumerate(ids) if job_id}


def key_and_digest(service: Service, submission: Ticket, actor: str) -> tuple[str | None, str | None]:
    """Hashed, as both may hold a patient's name. Each sender has keys of its own."""
    if submission.idempotency_key is None:
        return None, None
    asked = canonical(submission)
    return service.catalog.key_for(actor, submission.idempotency_key), service.catalog.key_for(actor, asked)


def _new_job(service: Service, submission: Submission, route: Route, actor: str) -> NewJob:
    storage = service.storage
    source, stamp = slide_in_a_root(storage, submission.slide)
    slide = storage.locate_source(source.path)
    key, digest = key_and_digest(service, submission, actor)
    suffix = submission.framing.name_suffix if submission.framing else ""
    return NewJob(
        slide=slide,
        slide_key=service.catalog.key_for(*slide),
        stamp=stamp,
        name=f"{source.under(PurePosixPath(slide.path).parent).name}{suffix}",
        request=Request(route=route).model_dump(mode="json"),
        uses_gpu=route.uses_gpu,
        priority=submission.priority,
        lab=submission.lab,
        scanner=submission.scanner,
        reference=submission.reference,
        idempotency_key=key,
        submission_digest=digest,
        remake=submission.remake,
    )
