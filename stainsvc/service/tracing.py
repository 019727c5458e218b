"""From an output, wherever it is now, to what made it."""

from dataclasses import dataclass
from pathlib import Path

from stainsvc.base.errors import InputError, describe
from stainsvc.catalog import events, models, origins, templates
from stainsvc.catalog.jobs import JobRecord
from stainsvc.outputs.formats import WRITERS
from stainsvc.outputs.provenance import Provenance, Recipe
from stainsvc.service.context import Service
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


def provenance_of(path: Path) -> Provenance | None:
    """None unless it is an output of ours, under any name. Raises OSError if it cannot be read."""
    if not (path.is_file() or path.is_dir()):  # a pipe would block
        return None
    for writer in WRITERS.values():
        try:
            return Provenance.model_validate_json(writer.read_provenance(path))
        except Exception as error:
            if _is_failure_to_read(error, path):
                raise
    return None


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


def _is_failure_to_read(error: Exception, path: Path) -> bool:
    """As opposed to a reader's complaint about a file of another kind."""
    if not isinstance(error, OSError) or isinstance(error, FileNotFoundError | NotADirectoryError | IsADirectoryError):
        return False
    opened_a_folder = path.is_dir() and Path(error.filename or "").name == path.name  # "denied", says Windows
    return bool(error.errno) and not opened_a_folder
