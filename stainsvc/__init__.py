"""Stain normalization for whole pathology slides.

docs/python.md lists what is public. Names are imported on first use, so importing the package costs nothing.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from stainsvc.base.version import VERSION as __version__  # noqa: N811

if TYPE_CHECKING:
    from stainsvc.base.errors import HeldError as HeldError
    from stainsvc.base.errors import StainsvcError as StainsvcError
    from stainsvc.color.colormap import ColorMap as ColorMap
    from stainsvc.color.jitter import Jitter as Jitter
    from stainsvc.color.transform import Transform as Transform
    from stainsvc.evaluation.api import evaluate as evaluate
    from stainsvc.evaluation.candidates import Candidate as Candidate
    from stainsvc.evaluation.segmentation.api import evaluate_segmentation as evaluate_segmentation
    from stainsvc.learning.adversarial import DomainAdversarial as DomainAdversarial
    from stainsvc.learning.adversarial import GradientReversal as GradientReversal
    from stainsvc.learning.adversarial_schedules import ganin_schedule as ganin_schedule
    from stainsvc.learning.adversarial_schedules import stainlib_schedule as stainlib_schedule
    from stainsvc.learning.balancing import DomainBalancedSampler as DomainBalancedSampler
    from stainsvc.methods.augmentation import augmenter as augmenter
    from stainsvc.methods.augmenter import Augmenter as Augmenter
    from stainsvc.methods.model import Model as Model
    from stainsvc.methods.normalizer import ModelNormalizer as ModelNormalizer
    from stainsvc.methods.normalizer import Normalizer as Normalizer
    from stainsvc.methods.template import Template as Template
    from stainsvc.methods.tiling import TileTransform as TileTransform
    from stainsvc.methods.tiling import Tiling as Tiling
    from stainsvc.methods.trainer import Learned as Learned
    from stainsvc.methods.trainer import Trainer as Trainer
    from stainsvc.pipeline.api import fit as fit
    from stainsvc.pipeline.api import normalize as normalize
    from stainsvc.pipeline.patches import PatchNormalizer as PatchNormalizer
    from stainsvc.pipeline.reader import NormalizedReader as NormalizedReader
    from stainsvc.pipeline.result import Result as Result
    from stainsvc.service.client import Client as Client
    from stainsvc.slides.sample import Sample as Sample
    from stainsvc.training.api import train as train
    from stainsvc.training.tile_dataset import TileDataset as TileDataset

_HOMES = {
    "Augmenter": "methods.augmenter",
    "Candidate": "evaluation.candidates",
    "Client": "service.client",
    "ColorMap": "color.colormap",
    "DomainAdversarial": "learning.adversarial",
    "DomainBalancedSampler": "learning.balancing",
    "GradientReversal": "learning.adversarial",
    "HeldError": "base.errors",
    "Jitter": "color.jitter",
    "Learned": "methods.trainer",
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
    "evaluate_segmentation": "evaluation.segmentation.api",
    "fit": "pipeline.api",
    "ganin_schedule": "learning.adversarial_schedules",
    "normalize": "pipeline.api",
    "stainlib_schedule": "learning.adversarial_schedules",
    "train": "training.api",
}
_NEED_TORCH = {"DomainAdversarial", "GradientReversal", "TileDataset"}
# Only what can be imported, since `import *`, `help` and completion fetch every name.
__all__ = ["__version__", *(name for name in _HOMES if name not in _NEED_TORCH or find_spec("torch"))]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'stainsvc' has no attribute {name!r}")
    if name in _NEED_TORCH:
        import_module("stainsvc.learning.devices").require_torch()
    return getattr(import_module(f"stainsvc.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
