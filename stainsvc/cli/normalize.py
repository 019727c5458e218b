"""`stainsvc normalize`."""

import os
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from stainsvc.base.choices import DEFAULT_METHOD, DEFAULT_QUALITY, Format, Levels
from stainsvc.base.errors import StainsvcError, UsageError
from stainsvc.base.references import TEMPLATE_REFERENCE
from stainsvc.cli.connecting import open_service
from stainsvc.cli.options import ConfigFile, Home
from stainsvc.cli.terminal import say

if TYPE_CHECKING:
    from stainsvc.methods.template import Template


class Device(StrEnum):
    AUTO = "auto"
    CPU = "cpu"


def normalize(
    inputs: Annotated[
        list[Path], Argument(metavar="INPUT...", help="Slides, images, or folders of them.", readable=False)
    ],
    out: Annotated[Path, Option("--out", "-o", metavar="OUT", help="The output folder. Subfolders are kept.")],
    method: Annotated[str, Option(metavar="M", help="See `stainsvc plugins`.")] = DEFAULT_METHOD,
    template: Annotated[
        str | None, Option(metavar="T", help="A file, or NAME[@VERSION] in the catalog.  [default: built-in H&E]")
    ] = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="An option of the method.")
    ] = None,
    format: Annotated[
        Format | None, Option(help="[default: zarr for slides, png for plain images]", case_sensitive=False)
    ] = None,
    levels: Annotated[Levels | None, Option(help="Pyramid levels.  [default: halve for zarr, source for tiff]")] = None,
    quality: Annotated[
        int | None, Option(metavar="1-100", help=f"JPEG quality of a TIFF.  [default: {DEFAULT_QUALITY}]")
    ] = None,
    lossless: Annotated[bool, Option("--lossless", help="Compress a TIFF without loss.")] = False,
    target_mpp: Annotated[float | None, Option(metavar="MICRONS", help="Resample to this pixel size.")] = None,
    source_mpp: Annotated[
        float | None, Option(metavar="MICRONS", help="The inputs' pixel size, whatever they say.")
    ] = None,
    crop: Annotated[bool, Option(help="Crop to the scanned bounds, as QuPath does.")] = True,
    shared_fit: Annotated[
        bool, Option("--shared-fit", help="One fit for all inputs, such as patches of one slide.")
    ] = False,
    fill_damage: Annotated[
        bool, Option("--fill-damage", help="Fill unreadable tiles with glass, and record them.")
    ] = False,
    force: Annotated[bool, Option("--force", help="Publish what quality control would hold.")] = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace existing outputs.")] = False,
    shard: Annotated[str | None, Option(metavar="I/N", help="Take the I-th of N shares of the inputs, from 1.")] = None,
    threads: Annotated[int | None, Option(metavar="N", help="[default: the cores that this process was given]")] = None,
    device: Annotated[Device, Option(help="Colour maps, which all methods are, run on the CPU.")] = Device.AUTO,
    as_json: Annotated[bool, Option("--json", help="Print one line of JSON for each input.")] = False,
    home: Home = None,
    config_file: ConfigFile = None,
) -> None:
    """Normalize slides and images, each with a quality verdict.

    Exits with 0 if all were published, 1 if any was held or failed, and 2 for wrong usage.
    """
    from stainsvc.cli.running import run_batch
    from stainsvc.pipeline.batch import Batch, Shard
    from stainsvc.pipeline.fitting import with_shared_fit
    from stainsvc.pipeline.job import Job
    from stainsvc.slides.sources import find_sources

    settings = {
        "format": format,
        "levels": levels,
        "quality": quality,
        "lossless": lossless,
        "source_mpp": source_mpp,
        "target_mpp": target_mpp,
        "crop": crop,
        "fill_damage": fill_damage,
        "force": force,
        "overwrite": overwrite,
        "threads": threads,
    }
    share = Shard.parse(shard) if shard is not None else None
    try:
        look = _from_catalog(template, home, config_file) if template and _is_name(template) else template
        job = Job.create(method, look, _parse_assignments(assignments or []), settings)
    except StainsvcError as error:  # a bad template or method is wrong for every input alike
        raise UsageError(str(error)) from error
    if any(given.is_dir() and given.resolve() == out.resolve() for given in inputs):
        raise UsageError(f"{out} is both an input and the output folder. Choose another output folder.")
    sources = find_sources(inputs, skip=out)
    if shared_fit:
        job = with_shared_fit(job, sources)
    results = run_batch(Batch.plan(job, sources, out, share), as_json=as_json)
    raise typer.Exit(0 if all(result.output for result in results) else 1)


def _is_name(template: str) -> bool:
    """A file of that name comes first. A folder does not: it may well hold the slides that the template is from."""
    return bool(TEMPLATE_REFERENCE.fullmatch(template)) and (Path(template).is_dir() or not os.path.lexists(template))


def _from_catalog(reference: str, home: Path | None, config_file: Path | None) -> "Template":
    from stainsvc.service.shelf import fetch_template

    try:
        with open_service(home, config_file, None) as service:
            stored, template = fetch_template(service, reference)
    except StainsvcError as error:
        raise UsageError(f"--template {reference}: there is no such file. {error}") from error
    say(f"Template: {stored.reference}, from the catalog")
    return template


def _parse_assignments(assignments: list[str]) -> dict[str, str]:
    options = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise UsageError(f"--set {assignment}: expected KEY=VALUE.")
        options[key.strip().replace("-", "_")] = value.strip()
    return options
