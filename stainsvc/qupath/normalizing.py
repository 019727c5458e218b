"""A project's images as the sources of one batch."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from stainsvc.base.choices import Format
from stainsvc.base.errors import UsageError
from stainsvc.methods.template import Template
from stainsvc.outputs.formats import WRITERS
from stainsvc.outputs.ownership import is_our_output
from stainsvc.outputs.provenance import Provenance
from stainsvc.pipeline.batch import Batch
from stainsvc.pipeline.planning import comparable_name
from stainsvc.pipeline.result import Result
from stainsvc.qupath.copies import Copy, stain_vectors
from stainsvc.qupath.locating import Image, Locator
from stainsvc.qupath.notes import leave_note
from stainsvc.qupath.project import SOURCE, Entry, Project
from stainsvc.qupath.uris import uri_of
from stainsvc.slides.sources import Source, output_name


def settings_for(project: Project, asked: Mapping[str, Any], place: str) -> dict[str, Any]:
    """With the format that its QuPath opens. Raises UsageError for what would keep objects from lining up."""
    if asked.get("target_mpp") or asked.get("framing") or asked.get("crop") is False:
        raise UsageError("A result keeps its entry's geometry, so that objects line up. Do not resample or uncrop it.")
    return {**asked, "format": project.output_format(asked.get("format"), place)}


def template_from_image(image: Image, threads: int | None, *, force: bool) -> Template:
    """Raises InputError. One of our own results will do: nothing is wrong with matching it."""
    usable = replace(image, problem=image.entry.shown.problem) if image.is_ours and image.path else image
    return Template.create([usable.source()], threads=threads, force=force)


def output_names(entries: Sequence[Entry], *, share: bool = True) -> dict[int, PurePosixPath]:
    """By id. Give it all of a project's, so that a name does not depend on which are chosen.

    The first entry to want a name has it, and others add their id. With `share`, those that show the same share one.
    """
    names: dict[int, PurePosixPath] = {}
    taken: dict[object, PurePosixPath] = {}
    ids = {str(entry.id) for entry in entries}
    orphans = (entry.shown.file for entry in entries if entry.is_ours and entry.metadata[SOURCE] not in ids)
    wanted = {_comparable(str(output_name(Path(file.name)))) for file in orphans if file}  # they outlive their sources
    for entry in sorted(entries, key=lambda entry: entry.id):
        file, framing, problem = entry.shown
        if file is None or problem or entry.is_ours:
            continue
        shows = (file, framing) if share else entry.id
        if shows not in taken:
            name = f"{output_name(Path(file.name))}{framing.name_suffix}".replace(".zarr", "_zarr")
            while _comparable(name) in wanted:
                name += f"-id{entry.id}"
            taken[shows] = PurePosixPath(name)
            wanted.add(_comparable(name))
        names[entry.id] = taken[shows]
    return names


def _comparable(name: str) -> str:
    return comparable_name(Source(Path(), PurePosixPath(name), ()))


def check_spares_images(project: Project, batch: Batch) -> None:
    """A batch guards only its own sources against --overwrite. Raises UsageError."""
    files = {entry.shown.file.name.casefold() for entry in project.entries if entry.shown.file and not entry.is_ours}
    for output in (task.output for task in batch.tasks):
        if output.name.casefold() in files and os.path.lexists(output) and not is_our_output(output):
            raise UsageError(f"{output} would be replaced, and the project has such an image. Choose another folder.")


def sources_of(images: Iterable[Image], names: Mapping[int, PurePosixPath]) -> dict[Source, list[Entry]]:
    """Each with the entries that show it."""
    sources: dict[Source, list[Entry]] = {}
    for image in images:
        sources.setdefault(replace(image.source(), name=names[image.entry.id]), []).append(image.entry)
    return sources


def note_result(batch: Batch, result: Result, entry: Entry, locator: Locator) -> Copy | None:
    """What an entry gets from a result, also noted in the output folder. None if nothing was published."""
    if not (result.output and result.verdict):
        return None
    job, output = batch.job, Path(os.path.abspath(result.output))  # noqa: PTH100 - path maps go by links' own names
    made = Provenance.model_validate_json(WRITERS[job.settings.format or Format.ZARR].read_provenance(output))
    stains = stain_vectors(job.template) if job.normalizer.uses_template else None
    uri = locator.desktop_uri(output, entry) or uri_of(output)
    copy = Copy.of(entry, made.source, str(output), uri, made.recipe, result.verdict, result.reasons, stains)
    leave_note(batch.out_dir, copy)
    return copy
