"""Stain normalization for whole pathology slides.

Names are imported on first use, so importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from stainsvc.base.version import VERSION as __version__  # noqa: N811

if TYPE_CHECKING:
    from stainsvc.base.errors import StainsvcError
    from stainsvc.color.colormap import ColorMap
    from stainsvc.methods.normalizer import Normalizer
    from stainsvc.methods.template import Template
    from stainsvc.pipeline.api import fit, normalize
    from stainsvc.pipeline.result import Result
    from stainsvc.service.client import Client
    from stainsvc.slides.sample import Sample

__all__ = [
    "Client",
    "ColorMap",
    "Normalizer",
    "Result",
    "Sample",
    "StainsvcError",
    "Template",
    "__version__",
    "fit",
    "normalize",
]

_HOMES = {
    "Client": "service.client",
    "ColorMap": "color.colormap",
    "Normalizer": "methods.normalizer",
    "Result": "pipeline.result",
    "Sample": "slides.sample",
    "StainsvcError": "base.errors",
    "Template": "methods.template",
    "fit": "pipeline.api",
    "normalize": "pipeline.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'stainsvc' has no attribute {name!r}")
    return getattr(import_module(f"stainsvc.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
