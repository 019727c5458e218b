"""`stainsvc fit`."""

from typing import Annotated

import typer
from typer import Option

from stainsvc.cli.grouping import with_option_groups
from stainsvc.cli.options import AsJson
from stainsvc.cli.recipe_options import (
    ColorOptions,
    Inputs,
    LocalOptions,
    OutFolder,
    RegionOptions,
    SourceMpp,
    local_job,
)


@with_option_groups
def fit(
    inputs: Inputs,
    out: OutFolder,
    colors: ColorOptions,
    regions: RegionOptions,
    local: LocalOptions,
    source_mpp: SourceMpp = None,
    crop: Annotated[bool, Option(help="Fit on the scanned bounds only, as `normalize` does.")] = True,
    fill_damage: Annotated[bool, Option("--fill-damage", help="Fit in spite of unreadable tiles.")] = False,
    force: Annotated[bool, Option("--force", help="Save the colour map of a slide that would be held.")] = False,
    as_json: AsJson = False,
) -> None:
    """Save each slide's verdict and colour map as OUT/STEM.fit.npz, which plain NumPy applies.

    Exits with 0 if all maps were saved, 1 if any slide was held or failed, and 2 for wrong usage.
    """
    from stainsvc.cli.running import tell_result
    from stainsvc.pipeline.fit_files import save_fits
    from stainsvc.slides.sources import find_sources

    settings = {"source_mpp": source_mpp, "crop": crop, "fill_damage": fill_damage, "force": force}
    all_saved = True
    for result in save_fits(local_job(colors, settings, local, regions), find_sources(inputs), out):
        tell_result(result, as_json=as_json)
        all_saved &= result.output is not None
    raise typer.Exit(0 if all_saved else 1)
