"""`stainsvc train`."""

from dataclasses import replace

from stainsvc.base.errors import StainsvcError
from stainsvc.cli.grouping import with_option_groups
from stainsvc.cli.model_making import Making, MakingOptions, SourceSlides, TargetSlides, TrainingOptions, loss_bar
from stainsvc.cli.recipe_options import parse


@with_option_groups
def train(what: TrainingOptions, source: SourceSlides, target: TargetSlides, options: MakingOptions) -> None:
    """Learn a model that takes one lab's slides to another lab's look, for `normalize --model`.

    After an interruption, the same command goes on from its last checkpoint.
    """
    from stainsvc.pipeline.steps import explain
    from stainsvc.training.train import Training

    training = Training.create(what.method, what.preset, parse(what.assignments))
    making = Making("train", options)
    training.check_device(making.run.device)
    labs = making.source_lab(source), making.target_lab(target)
    with making.destination.checkpoints(training.key(*labs)) as folder:
        try:
            with loss_bar() as report:
                model = training.run(*labs, replace(making.run, folder=folder, report=report))
        except StainsvcError:
            raise
        except Exception as error:  # a plugin can raise anything
            raise explain(error, source[0], options.out) from error
        making.publish(model, *labs)
