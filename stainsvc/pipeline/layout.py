"""The geometry that a recipe gives a slide's output."""

from dataclasses import dataclass

from stainsvc.base.choices import Format, Levels
from stainsvc.base.errors import InputError
from stainsvc.outputs.provenance import Recipe
from stainsvc.outputs.pyramid import Pyramid
from stainsvc.outputs.resampling import resampled_size
from stainsvc.slides.limits import MAX_IMAGE_PIXELS
from stainsvc.slides.pixel_size import PixelSize, is_plausible
from stainsvc.slides.slide import Slide

_RESAMPLING_RANGE = (1 / 4, 256)


@dataclass(frozen=True)
class Layout:
    pyramid: Pyramid
    pixel_size: PixelSize | None
    magnification: float | None
    factors: tuple[float, float] | None
    """Source pixels per output pixel, if resampled."""


def lay_out(slide: Slide, recipe: Recipe) -> Layout:
    """Raises InputError where the recipe cannot be followed for this slide."""
    size = slide.region.width, slide.region.height
    pixel_size, magnification, factors = slide.pixel_size, slide.info.magnification, None
    if recipe.target_mpp and pixel_size != (recipe.target_mpp,) * 2:
        factors = _resampling_factors(slide, recipe.target_mpp)
        size, pixel_size = resampled_size(size, factors), (recipe.target_mpp,) * 2
        if magnification:  # a nominal figure, which OpenSlide reads only if it is whole
            magnification = round(magnification / factors[0]) or None
    if recipe.format is Format.PNG and size[0] * size[1] > MAX_IMAGE_PIXELS:
        raise InputError(slide.path, "is too large for a PNG", "Use --format tiff or zarr, or a larger --target-mpp.")
    if recipe.levels is None:
        pyramid = Pyramid.flat(size)
    else:
        pyramid = Pyramid.like(size, slide.info.levels) if recipe.levels is Levels.SOURCE else Pyramid.halving(size)
    return Layout(pyramid, pixel_size, magnification, factors)


def _resampling_factors(slide: Slide, target_mpp: float) -> tuple[float, float]:
    if not (slide.pixel_size and is_plausible(slide.pixel_size)):
        raise InputError(
            slide.path, "cannot be resampled without a believable pixel size", "Give it with --source-mpp."
        )
    x, y = (round(target_mpp / step, 9) for step in slide.pixel_size)
    least, most = _RESAMPLING_RANGE
    if not least <= min(x, y) <= max(x, y) <= most:
        cause = f"cannot be resampled from {slide.pixel_size[0]:g} to {target_mpp:g} µm a pixel"
        raise InputError(slide.path, cause, f"Choose a --target-mpp from {least:g} to {most} times the slide's.")
    return x, y
