"""Images with their masks and sites, in memory."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from stainsvc.base.arrays import Mask, Pixels, over_glass
from stainsvc.base.errors import InputError, UsageError, describe
from stainsvc.base.tensor_files import digest_of
from stainsvc.base.text import readable
from stainsvc.evaluation.segmentation.settings import Settings
from stainsvc.evaluation.subjects import find_in_name
from stainsvc.slides.geometry import ceil_div
from stainsvc.slides.pairing import pair_by_stem
from stainsvc.slides.sample import Sample, sample_slide
from stainsvc.slides.slide import open_slide
from stainsvc.slides.sources import Source, find_sources

MAX_AREA = 8192**2  # pixels in one image
MAX_SHRUNK_AREA = 2048**2  # the network takes an image whole
MAX_TOTAL_AREA = 1_000_000_000  # each process holds all images and masks

_SAVE_MASK = "Save it as a PNG, TIFF or BMP with one channel: 0 for the background, and 1 or 255 for the object."


@dataclass(frozen=True, eq=False)
class Labelled:
    name: str
    site: str
    rgb: Pixels
    """Shrunk."""
    cover: Pixels
    """How much of each pixel of `rgb` is object, from 0 to 255."""
    mask: Mask
    """At full size."""

    @cached_property
    def sample(self) -> Sample:
        with open_slide(self.rgb) as slide:
            return sample_slide(slide)

    @cached_property
    def digest(self) -> str:
        return digest_of({"name": self.name, "site": self.site, "rgb": self.rgb, "mask": self.mask})


def load_labelled(images: Path, masks: Path, settings: Settings) -> list[Labelled]:
    """By name. Any file that cannot be used is an error, since leaving it out would change every score."""
    pairs = _paired(images, masks)
    sites = [_site_of(image, settings.site_pattern) for image, _ in pairs]
    if len(set(sites)) < 2:
        raise UsageError(f"All images in {images} are of the site '{sites[0]}'. At least two sites are needed.")
    if sum(_checked_area(image, settings) for image, _ in pairs) > MAX_TOTAL_AREA:
        raise UsageError(f"{images} holds over {MAX_TOTAL_AREA:,} pixels, which is the limit. Use a part of it.")
    loaded = [_load(*pair, site, settings.shrink) for pair, site in zip(pairs, sites, strict=True)]
    if not any(each.mask.any() for each in loaded):
        raise InputError(masks, "holds only empty masks", "Objects must be 1 or 255.")
    _refuse_shared_images(loaded, images)
    return sorted(loaded, key=lambda each: each.name)


def _paired(images: Path, masks: Path) -> list[tuple[Source, Source]]:
    found = find_sources([images]), find_sources([masks])
    for folder, sources in zip((images, masks), found, strict=True):
        if sources[0].path == folder:
            raise UsageError(f"{folder} is not a folder with images in it.")
    if {each.path.resolve() for each in found[0]} & {each.path.resolve() for each in found[1]}:
        raise UsageError(f"{images} and {masks} share files. Keep images and masks in separate folders.")
    pairs, unpaired = pair_by_stem(*found)
    if unpaired:
        missing = f"mask in {masks}" if unpaired[0] in found[0] else f"image in {images}"
        raise InputError(unpaired[0].path, f"has no {missing}", "Give an image and its mask the same stem.")
    return pairs


def _site_of(image: Source, pattern: re.Pattern[str] | None) -> str:
    if pattern:
        return find_in_name("site", pattern, readable(str(image.name)))
    if len(image.name.parts) < 2:
        raise InputError(image.path, "is in no site's folder", "Make a folder for each site, or use --site-pattern.")
    return readable(image.name.parts[0])


def _refuse_shared_images(images: Sequence[Labelled], folder: Path) -> None:
    """A network would be scored on what it was trained on."""
    firsts: dict[str, Labelled] = {}
    for image in images:
        first = firsts.setdefault(digest_of({"rgb": image.rgb}), image)
        if first.site != image.site:
            cause = f"has the same image at two sites, as {first.name} and as {image.name}"
            raise InputError(folder, cause, "Keep it at one.")


def _checked_area(image: Source, settings: Settings) -> int:
    with open_slide(image) as slide:
        region = slide.region
    width, height = ceil_div(region.width, settings.shrink), ceil_div(region.height, settings.shrink)
    if region.area > MAX_AREA:
        raise InputError(image.path, f"has {region.area:,} pixels; the limit is {MAX_AREA:,}", "Cut it into parts.")
    size = f"is {width} x {height} pixels once shrunk"
    if width * height > MAX_SHRUNK_AREA:
        raise InputError(
            image.path, f"{size}; the limit is {MAX_SHRUNK_AREA:,} in all", "Cut it up, or raise --shrink."
        )
    if min(width, height) < settings.side:
        raise InputError(image.path, f"{size}, too small for crops of {settings.side}", "Lower --shrink or --side.")
    return region.area


def _load(image: Source, mask_file: Source, site: str, shrink: int) -> Labelled:
    with open_slide(image) as slide:
        rgb = Image.fromarray(over_glass(slide.read(slide.region), (255, 255, 255)))
    mask = read_mask(mask_file.path, rgb.size)
    cover = Image.fromarray(mask).convert("L").reduce(shrink)
    return Labelled(readable(str(image.name)), site, np.asarray(rgb.reduce(shrink)), np.asarray(cover), mask)


def read_mask(path: Path, size: tuple[int, int]) -> Mask:
    """By its stored values: a slide reader would scale 16 bits and look up a palette. `size` is width and height."""
    try:
        with Image.open(path, formats=("PNG", "TIFF", "BMP")) as image:
            if image.size != size:
                cause = "is {} x {} pixels, but its image is {} x {}".format(*image.size, *size)
                raise InputError(path, cause, "Export both at the same size.")
            values = np.asarray(image.convert("RGB") if len(image.getbands()) > 1 else image)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(path, f"cannot be read as a mask ({describe(error)})", _SAVE_MASK) from error
    if values.ndim == 3 and (values != values[..., :1]).any():
        raise InputError(path, "is in colour", _SAVE_MASK)
    values = values[..., 0] if values.ndim == 3 else values
    mask: Mask = values != 0
    if not any((values[mask] == level).all() for level in (1, 255)):
        levels = np.unique(values)
        raise InputError(path, f"has {len(levels):,} values, from {levels[0]} to {levels[-1]}", _SAVE_MASK)
    return mask
