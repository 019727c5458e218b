"""Queuing the images of a QuPath project, and finding their results. The project itself is only ever read."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from stainsvc.base.choices import State
from stainsvc.base.errors import ConflictError, FileError, InputError, OutsideRootsError, UsageError, describe
from stainsvc.catalog import templates
from stainsvc.catalog.jobs import JobRecord
from stainsvc.catalog.search import with_references
from stainsvc.methods.template import builtin_template
from stainsvc.outputs.provenance import Recipe
from stainsvc.qupath.copies import Copy, stain_vectors
from stainsvc.qupath.locating import Image, Locator
from stainsvc.qupath.normalizing import settings_for, template_from_image
from stainsvc.qupath.project import Entry, Project
from stainsvc.qupath.uris import uri_of
from stainsvc.service.context import Service
from stainsvc.service.jobs.submitting import submit
from stainsvc.service.model_shelf import fetch_model
from stainsvc.service.orders import Submission, order_taken
from stainsvc.service.storage import slide_in_a_root
from stainsvc.service.template_shelf import fetch_template
from stainsvc.service.views.projects import Outcome
from stainsvc.slides.sources import source_at

_REFERENCE = "qupath:"


class ServedProject:
    """`paths` are where the sender has found some entries' files on this machine, by id."""

    def __init__(self, service: Service, project: Project, paths: Mapping[int, str] | None = None) -> None:
        self._service, self.project, self._paths = service, project, paths or {}
        self._locator = Locator(project, service.config.path_maps, self._is_in_a_root)

    def image(self, entry: Entry) -> Image:
        known = self._paths.get(entry.id)
        return self._locator.image(entry, Path(known) if known else None)

    def queue(self, image: Image, fields: Mapping[str, Any], actor: str) -> Outcome:
        """`fields` are a submission's. What is wrong with them is raised, as it would stop every image alike."""
        entry = image.entry
        own = {"slide": str(image.path), "framing": entry.shown.framing, "reference": _REFERENCE + entry.key}
        place = f"{self._service.config.output_folder}{os.sep}{image.path.with_suffix('') if image.path else ''}"
        submission = Submission.from_user("A project's jobs:", settings_for(self.project, fields, place) | own)
        if image.problem:
            return Outcome(entry=entry.id, name=entry.name, error=image.problem)
        try:
            return self._outcome(entry, submit(self._service, [submission], actor)[0].job)
        except (FileError, ConflictError, OutsideRootsError, OSError) as error:  # or its results were purged
            cause = describe(error) if isinstance(error, OSError) else str(error)
            return Outcome(entry=entry.id, name=entry.name, error=cause)

    def template_of(self, entry: Entry, actor: str, *, force: bool) -> str:
        """Made from that image and put in the catalog. Returns its reference."""
        image = self.image(entry)
        try:
            if image.path:
                slide_in_a_root(self._service.storage, str(image.path))
            template = template_from_image(image, self._service.config.threads, force=force)
        except InputError as error:
            raise UsageError(str(error)) from error
        with self._service.catalog.writing() as connection:
            provenance = {"origin": "an image of a QuPath project"}
            return templates.add(connection, f"qupath-{template.digest[:12]}", template, provenance, actor).reference

    def without_jobs(self, entries: Sequence[Entry]) -> list[Entry]:
        queued = {entry for entry, _ in self._jobs(entries)}
        return [entry for entry in entries if entry not in queued]

    def outcomes(self, entries: Sequence[Entry]) -> list[Outcome]:
        """Of all their jobs."""
        return [self._outcome(entry, job) for entry, job in self._jobs(entries)]

    def _jobs(self, entries: Sequence[Entry]) -> Iterator[tuple[Entry, JobRecord]]:
        by_reference = {_REFERENCE + entry.key: entry for entry in entries if not entry.is_ours}
        for job in with_references(self._service.catalog, list(by_reference)):
            if not self._is_of_another_file(job, entry := by_reference[job.reference or ""]):
                yield entry, job

    def _is_of_another_file(self, job: JobRecord, entry: Entry) -> bool:
        """Projects that began as copies of one folder give one key to their first "scan.svs", wherever each lies."""
        with suppress(OSError):  # it has moved since
            if job.slide and (path := self.image(entry).path):
                slide = self._service.storage.path_of(job.slide)
                return not (slide.samefile(path) or slide.samefile(source_at(path).path))
        return False

    def _outcome(self, entry: Entry, job: JobRecord) -> Outcome:
        facts = {name: getattr(job, name) for name in ("state", "progress", "verdict", "reasons", "error")}
        return Outcome(entry=entry.id, name=entry.name, job=job.id, result=self._copy(entry, job), **facts)

    def _copy(self, entry: Entry, job: JobRecord) -> Copy | None:
        if not (job.state is State.DONE and job.output and job.verdict):
            return None
        if not os.path.lexists(output := self._service.storage.path_of(job.output)):
            return None
        recipe, order = Recipe.model_validate(job.recipe), order_taken(job.request)
        stains = _stains(self._service, order.template, order.model) if recipe.template or recipe.model else None
        uri = self._locator.desktop_uri(output, entry) or uri_of(output)
        return Copy.of(entry, job.fingerprint or "", str(output), uri, recipe, job.verdict, job.reasons, stains)

    def _is_in_a_root(self, path: Path) -> bool:
        with suppress(OutsideRootsError):
            return bool(self._service.storage.locate_source(path))
        return False


@lru_cache(maxsize=64)
def _stains(service: Service, template: str | None, model: str | None) -> str:
    if model:
        return stain_vectors(fetch_model(service, model, retired_too=True)[1].target.template)
    return stain_vectors(fetch_template(service, template, retired_too=True)[1] if template else builtin_template())
