"""`stainsvc train`."""

from dataclasses import replace
from typing import Annotated

from typer import Option

from stainsvc.cli.grouping import with_option_groups
from stainsvc.cli.model_making import Making, MakingOptions, SourceSlides, TargetSlides, loss_bar
from stainsvc.cli.recipe_options import parse


@with_option_groups
def train(
    method: Annotated[
        str, Option(metavar="M", help="Such as transport, calibration or staincut. See `stainsvc plugins`.")
    ],
    source: SourceSlides,
    target: TargetSlides,
    options: MakingOptions,
    preset: Annotated[str | None, Option(metavar="P", help="Such as quick or paper.  [default: the first]")] = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="An option of the training.")
    ] = None,
) -> None:
    """Learn a model that takes one lab's slides to another lab's look, for `normalize --model`.

    After an interruption, the same command goes on from its last checkpoint.
    """
    from stainsvc.learning.devices import find_device
    from stainsvc.learning.trainer import NetworkTrainer
    from stainsvc.training.train import Training

    training = Training.create(method, preset, parse(assignments))
    making = Making("train", options)
    if isinstance(training.trainer, NetworkTrainer):
        find_device(making.run.device)  # before the labs are read, which can take an hour
    labs = making.source_lab(source), making.target_lab(target)
    with making.destination.checkpoints(training.key(*labs)) as folder:
        with loss_bar() as report:
            model = training.run(*labs, replace(making.run, folder=folder, report=report))
        making.publish(model, *labs)
