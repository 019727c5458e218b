"""Stain normalization for whole pathology slides.

Names are imported on first use, so importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from stainsvc.base.version import VERSION as __version__  # noqa: N811

if TYPE_CHECKING:
    from stainsvc.base.errors import StainsvcError
    from stainsvc.color.colormap import ColorMap
    from stainsvc.color.transform import Transform
    from stainsvc.evaluation.api import evaluate
    from stainsvc.evaluation.candidates import Candidate
    from stainsvc.learning.adversarial import DomainAdversarial, GradientReversal
    from stainsvc.learning.adversarial_schedules import ganin_schedule, stainlib_schedule
    from stainsvc.learning.balancing import DomainBalancedSampler
    from stainsvc.methods.augmentation import augmenter
    from stainsvc.methods.augmenter import Augmenter
    from stainsvc.methods.model import Model
    from stainsvc.methods.normalizer import ModelNormalizer, Normalizer
    from stainsvc.methods.template import Template
    from stainsvc.methods.tiling import TileTransform, Tiling
    from stainsvc.methods.trainer import Trainer
    from stainsvc.pipeline.api import fit, normalize
    from stainsvc.pipeline.patches import PatchNormalizer
    from stainsvc.pipeline.reader import NormalizedReader
    from stainsvc.pipeline.result import Result
    from stainsvc.service.client import Client
    from stainsvc.slides.sample import Sample
    from stainsvc.training.api import train
    from stainsvc.training.tile_dataset import TileDataset

__all__ = [
    "Augmenter",
    "Candidate",
    "Client",
    "ColorMap",
    "DomainAdversarial",
    "DomainBalancedSampler",
    "GradientReversal",
    "Model",
    "ModelNormalizer",
    "NormalizedReader",
    "Normalizer",
    "PatchNormalizer",
    "Result",
    "Sample",
    "StainsvcError",
    "Template",
    "TileDataset",
    "TileTransform",
    "Tiling",
    "Trainer",
    "Transform",
    "__version__",
    "augmenter",
    "evaluate",
    "fit",
    "ganin_schedule",
    "normalize",
    "stainlib_schedule",
    "train",
]

_HOMES = {
    "Augmenter": "methods.augmenter",
    "Candidate": "evaluation.candidates",
    "Client": "service.client",
    "ColorMap": "color.colormap",
    "DomainAdversarial": "learning.adversarial",
    "DomainBalancedSampler": "learning.balancing",
    "GradientReversal": "learning.adversarial",
    "Model": "methods.model",
    "ModelNormalizer": "methods.normalizer",
    "NormalizedReader": "pipeline.reader",
    "Normalizer": "methods.normalizer",
    "PatchNormalizer": "pipeline.patches",
    "Result": "pipeline.result",
    "Sample": "slides.sample",
    "StainsvcError": "base.errors",
    "Template": "methods.template",
    "TileDataset": "training.tile_dataset",
    "TileTransform": "methods.tiling",
    "Tiling": "methods.tiling",
    "Trainer": "methods.trainer",
    "Transform": "color.transform",
    "augmenter": "methods.augmentation",
    "evaluate": "evaluation.api",
    "fit": "pipeline.api",
    "ganin_schedule": "learning.adversarial_schedules",
    "normalize": "pipeline.api",
    "stainlib_schedule": "learning.adversarial_schedules",
    "train": "training.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'stainsvc' has no attribute {name!r}")
    return getattr(import_module(f"stainsvc.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
