"""Accepting, rejecting and rerunning results, for the API and the pages alike."""

from pathlib import Path

from pydantic import Field

from stainsvc.base.errors import ConflictError, OutputError, UsageError, describe
from stainsvc.base.files import flush_folder, rename, write_atomically
from stainsvc.base.records import Record
from stainsvc.base.references import is_reference
from stainsvc.catalog import jobs, reviews
from stainsvc.catalog.database import Connection, take_turn
from stainsvc.catalog.jobs import JobRecord, NewJob
from stainsvc.outputs.provenance import Recipe
from stainsvc.service.context import Service
from stainsvc.service.jobs.pinning import freeze
from stainsvc.service.jobs.results import provenance_of, rejected_place, report_at
from stainsvc.service.jobs.running import source_of
from stainsvc.service.jobs.showing import change_job, job_view
from stainsvc.service.orders import Label, Options, Request, Route
from stainsvc.service.views.jobs import Job


class Decision(Record):
    note: Label | None = Field(default=None, description="Why. It is kept with the job until its slide is purged.")
    overrule: bool = Field(default=False, description="Go ahead although someone has decided already.")


class Rerun(Decision):
    """These stand in for the job's method, options, template and model. Its other settings stay."""

    method: Label | None = None
    options: Options = Field(default_factory=dict)
    template: Label | None = Field(default=None, description="NAME or NAME@VERSION in the catalog.")
    model: Label | None = Field(default=None, description="Likewise.")
    target_lab: Label | None = Field(
        default=None, description="Use the model that is current from the job's lab to this one."
    )


def accept(service: Service, job_id: int, actor: str, decision: Decision) -> Job:
    """A held job is released."""
    return change_job(
        service,
        job_id,
        lambda connection: reviews.accept(connection, job_id, actor, decision.note, overrule=decision.overrule),
    )


def reject(service: Service, job_id: int, actor: str, decision: Decision) -> Job:
    """The job is held from now on, and a result that it has published is renamed."""
    return change_job(service, job_id, lambda connection: _reject(service, connection, job_id, actor, decision))


def rerun(service: Service, job_id: int, actor: str, asked: Rerun) -> Job:
    """Reject the job, and queue its slide with another recipe. Returns the new job."""
    new = _job_for(service, job_id, actor, asked)
    with service.catalog.writing() as connection:
        take_turn(connection)
        new_id, _ = jobs.add(connection, new, actor)
        _reject(service, connection, job_id, actor, asked, rerun_as=new_id)
        record = jobs.get(connection, new_id)
    service.broker.wake()
    return job_view(service, record)


def _reject(
    service: Service, connection: Connection, job_id: int, actor: str, decision: Decision, rerun_as: int | None = None
) -> None:
    """The file goes before the commit: after a crash between the two, the job can simply be rejected again."""
    take_turn(connection)
    jobs.lock(connection, job_id)
    job = jobs.get(connection, job_id)
    reviews.reject(connection, job_id, actor, decision.note, overrule=decision.overrule, rerun_as=rerun_as)
    if job.output and job.report:
        service.storage.check_present(job.output.root)
        output, aside, report = map(
            service.storage.path_of, (job.output, rejected_place(job.output, job.id, job.run), job.report)
        )
        try:
            _set_aside(job, output, aside, report)
        except OSError as error:
            remedy = "Close any program that has it open, check its permissions, and decide again."
            raise OutputError(output, f"cannot be set aside ({describe(error)})", remedy) from error


def _set_aside(job: JobRecord, output: Path, aside: Path, report_path: Path) -> None:
    """Only what is still this job's: its slide may have been replaced, and done, since."""
    made = (job.fingerprint, Recipe.model_validate(job.recipe))
    if (provenance := provenance_of(output)) and (provenance.source, provenance.recipe) == made:
        rename(output, aside)
        flush_folder(output.parent)
    report = report_at(report_path)
    if report and (report.source.fingerprint, report.recipe) == made:
        write_atomically(report_path, report.model_copy(update={"output": None}).to_bytes())


def _job_for(service: Service, job_id: int, actor: str, asked: Rerun) -> NewJob:
    with service.catalog.reading() as connection:
        job = jobs.get(connection, job_id)
    if not (job.slide and job.name and job.review):
        raise ConflictError(f"Job {job_id} does not wait for a review. Submit its slide anew instead.")
    route = _other_route(service, Request.model_validate(job.request).taken, job.lab, actor, asked)
    return NewJob(
        slide=job.slide,
        slide_key=service.catalog.key_for(*job.slide),
        stamp=source_of(service, job)[1],
        name=job.name,
        request=Request(route=route).model_dump(mode="json"),
        uses_gpu=route.uses_gpu,
        **{name: getattr(job, name) for name in ("priority", "lab", "scanner", "watch", "reference")},
    )


def _other_route(service: Service, taken: Route, lab: str | None, actor: str, asked: Rerun) -> Route:
    for given in filter(None, (asked.template, asked.model)):
        if not is_reference(given):
            raise UsageError(f"'{given}' is not a name in the catalog. Write NAME or NAME@VERSION.")
    order = taken.order.model_copy(update=asked.model_dump(exclude=set(Decision.model_fields)))
    route = freeze(service, order, service.storage.path_of(taken.output), actor, lab=lab)
    if route.order == taken.order:
        raise UsageError("That is the recipe that the job had. Choose another method, template or model.")
    return route
