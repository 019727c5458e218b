"""`stainsvc normalize`."""

import typer

from stainsvc.base.errors import UsageError
from stainsvc.cli.grouping import with_option_groups
from stainsvc.cli.options import AsJson
from stainsvc.cli.recipe_options import (
    ColorOptions,
    Inputs,
    LocalOptions,
    OutFolder,
    RegionOptions,
    ShardText,
    SharedFit,
    SlideOptions,
    local_job,
)


@with_option_groups
def normalize(
    inputs: Inputs,
    out: OutFolder,
    colors: ColorOptions,
    slide_options: SlideOptions,
    regions: RegionOptions,
    local: LocalOptions,
    shared_fit: SharedFit = False,
    shard: ShardText = None,
    as_json: AsJson = False,
) -> None:
    """Normalize slides and images, each with a quality verdict.

    Exits with 0 if all were published, 1 if any was held or failed, and 2 for wrong usage.
    """
    from stainsvc.cli.running import run_batch
    from stainsvc.pipeline.batch import Batch, Shard
    from stainsvc.pipeline.fitting import with_shared_fit
    from stainsvc.slides.file_types import SUFFIXES, is_folder
    from stainsvc.slides.sources import find_sources

    if out.suffix.lower() in {*SUFFIXES, ".zarr"} and not is_folder(out):
        raise UsageError(f"-o {out}: expected a folder, not a file's name. Choose the kind of file with --format.")
    share = Shard.parse(shard) if shard is not None else None
    job = local_job(colors, slide_options.settings(), local, regions)
    if any(given.is_dir() and given.resolve() == out.resolve() for given in inputs):
        raise UsageError(f"{out} is both an input and the output folder. Choose another output folder.")
    sources = find_sources(inputs, skip=out)
    if shared_fit:
        job = with_shared_fit(job, sources)
    results = run_batch(Batch.plan(job, sources, out, share), as_json=as_json)
    raise typer.Exit(0 if all(result.output for result in results) else 1)
