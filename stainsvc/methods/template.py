"""Templates: the look to reach."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Self, cast

import numpy as np

from stainsvc.base.arrays import Pixels, Triple, as_triple, packed, to_levels, unpacked, with_alpha, without_alpha
from stainsvc.base.choices import DEFAULT_GLASS
from stainsvc.base.errors import InputError, UsageError
from stainsvc.base.files import stored_at, write_atomically
from stainsvc.base.tensor_files import FileFormat, digest_of
from stainsvc.base.threads import available_cores
from stainsvc.color.density import from_density
from stainsvc.color.profiles import is_rgb_profile, srgb_profile
from stainsvc.color.tissue import Stain, TissueColors
from stainsvc.methods.published import glass_levels, pixels_with_moments, pixels_with_stains
from stainsvc.methods.vetting import color_faults, scan_faults
from stainsvc.slides.regions import RegionChoice
from stainsvc.slides.sample import MAX_PIXELS, Sample, pool_samples, sample_slide
from stainsvc.slides.slide import SlideLike, open_slide
from stainsvc.slides.sources import find_sources

# The largest scanner profiles are about 13 MB, and a picture's colours up to 50.
FILE = FileFormat(
    "template", version=1, max_bytes=80_000_000, remedy="Make a template with `stainsvc template create`."
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Template(TissueColors):
    """A shuffled sample of tissue colours, with their glass and ICC profile. It holds no image."""

    picture_colors: Pixels | None = field(default=None, repr=False)
    """(N, 3) every pixel, glass too, of the one plain image that it was made from, sorted by colour."""

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the content, which identifies the template in recipes."""
        return digest_of(self._fields())

    @classmethod
    def create(
        cls,
        slides: Iterable[SlideLike],
        *,
        regions: str | os.PathLike[str] | None = None,
        include: Iterable[str] | None = (),
        exclude: Iterable[str] | None = (),
        force: bool = False,
        threads: int | None = None,
    ) -> Self:
        """From slides, folders of them or RGB arrays. Each slide weighs the same, and blank patches are passed over.

        `regions`, `include` and `exclude` choose the tissue, as for `normalize`.
        Raises InputError for what would make a poor template, unless `force` is set.
        """
        if isinstance(slides, str | os.PathLike) or getattr(slides, "ndim", 0) == 3:
            slides = [cast(SlideLike, slides)]  # one slide, whose letters or rows are not the inputs
        sources: list[SlideLike] = []
        for item in slides:
            sources += find_sources([Path(item)]) if isinstance(item, str | os.PathLike) else [item]
        if not sources:
            raise UsageError("A template needs at least one slide or image.")
        choice, threads = RegionChoice.create(regions, include, exclude), threads or available_cores()
        samples: list[Sample] = []
        for source in sources:
            with open_slide(source) as slide:
                sample = sample_slide(slide, threads, choice.for_slide(slide) if choice else None)
            is_patch = slide.info.plain and len(sources) > 1  # of many, some are blank or blurred
            if is_patch and not sample.has_tissue and (samples or source is not sources[-1]):
                continue
            _check_usable(slide.path, sample, samples[0] if samples else sample)
            if not (force or is_patch):
                _refuse_poor(slide.path, scan_faults(sample.coverage))
            samples.append(sample.thinned(len(sources)))
        pooled = cls.of_samples(samples)
        if not force:
            _refuse_poor(slide.path if len(sources) == 1 else f"The {len(sources)} inputs", color_faults(pooled))
        colors = _sorted_colors(sample.picture) if len(sources) == 1 and sample.picture is not None else None
        return replace(pooled, picture_colors=colors)

    @classmethod
    def of_samples(cls, samples: Sequence[Sample]) -> Self:
        """Unchecked. Each must have tissue."""
        pooled = pool_samples(_in_one_plane(samples) if len(samples) > 1 else samples)
        return cls(pixels=pooled.pixels, glass=pooled.glass, profile=pooled.profile)

    @classmethod
    def from_stains(
        cls, stains: tuple[Triple, Triple], concentrations: tuple[float, float], glass: float | Triple = DEFAULT_GLASS
    ) -> Self:
        """From hematoxylin and eosin OD vectors, and each one's 99th-percentile concentration, in sRGB.

        `glass` is the level of bare glass, or its three of red, green and blue.
        """
        glass = glass_levels(glass)
        return cls(pixels=pixels_with_stains(stains, concentrations, glass), glass=glass, profile=srgb_profile())

    @classmethod
    def from_moments(cls, mean: Triple, deviation: Triple, glass: float | Triple = DEFAULT_GLASS) -> Self:
        """From the tissue's mean and standard deviation in CIELAB, in sRGB.

        `glass` is the level of bare glass, or its three of red, green and blue.
        """
        glass = glass_levels(glass)
        pixels = pixels_with_moments(builtin_template().pixels, mean, deviation, glass)
        return cls(pixels=pixels, glass=glass, profile=srgb_profile())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a safetensors file, whole or not at all. It replaces only a template, or else raises OutputError."""
        stored_at(Path(path), "template", self.load)
        write_atomically(Path(path), self.to_bytes())

    def to_bytes(self) -> bytes:
        return FILE.encode(self._fields())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Raises InputError for a file that is foreign, damaged or from a newer release."""
        return cls.from_bytes(FILE.read(path), path)

    @classmethod
    def from_bytes(cls, content: bytes, path: str | os.PathLike[str]) -> Self:
        """`path` names it in errors."""
        return FILE.decode(content, path, cls._from_fields)

    def check(self) -> None:
        """Raises ValueError unless a method can use it. For one that comes from a file."""
        for pixels in (self.pixels, self.picture_colors):
            if pixels is not None and (pixels.dtype != np.uint8 or pixels.shape[1:] != (3,) or not len(pixels)):
                raise ValueError("pixels must be (N, 3) uint8")
        if len(self.pixels) > MAX_PIXELS:
            raise ValueError("too many pixels")
        if not all(1 <= level <= 255 for level in self.glass):
            raise ValueError("glass must be from 1 to 255")
        if self.profile is not None and not is_rgb_profile(self.profile):
            raise ValueError("the profile must be an ICC profile for RGB")

    def _fields(self) -> dict[str, Any]:
        profile = np.frombuffer(self.profile or b"", np.uint8)
        glass = as_triple(np.array(self.glass, float))
        return {"pixels": self.pixels, "glass": glass, "profile": profile, "picture_colors": self.picture_colors}

    @classmethod
    def _from_fields(cls, fields: dict[str, Any]) -> Self:
        glass, profile = as_triple(np.array(fields["glass"], float)), np.asarray(fields["profile"]).tobytes()
        colors = None if fields["picture_colors"] is None else np.asarray(fields["picture_colors"])
        template = cls(pixels=np.asarray(fields["pixels"]), glass=glass, profile=profile or None, picture_colors=colors)
        template.check()
        return template


