"""Templates: the look to reach."""

import hashlib
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Self, cast

import numpy as np
import safetensors
import safetensors.numpy
from pydantic import Field

from stainsvc.base.arrays import Triple, to_levels
from stainsvc.base.errors import InputError, UsageError, describe
from stainsvc.base.files import write_atomically
from stainsvc.base.records import Record
from stainsvc.base.threads import available_cores
from stainsvc.color.density import from_density
from stainsvc.color.profiles import srgb_profile
from stainsvc.color.stains import unit
from stainsvc.color.tissue import Stain, TissueColors
from stainsvc.slides.sample import MAX_PIXELS, Sample, pool_samples, sample_slide
from stainsvc.slides.slide import SlideLike, open_slide
from stainsvc.slides.sources import find_sources

FORMAT_VERSION = 1
MAX_FILE_BYTES = 64_000_000  # the largest scanner profiles are about 13 MB

_KEY = "stainsvc_template"
_MAKE_ONE = "Make a template with `stainsvc template create`."

_Level = Annotated[float, Field(ge=1, le=255)]


class _Header(Record):
    format_version: int
    glass: tuple[_Level, _Level, _Level]
    digest: str


@dataclass(frozen=True, eq=False, kw_only=True)
class Template(TissueColors):
    """A shuffled sample of tissue colours, with their glass and ICC profile. It holds no image."""

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the content, which identifies the template in recipes."""
        head = json.dumps([[float(level) for level in self.glass], len(self.pixels)]).encode()
        return hashlib.sha256(head + self.pixels.tobytes() + (self.profile or b"")).hexdigest()

    @classmethod
    def create(cls, slides: Iterable[SlideLike], *, threads: int | None = None) -> Self:
        """From slides, folders of them or RGB arrays. Each slide weighs the same."""
        if isinstance(slides, str | os.PathLike) or getattr(slides, "ndim", 0) == 3:
            slides = [cast(SlideLike, slides)]  # one slide, whose letters or rows are not the inputs
        sources: list[SlideLike] = []
        for item in slides:
            sources += find_sources([Path(item)]) if isinstance(item, str | os.PathLike) else [item]
        if not sources:
            raise UsageError("A template needs at least one slide or image.")
        samples: list[Sample] = []
        for source in sources:
            with open_slide(source) as slide:
                sample = sample_slide(slide, threads or available_cores())
            _check_usable(slide.path, sample, samples[0] if samples else sample)
            samples.append(sample.thinned(len(sources)))
        pooled = pool_samples(samples)
        return cls(pixels=pooled.pixels, glass=pooled.glass, profile=pooled.profile)

    @classmethod
    def from_stains(cls, stains: tuple[Triple, Triple], strengths: tuple[float, float], glass: Triple) -> Self:
        """From hematoxylin and eosin OD vectors, and each one's 99th-percentile concentration, in sRGB.

        The pixels are synthesized, with the mix of nuclei, cytoplasm and stroma of typical tissue.
        """
        random = np.random.RandomState(0)
        count = MAX_PIXELS // 2
        share = np.clip(1.08 * random.beta(1.35, 1.75, count) - 0.045, 0, 1)  # of hematoxylin
        total = (0.62 + 1.0 * share**2) * random.gamma(5.0, 1 / 5.0, count) + 0.14
        amounts = np.column_stack([share, 1 - share]) * total[:, np.newaxis]
        amounts *= strengths / np.percentile(amounts, 99, axis=0)
        pixels = to_levels(from_density(amounts @ unit(np.array(stains)), glass))
        return cls(pixels=pixels, glass=glass, profile=srgb_profile())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a safetensors file, whole or not at all."""
        write_atomically(Path(path), self.to_bytes())

    def to_bytes(self) -> bytes:
        header = _Header(format_version=FORMAT_VERSION, glass=self.glass, digest=self.digest)
        arrays = {"pixels": np.ascontiguousarray(self.pixels), "profile": np.frombuffer(self.profile or b"", np.uint8)}
        return safetensors.numpy.save(arrays, {_KEY: header.model_dump_json()})

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Raises InputError for a file that is foreign, damaged or from a newer release."""
        try:
            may_be_one = Path(path).stat().st_size <= MAX_FILE_BYTES and Path(path).is_file()  # a pipe would block
            return cls.from_bytes(Path(path).read_bytes() if may_be_one else b"", path)
        except OSError as error:
            raise InputError(path, f"cannot read the template ({describe(error)})", _MAKE_ONE) from error

    @classmethod
    def from_bytes(cls, content: bytes, path: str | os.PathLike[str]) -> Self:
        """`path` names it in errors."""
        try:
            arrays = safetensors.numpy.load(content)
            index = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])  # which `load` does not return
            fields = json.loads(index["__metadata__"][_KEY])
            if fields["format_version"] > FORMAT_VERSION:
                raise InputError(path, "the template is from a newer stainsvc", "Upgrade stainsvc.")
            header, pixels, profile = _Header(**fields), arrays["pixels"], arrays["profile"]
        except (safetensors.SafetensorError, ValueError, KeyError, TypeError, RecursionError) as error:
            raise InputError(path, "is not a template, or is a damaged one", _MAKE_ONE) from error
        template = cls(pixels=pixels, glass=header.glass, profile=profile.tobytes() or None)
        well_formed = pixels.dtype == np.uint8 and pixels.shape[1:] == (3,) and 0 < len(pixels) <= MAX_PIXELS
        if not well_formed or template.digest != header.digest:
            raise InputError(path, "the template is damaged: it does not match its hash", "Copy it again.")
        return template


@cache
def builtin_template() -> Template:
    """Blue-violet nuclei and clear pink cytoplasm, on light neutral glass."""
    return Template.from_stains(
        stains=((0.65, 0.71, 0.28), (0.09, 0.92, 0.38)), strengths=(1.95, 1.15), glass=(245.0, 245.0, 245.0)
    )


def resolve_template(template: Template | str | os.PathLike[str] | None) -> Template:
    """A template as it is, a file loaded, or the built-in one for None."""
    if template is None:
        return builtin_template()
    return template if isinstance(template, Template) else Template.load(template)


def _check_usable(path: Path, sample: Sample, first: Sample) -> None:
    if not sample.has_tissue or sample.stain is Stain.GREY:
        raise InputError(path, "shows no stained tissue to make a template from", "Leave it out, or choose another.")
    if sample.stain is not first.stain:
        cause = f"looks like {sample.stain}, but the first input looks like {first.stain}"
        raise InputError(path, cause, "Make one template for each stain.")
