"""From an output, wherever it is now, to what made it."""

from dataclasses import dataclass
from pathlib import Path

from stainsvc.base.errors import InputError, describe
from stainsvc.catalog import events, models, origins, templates
from stainsvc.catalog.jobs import JobRecord
from stainsvc.outputs.provenance import Provenance, Recipe
from stainsvc.service.context import Service
from stainsvc.service.jobs.results import provenance_of
from stainsvc.service.orders import Request, Route


@dataclass(frozen=True, kw_only=True)
class Origin:
    job: JobRecord
    template: str | None
    """NAME@VERSION; None for the built-in one."""
    model: str | None
    """NAME@VERSION."""
    released_by: str | None
    workers: list[str]


def read_output(path: Path) -> Provenance:
    try:
        path.stat()
        provenance = provenance_of(path)
    except OSError as error:
        raise InputError(path, f"cannot be read ({describe(error)})", "Check the path.") from error
    if provenance is None:
        raise InputError(path, "is not an output of stainsvc", "Give a Zarr folder, TIFF or PNG as it was written.")
    return provenance


def trace(service: Service, provenance: Provenance) -> list[Origin]:
    """Every job that made this very result, newest first. Copies of one slide give the same result."""
    found, recipe = [], provenance.recipe
    with service.catalog.reading() as connection:
        for job in origins.done_from(connection, provenance.source):
            if job.software != provenance.software or Recipe.model_validate(job.recipe) != recipe:
                continue
            history = events.of_job(connection, job.id)
            orders, template, model = [route.order for route in routes_of(job)], recipe.template, recipe.model
            origin = Origin(
                job=job,
                template=template
                and templates.versions.reference_for(connection, template, [o.template for o in orders]),
                model=model and models.versions.reference_for(connection, model, [o.model for o in orders]),
                released_by=next((event.actor for event in reversed(history) if event.action == "released"), None),
                workers=origins.workers_of(connection, job),
            )
            found.append(origin)
    return found


def routes_of(job: JobRecord) -> list[Route]:
    """Each that the job may have taken."""
    return [] if job.is_training else Request.model_validate(job.request).routes
