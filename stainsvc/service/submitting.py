"""Putting slides on the queue."""

import json
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from pydantic import Field

from stainsvc.base.errors import InputError, NotFoundError, UsageError, describe
from stainsvc.base.records import Record
from stainsvc.base.references import is_reference
from stainsvc.catalog import jobs, models, promotions, templates
from stainsvc.catalog.database import storable
from stainsvc.catalog.jobs import JobRecord, NewJob
from stainsvc.catalog.location import Location
from stainsvc.catalog.models import Pair, StoredModel
from stainsvc.catalog.templates import StoredTemplate
from stainsvc.methods.template import Template
from stainsvc.pipeline.job import choose_method
from stainsvc.service.context import Service
from stainsvc.service.model_shelf import pin_file
from stainsvc.service.orders import Label, Order, Priority, Request, Route
from stainsvc.service.storage import Storage
from stainsvc.slides.sources import Source, source_at


class Ticket(Record):
    """What any job may be submitted with."""

    priority: Priority = 0
    reference: Label | None = Field(None, description="Your own id, which is kept with the job.")
    idempotency_key: Label | None = Field(None, description="Sending the same key again gives the same job.")


class Submission(Order, Ticket):
    slide: str = Field(min_length=1, max_length=4096, description="An absolute path in a storage root, or ROOT/PATH.")
    lab: Label | None = None
    scanner: Label | None = Field(None, description="Of that lab.")
    remake: bool = Field(False, description="Go ahead although the slide's results were purged.")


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
            except InputError as error:  # a bad template or model is wrong for every slide alike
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


def order_of(holder: Order) -> Order:
    """Just the order, from a record that has more."""
    return Order.model_validate({name: getattr(holder, name) for name in Order.model_fields})


def freeze(service: Service, order: Order, output: Path, actor: str, *, lab: str | None = None) -> Route:
    """Check an order for a slide from `lab`, and pin its template or model. A file is copied into the catalog."""
    model = _pin_model(service, order, lab, actor)
    implied = model.method if model else None
    name, method = choose_method(order.method, order.options, implied, has_template=bool(order.template))
    template = _pin_template(service, order.template, actor) if order.template else None
    pinned = {"method": name, "template": template and template.reference, "model": model and model.reference}
    return Route(order=order.model_copy(update=pinned), output=locate_output(service, output), uses_gpu=method.uses_gpu)


def locate_output(service: Service, folder: Path) -> Location:
    if (location := service.storage.locate(folder)) is None:
        raise NotFoundError(f"{folder} is not one of the service's output folders.")
    return location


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


def slide_in_a_root(storage: Storage, given: str) -> tuple[Source, str]:
    """With its stamp. `given` is an absolute path, or ROOT/PATH."""
    location = storage.locate_source(given)
    source = source_at(path := storage.path_of(location))
    stamp = check_source(storage, location.root, source)
    if source.files == (path,) and path.is_dir():
        raise InputError(path, "is a folder, not a slide", "Name the slides in it.")
    return source, stamp


def repeated(service: Service, submissions: Sequence[Ticket], actor: str) -> dict[int, Submitted]:
    """By position. They are answered unchecked, since their slides may have been archived by now."""
    with service.catalog.reading() as connection:
        ids = [jobs.with_same_key(connection, *key_and_digest(service, each, actor)) for each in submissions]
        return {index: Submitted(jobs.get(connection, job_id), False) for index, job_id in enumerate(ids) if job_id}


def key_and_digest(service: Service, submission: Ticket, actor: str) -> tuple[str | None, str | None]:
    """Hashed, as both may hold a patient's name. Each sender has keys of its own."""
    if submission.idempotency_key is None:
        return None, None
    asked = json.dumps(submission.model_dump(mode="json"), sort_keys=True)
    return service.catalog.key_for(actor, submission.idempotency_key), service.catalog.key_for(actor, asked)


def _pin_template(service: Service, given: str, actor: str) -> StoredTemplate:
    if is_reference(given):
        with service.catalog.reading() as connection:
            return templates.find(connection, given)
    template, provenance = Template.load(given), {"origin": "a file named in an order"}
    with service.catalog.writing() as connection:
        return templates.add(connection, f"file-{template.digest[:12]}", template, provenance, actor)


def _pin_model(service: Service, order: Order, lab: str | None, actor: str) -> StoredModel | None:
    if order.target_lab:
        if order.model:
            raise UsageError("A target lab stands for its current model. Name either the lab or a model.")
        if not lab:
            raise UsageError("A model is from one lab to another. Besides the target lab, name the slide's own lab.")
        with service.catalog.reading() as connection:
            return promotions.current_model(connection, Pair(lab, order.target_lab))
    if order.model and is_reference(order.model):
        with service.catalog.reading() as connection:
            return models.versions.find(connection, order.model)
    return pin_file(service, Path(order.model), actor) if order.model else None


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
        name=f"{PurePosixPath(slide.path).parent / source.name}{suffix}",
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
