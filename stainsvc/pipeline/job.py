"""What was asked for, checked once and shared by every slide of a batch."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from pydantic import Field, model_validator

from stainsvc.base.choices import DEFAULT_QUALITY, Format, Levels
from stainsvc.base.records import Record
from stainsvc.base.threads import available_cores
from stainsvc.color.colormap import ColorMap
from stainsvc.methods.normalizer import Normalizer
from stainsvc.methods.registry import make_normalizer
from stainsvc.methods.template import Template, resolve_template
from stainsvc.outputs.provenance import Recipe
from stainsvc.slides.slide import Slide, SlideLike, open_slide


class SlideSettings(Record):
    """The options that shape one slide's result, other than the method's own. docs/normalize.md explains each."""

    format: Format | None = None
    levels: Levels | None = None
    quality: int | None = Field(None, ge=1, le=100)
    lossless: bool = False
    source_mpp: float | None = Field(None, gt=0)
    target_mpp: float | None = Field(None, gt=0)
    crop: bool = True
    fill_damage: bool = False
    force: bool = False

    @model_validator(mode="after")
    def _quality_applies(self) -> Self:
        if self.quality is not None and (self.lossless or self.format is not Format.TIFF):
            raise ValueError("quality is for JPEG, so it needs format tiff and cannot go with lossless")
        return self


class Settings(SlideSettings):
    overwrite: bool = False
    threads: int = Field(default_factory=available_cores, ge=1, le=1024)


@dataclass(frozen=True)
class SharedFit:
    transform: ColorMap
    digest: str


@dataclass(frozen=True)
class Job:
    method: str
    normalizer: Normalizer
    template: Template
    settings: Settings
    shared_fit: SharedFit | None = None

    @classmethod
    def create(
        cls,
        method: str,
        template: Template | str | os.PathLike[str] | None,
        options: Mapping[str, Any] | None,
        settings: Mapping[str, Any],
    ) -> Self:
        """Raises UsageError, PluginError or, for a template file, InputError. A setting of None is its default."""
        given = {name: value for name, value in settings.items() if value is not None}
        return cls(
            method, make_normalizer(method, options), resolve_template(template), Settings.from_user("normalize", given)
        )

    def open(self, source: SlideLike) -> Slide:
        settings = self.settings
        return open_slide(source, crop=settings.crop, mpp=settings.source_mpp, fill_damage=settings.fill_damage)

    def recipe_for(self, slide: Slide) -> Recipe:
        """With every default resolved, so that two ways of asking for the same result compare equal."""
        settings = self.settings
        format = settings.format or (Format.PNG if slide.info.plain else Format.ZARR)
        usual_levels = Levels.SOURCE if format is Format.TIFF else Levels.HALVE
        is_jpeg = format is Format.TIFF and not settings.lossless
        return Recipe(
            method=self.method,
            options=self.normalizer.model_dump(mode="json"),
            template=self.template.digest if self.normalizer.uses_template else None,
            shared_fit=self.shared_fit.digest if self.shared_fit else None,
            crop=settings.crop,
            source_mpp=settings.source_mpp,
            target_mpp=settings.target_mpp,
            format=format,
            levels=None if format is Format.PNG else settings.levels or usual_levels,
            quality=(settings.quality or DEFAULT_QUALITY) if is_jpeg else None,
        )
