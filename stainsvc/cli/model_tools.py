"""`stainsvc model distill` and `stainsvc model import`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from stainsvc.cli.grouping import with_option_groups
from stainsvc.cli.model_making import Making, MakingOptions, SourceSlides, TargetSlides, loss_bar
from stainsvc.cli.options import ConfigFile, Home


@with_option_groups
def distill(
    model: Annotated[str, Argument(metavar="MODEL", help="A file, or NAME[@VERSION] in the catalog.")],
    source: SourceSlides,
    options: MakingOptions,
    target: Annotated[
        list[Path] | None, Option(metavar="DIR", help="The same glass as the target scans it, to measure the loss.")
    ] = None,
    home: Home = None,
    config_file: ConfigFile = None,
) -> None:
    """Turn any model into a colour map, which runs at full speed and cannot invent structure."""
    from stainsvc.cli.catalog_names import model_named
    from stainsvc.training import distilling

    making = Making("distill", options)
    teacher = model_named(model, home, config_file)
    source_lab, target_lab = making.source_lab(source), making.target_lab(target) if target else None
    with loss_bar() as report:
        student = distilling.distill(teacher, source_lab, replace(making.run, report=report), target_lab)
    making.publish(student, source_lab, target_lab)


@with_option_groups
def import_weights(
    weights: Annotated[Path, Argument(metavar="WEIGHTS", help="A safetensors file, or a PyTorch state dict.")],
    method: Annotated[str, Option(metavar="M", help="The method that they are for, such as stainnet.")],
    source: SourceSlides,
    target: TargetSlides,
    options: MakingOptions,
) -> None:
    """Make a model of published weights, and run the gate on your two labs. Only tensors are read."""
    from stainsvc.training.importing import Published

    making = Making("import", options)
    published = Published.read(method, weights)
    labs = making.source_lab(source), making.target_lab(target)
    making.publish(published.for_labs(*labs, making.run), *labs)
