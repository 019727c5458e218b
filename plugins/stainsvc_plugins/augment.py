"""One draw of an augmenter as a method, so that whole slides and the queue can have variants."""

import re
import zlib
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from stainsvc.base.arrays import to_levels
from stainsvc.base.errors import UsageError
from stainsvc.color.colormap import GlassMap
from stainsvc.color.transform import Transform
from stainsvc.methods.augmentation import draw_change
from stainsvc.methods.augmenter import Augmenter
from stainsvc.methods.normalizer import Normalizer
from stainsvc.methods.registry import make_augmenter
from stainsvc.methods.template import Template
from stainsvc.slides.glance import scattered
from stainsvc.slides.sample import Sample


class Augment(Normalizer):
    """Does not normalize: makes one random variant, as `stainsvc augment` does. Also takes the augmenter's options."""

    uses_template: ClassVar[bool] = False
    keeps_profile: ClassVar[bool] = True

    augmenter: str = Field("hed", description="See `stainsvc plugins`.")
    preset: str | None = Field(None, description="One of the augmenter's.")
    seed: int = Field(0, ge=0, lt=2**63, description="With `variant` and the slide's own colours, decides the draw.")
    variant: int = Field(1, ge=1, le=10_000, description="Its number, with which the output's name ends.")
    options: dict[str, Any] = Field({}, description="The augmenter's, which may also be set one by one.")

    @model_validator(mode="before")
    @classmethod
    def _with_all_options(cls, given: dict[str, Any]) -> dict[str, Any]:
        own = {name: value for name, value in given.items() if name in cls.model_fields}
        if not isinstance(options := own.get("options", {}), dict):
            return given
        return own | {"options": options | {name: value for name, value in given.items() if name not in own}}

    @model_validator(mode="after")
    def _with_defaults(self) -> Self:
        """So that the recipe is whole, and two ways of asking for the same variant compare equal."""
        try:
            self.options.update(self._augmenter.model_dump(mode="json"))
        except UsageError as error:
            raise ValueError(str(error).removesuffix(".")) from None
        return self

    @cached_property
    def _augmenter(self) -> Augmenter:
        return make_augmenter(self.augmenter, self.preset, self.options, read_files=False)

    @property
    def output_suffix(self) -> str:
        return re.sub(r"[^\w-]", "-", "_".join(["", self.augmenter, *filter(None, [self.preset]), str(self.variant)]))

    def fit(self, sample: Sample, template: Template) -> Transform:
        augmenter, pixels = self._augmenter, sample.pixels if sample.has_tissue else to_levels(np.array([sample.glass]))
        if sample.picture is not None:
            pixels = sample.picture.reshape(-1, 3)[scattered(sample.picture.size // 3)]
        random = np.random.default_rng([self.seed, self.variant, zlib.crc32(pixels.tobytes())])
        drawn = draw_change(augmenter, random, pixels, augmenter.fit(sample))
        return drawn or GlassMap(source_glass=sample.glass, target_glass=sample.glass)