@cache
def builtin_template() -> Template:
    """Blue-violet nuclei and clear pink cytoplasm, on light neutral glass."""
    return Template.from_stains(
        stains=((0.65, 0.71, 0.28), (0.09, 0.92, 0.38)), concentrations=(1.95, 1.15), glass=(245.0, 245.0, 245.0)
    )


def resolve_template(template: Template | str | os.PathLike[str] | None) -> Template:
    """A template as it is, a file loaded, or the built-in one for None."""
    if template is None:
        return builtin_template()
    return template if isinstance(template, Template) else Template.load(template)


def _in_one_plane(samples: Sequence[Sample]) -> list[Sample]:
    """Each slide's two stains span a plane of optical density, and these are tilted into the mean of those planes.

    Otherwise the difference between two labs' eosins could outweigh that between hematoxylin and eosin, and a
    method would take the two eosins for the template's stains.
    """
    normals = np.array([np.linalg.eigh(each.density.T @ each.density).eigenvectors[:, 0] for each in samples])
    common = np.linalg.eigh(normals.T @ normals).eigenvectors[:, -1]
    tilted = []
    for sample, normal in zip(samples, normals, strict=True):
        height = sample.density @ (common - (normal @ common) * normal)  # of its part in its own plane
        density = sample.density - np.outer(height, common)
        tilted.append(replace(sample, pixels=to_levels(from_density(density, sample.glass))))
    return tilted


def _sorted_colors(picture: Pixels) -> Pixels:
    return without_alpha(unpacked(np.sort(packed(with_alpha(picture)), axis=None)))


def _check_usable(path: Path, sample: Sample, first: Sample) -> None:
    if not sample.has_tissue or sample.stain is Stain.GREY:
        raise InputError(path, "shows no stained tissue to make a template from", "Leave it out, or choose another.")
    if sample.stain is not first.stain:
        cause = f"looks like {sample.stain}, but the first input looks like {first.stain}"
        raise InputError(path, cause, "Make one template for each stain.")


def _refuse_poor(subject: Path | str, faults: Iterable[str]) -> None:
    for fault in faults:
        remedy = "Choose other slides; `stainsvc template suggest` finds good ones. To go ahead anyway, use --force."
        raise InputError(subject, f"would make a poor template, since {fault}", remedy)
