"""What was asked for, checked once and shared by every slide of a batch."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from pydantic import Field, model_validator

from stainsvc.base.choices import DEFAULT_METHOD, DEFAULT_QUALITY, Format, Levels
from stainsvc.base.computing import Computing
from stainsvc.base.errors import InputError, UsageError
from stainsvc.base.records import Record
from stainsvc.color.profiles import srgb_profile
from stainsvc.color.transform import Transform
from stainsvc.methods.model import Model, resolve_model
from stainsvc.methods.normalizer import Method, ModelNormalizer, Normalizer
from stainsvc.methods.registry import find_method, make_normalizer
from stainsvc.methods.template import Template, resolve_template
from stainsvc.methods.tiling import TileTransform
from stainsvc.outputs.provenance import Recipe
from stainsvc.slides.framing import Framing
from stainsvc.slides.pixel_size import Microns
from stainsvc.slides.regions import RegionChoice, Regions
from stainsvc.slides.sample import Sample, sample_slide
from stainsvc.slides.slide import Slide, SlideLike, open_slide


class SlideSettings(Record):
    """The options that shape one slide's result, other than the method's own. docs/normalize.md explains each."""

    format: Format | None = None
    levels: Levels | None = None
    quality: int | None = Field(None, ge=1, le=100)
    lossless: bool = False
    source_mpp: Microns | None = None
    target_mpp: Microns | None = None
    crop: bool = True
    framing: Framing | None = None
    fill_damage: bool = False
    force: bool = False

    @model_validator(mode="after")
    def _quality_applies(self) -> Self:
        if self.quality is not None and (self.lossless or self.format is not Format.TIFF):
            raise ValueError("quality is for JPEG, so it needs format tiff and cannot go with lossless")
        return self


class Settings(Computing, SlideSettings):
    overwrite: bool = False


@dataclass(frozen=True)
class SharedFit:
    transform: Transform
    digest: str


@dataclass(frozen=True)
class Job:
    method: str
    normalizer: Method
    template: Template
    """With a model, the look of its target lab."""
    settings: Settings
    model: Model | None = None
    shared_fit: SharedFit | None = None
    regions: RegionChoice | None = None

    @classmethod
    def create(
        cls,
        method: str | None,
        template: Template | str | os.PathLike[str] | None,
        options: Mapping[str, Any] | None,
        settings: Mapping[str, Any],
        model: Model | str | os.PathLike[str] | None = None,
        regions: RegionChoice | None = None,
    ) -> Self:
        """Raises UsageError, PluginError or, for a file, InputError. None stands for the default, in settings too."""
        trained = None if model is None else resolve_model(model)
        implied = _method_of(trained) if trained else None
        name, normalizer = choose_method(method, options, implied, has_template=template is not None)
        look = trained.target.template if trained else resolve_template(template)
        if isinstance(normalizer, Normalizer):
            normalizer.check_template(look)
        return cls(name, normalizer, look, Settings.from_options("normalize", settings), trained, regions=regions)

    def open(self, source: SlideLike) -> Slide:
        settings = self.settings
        return open_slide(
            source,
            crop=settings.crop,
            mpp=settings.source_mpp,
            fill_damage=settings.fill_damage,
            framing=settings.framing,
        )

    def sample(self, slide: Slide, threads: int = 1) -> Sample:
        return sample_slide(slide, threads, self._regions_of(slide))

    def _regions_of(self, slide: Slide) -> Regions | None:
        return self.regions.for_slide(slide) if self.regions else None

    def placed(self, transform: Transform) -> Transform:
        """The transform, set to run on this job's device."""
        return transform.on(self.settings.device) if isinstance(transform, TileTransform) else transform

    def profile_for(self, slide: Slide) -> bytes | None:
        """The ICC profile that describes the result."""
        if self.normalizer.uses_template:
            return self.template.profile
        return slide.info.profile if self.normalizer.keeps_profile else srgb_profile()

    def recipe_for(self, slide: Slide) -> Recipe:
        """With every default resolved, so that two ways of asking for the same result compare equal."""
        settings = self.settings
        format = settings.format or (Format.PNG if slide.info.plain else Format.ZARR)
        usual_levels = Levels.SOURCE if format is Format.TIFF else Levels.HALVE
        is_jpeg = format is Format.TIFF and not settings.lossless
        regions = self._regions_of(slide)
        return Recipe(
            method=self.method,
            options=self.normalizer.model_dump(mode="json"),
            template=self.template.digest if self.normalizer.uses_template and not self.model else None,
            model=self.model.digest if self.model else None,
            shared_fit=self.shared_fit.digest if self.shared_fit else None,
            regions=regions.digest if regions else None,
            crop=settings.crop,
            framing=slide.framing,
            source_mpp=settings.source_mpp,
            target_mpp=settings.target_mpp,
            format=format,
            levels=None if format is Format.PNG else settings.levels or usual_levels,
            quality=(settings.quality or DEFAULT_QUALITY) if is_jpeg else None,
        )


def _method_of(model: Model) -> str:
    try:
        find_method(model.method)
    except UsageError as error:
        cause = f"needs the method '{model.method}', which is not installed"
        raise InputError(model.file or "The model", cause, "Install the plugin that it was made with.") from error
    return model.method


def choose_method(
    asked: str | None, options: Mapping[str, Any] | None, of_model: str | None, *, has_template: bool
) -> tuple[str, Method]:
    """The method that was asked for, or that a model implies, or the default. Raises UsageError if they clash."""
    name = asked or of_model or DEFAULT_METHOD
    if of_model and name != of_model:
        raise UsageError(f"The model is for the method '{of_model}', not '{name}'. Leave the method out.")
    if of_model and has_template:
        raise UsageError("A model leads to its own target lab's look, so it takes no template. Leave one of them out.")
    normalizer = make_normalizer(name, options)
    if isinstance(normalizer, ModelNormalizer) != bool(of_model):
        need = "takes no model" if of_model else "needs a model. Make one with `stainsvc train`, and name it"
        raise UsageError(f"Method '{name}' {need}.")
    return name, normalizer
