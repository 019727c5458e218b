"""A job as the API and the pages show it, as it is or after a change."""

from collections.abc import Callable

from stainsvc.base.choices import State
from stainsvc.base.errors import UnavailableError
from stainsvc.catalog import jobs
from stainsvc.catalog.database import Connection
from stainsvc.catalog.jobs import JobRecord
from stainsvc.catalog.location import Location
from stainsvc.service.context import Service
from stainsvc.service.jobs.training import TrainingRequest
from stainsvc.service.orders import order_taken
from stainsvc.service.views.jobs import Job


def change_job(service: Service, job_id: int, change: Callable[[Connection], None]) -> Job:
    """The job after `change`. A worker is woken if that has queued it."""
    with service.catalog.writing() as connection:
        change(connection)
        record = jobs.get(connection, job_id)
    if record.state is State.QUEUED:
        service.broker.wake()
    return job_view(service, record)


def job_view(service: Service, record: JobRecord) -> Job:
    paths = {name: shown_path(service, getattr(record, name)) for name in ("slide", "output", "report")}
    if record.is_training:
        request = TrainingRequest.model_validate(record.request)
        folders = {"source": shown_path(service, request.source), "target": shown_path(service, request.target)}
        asked = {"kind": "training", "order": request.model_dump(exclude={"output"}) | folders, "model": record.trained}
    else:
        order = order_taken(record.request).model_dump(mode="json")
        asked = {"kind": "slide", "order": order, "model": order["model"]}
    return Job.model_validate(vars(record) | paths | asked)


def shown_path(service: Service, location: Location | None) -> str | None:
    """Absolute, or ROOT/PATH for a root that only another server knows."""
    if location is None:
        return None
    try:
        return str(service.storage.path_of(location))
    except UnavailableError:
        return str(location)
