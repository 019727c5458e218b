"""A model at work on tiles of its source lab, as `normalize` would run it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from stainsvc.base.arrays import Pixels, Triple
from stainsvc.base.errors import PluginError
from stainsvc.color.transform import Transform
from stainsvc.methods.lab import Lab
from stainsvc.methods.model import Model
from stainsvc.methods.trainer import Run
from stainsvc.pipeline.job import Job
from stainsvc.slides.geometry import ceil_div
from stainsvc.slides.sample import sample_slide
from stainsvc.slides.slide import open_slide

TILE_SIDE = 256


@dataclass(frozen=True, eq=False)
class Trial:
    lab: Lab
    """Of one slide."""
    glass: Triple
    """That slide's."""
    transform: Transform
    """Fitted to that slide."""
    before: Pixels
    """(N, side, side, 3) around its tissue, at the model's pixel size."""

    @cached_property
    def after(self) -> Pixels:
        return self.transform(self.before)


def try_model(model: Model, lab: Lab, most_slides: int, tiles: int, run: Run, seed: int = 0) -> Iterator[Trial]:
    """About `tiles` tiles in all, from slides that are spread evenly over the lab."""
    job = Job.create(None, None, None, {"device": run.device}, model)
    members = lab.members[:: ceil_div(len(lab.members), most_slides)]
    for member in members:
        with open_slide(member.source, mpp=member.pixel_size) as slide:
            sample = sample_slide(slide, run.threads)
        alone = lab.only([member])
        before = alone.tiles(ceil_div(tiles, len(members)), TILE_SIDE, model.pixel_size, seed)
        if not isinstance(transform := job.normalizer.fit(sample, model), Transform):
            raise PluginError(f"Method '{model.method}' must fit a transform, not {type(transform).__name__}.")
        yield Trial(alone, model.source.glass_of(sample), job.placed(transform), before)
