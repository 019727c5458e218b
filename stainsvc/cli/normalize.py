"""`stainsvc normalize`."""

import os
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from stainsvc.base.choices import DEFAULT_METHOD
from stainsvc.base.errors import StainsvcError, UsageError
from stainsvc.base.references import TEMPLATE_REFERENCE
from stainsvc.cli import recipe_options as recipe
from stainsvc.cli.connecting import open_service
from stainsvc.cli.options import ConfigFile, Home
from stainsvc.cli.terminal import say

if TYPE_CHECKING:
    from stainsvc.methods.template import Template


class Device(StrEnum):
    AUTO = "auto"
    CPU = "cpu"


def normalize(
    inputs: recipe.Inputs,
    out: Annotated[Path, Option("--out", "-o", metavar="OUT", help="The output folder. Subfolders are kept.")],
    method: recipe.Method = DEFAULT_METHOD,
    template: Annotated[
        str | None, Option(metavar="T", help="A file, or NAME[@VERSION] in the catalog.  [default: built-in H&E]")
    ] = None,
    assignments: recipe.Assignments = None,
    format: recipe.OutputFormat = None,
    levels: recipe.PyramidLevels = None,
    quality: recipe.Quality = None,
    lossless: recipe.Lossless = False,
    target_mpp: recipe.TargetMpp = None,
    source_mpp: recipe.SourceMpp = None,
    crop: recipe.Crop = True,
    shared_fit: Annotated[
        bool, Option("--shared-fit", help="One fit for all inputs, such as patches of one slide.")
    ] = False,
    fill_damage: recipe.FillDamage = False,
    force: recipe.Force = False,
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
        job = Job.create(method, look, recipe.parse(assignments), settings)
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
        cause = "there is no such file; `stainsvc template create` makes one"
        raise UsageError(f"--template {reference}: {cause}. {error}") from error
    say(f"Template: {stored.reference}, from the catalog")
    return template
