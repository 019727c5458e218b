"""Putting slides on the queue."""

import json
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from pydantic import Field

from stainsvc.base.errors import InputError, NotFoundError, UsageError, describe
from stainsvc.catalog import jobs, templates
from stainsvc.catalog.database import storable
from stainsvc.catalog.jobs import JobRecord, NewJob
from stainsvc.methods.registry import make_normalizer
from stainsvc.methods.template import Template
from stainsvc.service.context import Service
from stainsvc.service.orders import Label, Order, Priority, Request, Route
from stainsvc.service.storage import Storage
from stainsvc.slides.sources import Source, source_at


class Submission(Order):
    slide: str = Field(min_length=1, max_length=4096, description="An absolute path in a storage root, or ROOT/PATH.")
    priority: Priority = 0
    lab: Label | None = None
    scanner: Label | None = Field(None, description="Of that lab.")
    reference: Label | None = Field(None, description="Your own id, which is kept with the job.")
    idempotency_key: Label | None = Field(None, description="Sending the same key again gives the same job.")
    remake: bool = Field(False, description="Go ahead although the slide's results were purged.")


class Submitted(NamedTuple):
    job: JobRecord
    is_new: bool


def submit(service: Service, submissions: Sequence[Submission], actor: str) -> list[Submitted]:
    """Queue all, or none. Paths are checked against the storage roots, and orders against the plugins."""
    routes: dict[str, Route] = {}
    repeated = _repeated(service, submissions, actor)
    new = []
    for submission in (each for index, each in enumerate(submissions) if index not in repeated):
        if submission.scanner and not submission.lab:
            raise UsageError("A scanner belongs to a lab. Name the lab too.")
        order = order_of(submission)
        if (key := order.model_dump_json()) not in routes:
            if order.template and not templates.is_reference(order.template):
                file = service.storage.path_of(service.storage.locate_source(order.template))
                order = order.model_copy(update={"template": str(file)})
            try:
                routes[key] = freeze(service, order, service.config.output_folder, actor)
            except InputError as error:  # a bad template is wrong for every slide alike
                raise UsageError(str(error)) from error
        new.append(_new_job(service, submission, routes[key], actor))
    queued = iter(enqueue(service, new, actor))
    return [repeated.get(index) or next(queued) for index in range(len(submissions))]


def enqueue(service: Service, new: Sequence[NewJob], actor: str) -> list[Submitted]:
    with service.catalog.writing() as connection:
        added = jobs.add_all(connection, new, actor)
        submitted = [Submitted(jobs.get(connection, job_id), is_new) for job_id, is_new in added]
    service.broker.wake(sum(is_new for _, is_new in added))
    return submitted


def order_of(holder: Order) -> Order:
    """Just the order, from a record that has more."""
    return Order.model_validate({name: getattr(holder, name) for name in Order.model_fields})


def freeze(service: Service, order: Order, output: Path, actor: str) -> Route:
    """Check an order, and pin its template to a version. A template file is copied into the catalog."""
    make_normalizer(order.method, order.options)
    stored = None
    if order.template and templates.is_reference(order.template):
        with service.catalog.reading() as connection:
            stored = templates.find(connection, order.template)
    elif order.template:
        template = Template.load(order.template)
        with service.catalog.writing() as connection:
            stored = templates.add(
                connection, f"file-{template.digest[:12]}", template, {"origin": "a file named in an order"}, actor
            )
    location = service.storage.locate(output)
    if location is None:
        raise NotFoundError(f"{output} is not one of the service's output folders.")
    pinned = order.model_copy(update={"template": stored and stored.reference})
    return Route(order=pinned, output=location)


def check_source(storage: Storage, root: str, source: Source) -> str:
    """The slide's stamp. Raises unless all of its files lie in its root, and its name can be stored."""
    if storable(str(source.path)) != str(source.path):
        raise InputError(storable(str(source.path)), "its name is not valid Unicode", "Rename it.")
    for file in source.files:
        storage.check_inside(root, file)
    try:
        return source.stamp()
    except OSError as error:
        raise InputError(error.filename or source.path, describe(error), "Check the path.") from error


def _repeated(service: Service, submissions: Sequence[Submission], actor: str) -> dict[int, Submitted]:
    """By position. They are answered unchecked, since their slides may have been archived by now."""
    with service.catalog.reading() as connection:
        ids = [jobs.with_same_key(connection, *_key_and_digest(service, each, actor)) for each in submissions]
        return {index: Submitted(jobs.get(connection, job_id), False) for index, job_id in enumerate(ids) if job_id}


def _key_and_digest(service: Service, submission: Submission, actor: str) -> tuple[str | None, str | None]:
    """Hashed, as both may hold a patient's name. Each sender has keys of its own."""
    if submission.idempotency_key is None:
        return None, None
    asked = json.dumps(submission.model_dump(mode="json"), sort_keys=True)
    return service.catalog.key_for(actor, submission.idempotency_key), service.catalog.key_for(actor, asked)


def _new_job(service: Service, submission: Submission, route: Route, actor: str) -> NewJob:
    storage = service.storage
    location = storage.locate_source(submission.slide)
    given = storage.path_of(location)
    source = source_at(given)
    stamp = check_source(storage, location.root, source)
    if source.files == (given,) and given.is_dir():
        raise InputError(given, "is a folder, not a slide", "Submit the slides in it.")
    slide = storage.locate_source(source.path)
    key, digest = _key_and_digest(service, submission, actor)
    return NewJob(
        slide=slide,
        slide_key=service.catalog.key_for(*slide),
        stamp=stamp,
        name=str(PurePosixPath(slide.path).parent / source.name),
        request=Request(route=route).model_dump(mode="json"),
        priority=submission.priority,
        lab=submission.lab,
        scanner=submission.scanner,
        reference=submission.reference,
        idempotency_key=key,
        submission_digest=digest,
        remake=submission.remake,
    )
