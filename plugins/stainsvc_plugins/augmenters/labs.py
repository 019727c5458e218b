"""Normalizing as augmentation: to another lab each time."""

from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Annotated, Any

import numpy as np
from pydantic import Field, PlainSerializer, PlainValidator, model_validator

from stainsvc.base.arrays import Pixels, Triple
from stainsvc.base.errors import UsageError
from stainsvc.color.tissue import Stain
from stainsvc.color.transform import Transform
from stainsvc.methods.augmenter import Augmenter, named_paths
from stainsvc.methods.model import Model
from stainsvc.methods.normalizer import Method, Normalizer
from stainsvc.methods.patches import fit_patch
from stainsvc.methods.registry import make_normalizer
from stainsvc.methods.template import Template
from stainsvc.slides.sample import Sample

# Hematoxylin's and eosin's vectors, their strengths, and the glass: made-up labs that span the usual looks of H&E.
_LOOKS: list[tuple[tuple[Triple, Triple], tuple[float, float], Triple]] = [
    (((0.65, 0.71, 0.28), (0.09, 0.92, 0.38)), (1.95, 1.15), (245, 245, 245)),  # blue-violet and clear pink
    (((0.55, 0.76, 0.35), (0.16, 0.83, 0.53)), (1.80, 1.30), (241, 238, 240)),  # plum and brick
    (((0.65, 0.72, 0.25), (0.22, 0.93, 0.29)), (2.10, 0.90), (232, 231, 238)),  # blue and lilac
    (((0.52, 0.80, 0.30), (0.10, 0.96, 0.26)), (2.00, 1.70), (250, 249, 251)),  # purple and magenta
    (((0.60, 0.72, 0.35), (0.20, 0.85, 0.48)), (1.15, 0.70), (238, 236, 234)),  # faded
    (((0.58, 0.74, 0.34), (0.30, 0.87, 0.39)), (2.50, 1.40), (226, 222, 228)),  # dense, on a dim scanner
]


def _holding(kind: type) -> tuple[PlainValidator, PlainSerializer]:
    """For a tuple of templates or models, of which a recipe records the digests."""

    def check(items: Any) -> tuple[Any, ...]:
        if not (isinstance(items, list | tuple) and all(isinstance(item, kind) for item in items)):
            raise ValueError("these files are read only by stainsvc.augmenter and a local `stainsvc augment`")
        return tuple(items)

    digests = PlainSerializer(lambda items: [item.digest for item in items], when_used="json")
    return PlainValidator(check, json_schema_input_type=list[str]), digests


_TEMPLATES, _MODELS = _holding(Template), _holding(Model)


@dataclass(frozen=True)
class Fits:
    """To each lab, made when it is first drawn."""

    sample: Sample
    transforms: dict[int, Transform] = field(default_factory=dict)


class RandomLab(Augmenter):
    """Restyles each patch as a random lab, from your templates and models, or from six built-in looks."""

    templates: Annotated[tuple[Any, ...], *_TEMPLATES] = Field((), description="Template files, or folders of them.")
    models: Annotated[tuple[Any, ...], *_MODELS] = Field((), description="Model files, or folders of them.")
    method: str = Field("macenko", description="The method that takes a patch to a template.")

    @classmethod
    def read_files(cls, options: dict[str, Any]) -> dict[str, Any]:
        kinds: dict[str, type[Template | Model]] = {"templates": Template, "models": Model}
        return options | {name: _loaded(kind, options[name]) for name, kind in kinds.items() if name in options}

    @model_validator(mode="after")
    def _methods_exist(self) -> "RandomLab":
        if not isinstance(make_normalizer(self.method), Normalizer):
            raise ValueError(f"'{self.method}' takes no template. Name its model under `models`")
        for model in self.models:
            make_normalizer(model.method)
        return self

    def fit(self, sample: Sample) -> Fits:
        return Fits(sample)

    def draw(self, random: np.random.Generator, pixels: Pixels, fit: Fits) -> Transform | None:
        """Only labs of the patch's own stain are drawn: one of H&E would turn DAB pink."""
        suited = [index for index, stain in enumerate(self._stains) if fit.sample.stain in (stain, None)]
        if not suited:
            return None
        lab = suited[random.integers(len(suited))]
        if lab not in fit.transforms:
            method, goal = self._labs[lab]
            fit.transforms[lab] = fit_patch(method, fit.sample, goal)
        return fit.transforms[lab]

    @cached_property
    def _stains(self) -> list[Stain | None]:
        return [(goal.source.template if isinstance(goal, Model) else goal).stain for _, goal in self._labs]

    @cached_property
    def _labs(self) -> list[tuple[Method, Template | Model]]:
        goals = (*self.templates, *self.models) or _builtin_looks()
        return [(make_normalizer(goal.method if isinstance(goal, Model) else self.method), goal) for goal in goals]


def _loaded(kind: type[Template | Model], given: Any) -> list[Template | Model]:
    loaded: list[Template | Model] = []
    for item in given if isinstance(given, list | tuple) else [given]:
        if isinstance(item, kind):
            loaded.append(item)
            continue
        for path in named_paths(item):
            files = sorted(path.glob("[!.]*")) if path.is_dir() else [path]
            if not files:
                raise UsageError(f"{path} is empty. Name a folder of {kind.__name__.lower()} files.")
            loaded += map(kind.load, files)
    return loaded


@cache
def _builtin_looks() -> tuple[Template, ...]:
    return tuple(Template.from_stains(*look) for look in _LOOKS)
