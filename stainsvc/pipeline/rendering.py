"""The second half of a job: stream every pixel through the transform and into a writer."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial

import numpy as np

from stainsvc.base.arrays import Pixels, Triple
from stainsvc.base.choices import Format, Levels
from stainsvc.base.errors import InputError
from stainsvc.base.threads import ordered_map
from stainsvc.color.colormap import ColorMap
from stainsvc.outputs.provenance import Recipe
from stainsvc.outputs.pyramid import Chunk, Pyramid
from stainsvc.outputs.resampling import read_resampled, resampled_size
from stainsvc.outputs.writer import EncodedTile, Writer
from stainsvc.slides.geometry import Region
from stainsvc.slides.limits import MAX_IMAGE_PIXELS
from stainsvc.slides.pixel_size import PixelSize, is_plausible
from stainsvc.slides.slide import Slide

_LARGEST_PART_LEVEL = 2  # 4096 pixels a side: larger parts share few more tiles, and leave threads idle at the end
_RESAMPLING_RANGE = (1 / 4, 256)


@dataclass(frozen=True)
class Layout:
    """The geometry of an output."""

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


def render(
    slide: Slide,
    transform: ColorMap,
    glass: Triple,
    layout: Layout,
    writer: Writer,
    threads: int,
    advance: Callable[[float], None],
) -> None:
    """Write and finish the output. `advance` is told each further share of it that is done.

    Threads render parts: a chunk of a middle level with all the chunks under it. This thread takes the
    parts in order and builds the few levels above them, so memory does not depend on the slide's size.
    """
    pyramid = layout.pyramid
    # glibc keeps freed blocks for reuse only up to the largest size it has seen freed. Without this, every
    # chunk's buffers go back to the system and are faulted in again, which costs a twentieth of the time.
    np.empty(30_000_000, np.uint8)

    def read_normalized(region: Region) -> Pixels:
        rgba = slide.read(region)
        transform.apply_in_place(rgba, glass)
        return rgba

    read = partial(read_resampled, read_normalized, slide.region, layout.factors) if layout.factors else read_normalized

    def render_part(part: Chunk) -> tuple[Pixels, list[EncodedTile]]:
        tiles: list[EncodedTile] = []

        def emit(chunk: Chunk, rgba: Pixels) -> None:
            tiles.extend(writer.write(chunk, rgba))

        def render_chunk(chunk: Chunk) -> Pixels:
            rgba = read(pyramid.region(chunk))
            emit(chunk, rgba)
            return rgba

        return pyramid.build(part, 0, render_chunk, emit), tiles

    level = _part_level(pyramid, threads)
    parts = [part for root in pyramid.roots() for part in pyramid.descendants(root, level)]
    width, height = pyramid.level_size(level)
    with closing(ordered_map(render_part, parts, min(threads, len(parts)))) as rendered:

        def next_part(part: Chunk) -> Pixels:
            rgba, tiles = next(rendered)
            writer.append(tiles)
            advance(pyramid.region(part).area / (width * height))
            return rgba

        for root in pyramid.roots():
            apex = pyramid.build(root, level, next_part, lambda chunk, rgba: writer.append(writer.write(chunk, rgba)))
    writer.finish(apex)


def _part_level(pyramid: Pyramid, threads: int) -> int:
    """The largest parts of which each thread still gets several."""
    for level in range(min(_LARGEST_PART_LEVEL, pyramid.top), 0, -1):
        columns, rows = pyramid.grid(level)
        if columns * rows >= 8 * threads:
            return level
    return 0
