"""Fitting and applying a method for one patch alone, as a data loader does thousands of times a second."""

from stainsvc.base.arrays import Pixels
from stainsvc.color.colormap import ColorMap, GlassMap
from stainsvc.color.transform import Transform
from stainsvc.methods.model import Model
from stainsvc.methods.normalizer import Method
from stainsvc.methods.template import Template
from stainsvc.slides.sample import Sample


def fit_patch(method: Method, sample: Sample, goal: Template | Model) -> Transform:
    """`goal` is of the kind that `method` takes. A blank patch only has its glass corrected."""
    if isinstance(goal, Template) and method.uses_template and not sample.has_tissue:
        return GlassMap(source_glass=sample.glass, target_glass=goal.glass)
    return method.fit(sample, goal)


def apply_once(transform: Transform, rgb: Pixels) -> Pixels:
    return transform.map_once(rgb) if isinstance(transform, ColorMap) else transform(rgb)
