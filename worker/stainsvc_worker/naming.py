"""Choosing a result's name, so that it replaces nothing but an earlier result of the same slide and recipe."""

import hashlib
import os
import unicodedata
from contextlib import suppress
from pathlib import Path, PurePosixPath

from stainsvc.base.errors import OutputError
from stainsvc.catalog import outputs
from stainsvc.catalog.jobs import JobRecord
from stainsvc.catalog.location import Location
from stainsvc.catalog.outputs import OutputName
from stainsvc.methods.registry import make_normalizer
from stainsvc.outputs.formats import WRITERS
from stainsvc.outputs.provenance import Provenance, Recipe
from stainsvc.qc.report import SUFFIX
from stainsvc.service.context import Service
from stainsvc.service.orders import canonical


def reserve_name(service: Service, job: JobRecord, folder: Location, recipe: Recipe) -> tuple[Location, Location]:
    """Where the output and its report go: under the slide's own name, or if that is taken, with a hash added."""
    digest = hashlib.sha256(f"{job.slide_id} {canonical(recipe)}".encode()).hexdigest()
    suffix = make_normalizer(recipe.method, recipe.options).output_suffix
    writer, usual = WRITERS[recipe.format], PurePosixPath(folder.path, f"{job.name}{suffix}")
    for stem in (str(usual), f"{usual}-{digest[:8]}"):
        output, report = Location(folder.root, stem + writer.suffix), Location(folder.root, stem + SUFFIX)
        path = service.storage.path_of(output)
        is_vacant = not (os.path.lexists(path) or os.path.lexists(service.storage.path_of(report)))
        may_replace = _may_replace(path, recipe)
        key = service.catalog.key_for(folder.root, unicodedata.normalize("NFC", stem).casefold())
        name = OutputName(key, job.slide_id or 0, digest, folder.root, output.path, report.path)
        with service.catalog.writing() as connection:
            if is_vacant:
                outputs.free_unused(connection, name, job.id)
            if outputs.reserve(connection, name, is_vacant=is_vacant) and may_replace:
                return output, report
    raise _taken(path)


def check_still_free(path: Path, recipe: Recipe) -> None:
    """The catalog's reservation does not keep a person, or the command, from using the name while a job runs."""
    if not _may_replace(path, recipe):
        raise _taken(path)


def _may_replace(path: Path, recipe: Recipe) -> bool:
    with suppress(Exception):  # whatever the file is, it is not ours
        return Provenance.model_validate_json(WRITERS[recipe.format].read_provenance(path)).recipe == recipe
    return not os.path.lexists(path)


def _taken(path: Path) -> OutputError:
    cause = "already exists, and is not from this slide and recipe"
    return OutputError(path, cause, "Move it away, then retry the job.")
