"""`stainsvc qupath normalize`."""

import json
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from stainsvc.base.errors import InputError, UsageError
from stainsvc.cli.grouping import with_option_groups
from stainsvc.cli.options import AsJson
from stainsvc.cli.qupath_options import (
    EntryOptions,
    Maps,
    ObjectOptions,
    ProjectPath,
    SelectOptions,
    TemplateFrom,
    image_to_match,
    open_project,
)
from stainsvc.cli.qupath_sync import add_and_tell, for_desktop, sync_command
from stainsvc.cli.recipe_options import (
    ColorOptions,
    LocalOptions,
    OutFolder,
    RegionOptions,
    ShardText,
    SharedFit,
    local_job,
)
from stainsvc.cli.terminal import say

if TYPE_CHECKING:
    from stainsvc.pipeline.batch import Batch
    from stainsvc.pipeline.result import Result
    from stainsvc.qupath.copies import Copy
    from stainsvc.qupath.locating import Image, Locator
    from stainsvc.qupath.project import Entry, Project
    from stainsvc.slides.sources import Source


@with_option_groups
def normalize(
    project: ProjectPath,
    out: OutFolder,
    select: SelectOptions,
    colors: ColorOptions,
    objects: ObjectOptions,
    slide_options: EntryOptions,
    regions: RegionOptions,
    local: LocalOptions,
    template_from: TemplateFrom = None,
    add: Annotated[bool, Option("--add", help="Add the results to the project, which must be closed.")] = False,
    annotations: Annotated[
        bool, Option("--annotations", help="Fit on the project's own annotations. Needs stainsvc[paquo] and QuPath.")
    ] = False,
    maps: Maps = None,
    shared_fit: SharedFit = False,
    shard: ShardText = None,
    as_json: AsJson = False,
    progress: Annotated[bool, Option("--progress", help="Print progress as lines of JSON.", hidden=True)] = False,
) -> None:
    """Normalize a project's images on this machine, each with the geometry of its entry.

    Exits with 0 if all were published, 1 if any was skipped, held or failed, and 2 for wrong usage.
    """
    from stainsvc.pipeline.batch import Batch, Shard
    from stainsvc.pipeline.fitting import with_shared_fit
    from stainsvc.qupath import through_paquo
    from stainsvc.qupath.normalizing import (
        check_spares_images,
        output_names,
        settings_for,
        sources_of,
        template_from_image,
    )
    from stainsvc.service.config import load_config

    if (objects.copy_objects or objects.paquo) and not add:
        raise UsageError("--copy-objects and --paquo are for the entries that --add makes. Give --add too.")
    if annotations and regions.regions:
        raise UsageError("--annotations takes the place of --regions. Give only one of them.")
    if objects.paquo:
        through_paquo.check_available()
    loaded, locator = open_project(project, maps, load_config(local.config_file, home=local.home))
    settings = settings_for(loaded, slide_options.settings(), str(out.absolute()))
    share = Shard.parse(shard) if shard is not None else None
    match = image_to_match(loaded, locator, template_from, colors)
    images = [locator.image(entry).examined() for entry in select.selection().pick(loaded)]
    names = output_names(loaded.entries, share=not annotations)
    sources = sources_of((image for image in images if not image.problem), names)
    with ExitStack() as scratch:
        if annotations:
            regions = replace(regions, regions=Path(scratch.enter_context(TemporaryDirectory("-annotations"))))
            files = {entry.id: f"{regions.regions}/{source.name}.geojson" for source, (entry,) in sources.items()}
            through_paquo.export_annotations(loaded, files)
        job = local_job(colors, settings, local, regions)
        if match:
            try:
                job = replace(job, template=template_from_image(match, local.threads, force=slide_options.force))
            except InputError as error:
                raise UsageError(f"--template-from {error}") from error
        skipped = _tell_skipped(images, as_json=as_json)
        if not sources:
            say("There is nothing to normalize.")
            raise typer.Exit(1 if skipped else 0)
        if shared_fit:
            job = with_shared_fit(job, list(sources))
        batch = Batch.plan(job, list(sources), out, share)
        check_spares_images(loaded, batch)
        results, copies = _run(batch, sources, locator, as_json=as_json, progress=progress)
    _tell_outdated(loaded, locator, copies)
    if add:
        add_and_tell(loaded, for_desktop(loaded, locator, copies), objects)
    elif copies:
        command = sync_command(project, maps, output=out, home=local.home, config=local.config_file)
        say(f"To add them, close the project and run: {command}")
    raise typer.Exit(0 if not skipped and all(result.output for result in results) else 1)


def _tell_skipped(images: list["Image"], *, as_json: bool) -> int:
    """Returns how many were wanted, but cannot be done."""
    if ours := sum(image.is_ours for image in images):
        say(f"Left out as results of stainsvc: {ours:,} of the images.")
    skipped = [image for image in images if image.problem and not image.is_ours]
    for image in skipped:
        say(f"skipped: {image.entry.name} (id {image.entry.id}): {image.problem}")
        if as_json:
            nothing: dict[str, object] = {"output": None, "verdict": None, "reasons": [], "seconds": 0}
            file = str(image.path or image.entry.shown.file)
            _print_line({"input": file, **nothing, "error": image.problem}, image.entry, None)
    return len(skipped)


def _tell_outdated(project: "Project", locator: "Locator", copies: list["Copy"]) -> None:
    """Entries are never changed, so only the user can put these right."""
    from stainsvc.qupath.copies import RESULT, with_their_entries

    for copy, entry in with_their_entries(project, copies):
        if entry and entry.metadata.get(RESULT) != copy.id:
            say(f"warning: {entry.name} (id {entry.id}) now shows this result, with the old recipe and stain vectors.")
            say("  Remove it in QuPath, and add the result again.")
        elif entry and locator.image(entry).path is None:
            say(f"warning: {entry.name} (id {entry.id}) has lost its file. When QuPath asks, give it {copy.output}.")


def _run(
    batch: "Batch", sources: dict["Source", list["Entry"]], locator: "Locator", *, as_json: bool, progress: bool
) -> tuple[list["Result"], list["Copy"]]:
    """Each result is noted at once, so that those of an interrupted run can still be added."""
    from stainsvc.cli.running import json_fields, run_batch
    from stainsvc.qupath.normalizing import note_result

    copies: list[Copy] = []

    def note(result: "Result") -> None:
        for entry in sources[result.source]:
            if copy := note_result(batch, result, entry, locator):
                copies.append(copy)
            if as_json:
                _print_line(json_fields(result), entry, copy)

    def tell_share(share: float) -> None:
        print(json.dumps({"progress": round(share, 3)}) + "\n", end="", flush=True)  # whole, from any thread

    return run_batch(batch, on_result=note, on_progress=tell_share if progress else None), copies


def _print_line(fields: dict[str, object], entry: "Entry", copy: "Copy | None") -> None:
    own = {"entry": entry.id, "name": entry.name, "result": copy and copy.model_dump(mode="json")}
    print(json.dumps(fields | own) + "\n", end="", flush=True)
