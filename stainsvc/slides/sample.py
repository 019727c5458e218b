"""The one look at a slide from which everything is fitted and checked."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from stainsvc.base.arrays import Mask, Packed, Pixels, Triple, as_triple, over_glass, to_levels, unpacked
from stainsvc.base.errors import InputError
from stainsvc.color.tissue import TissueColors, interleave
from stainsvc.slides.coverage import Coverage, measure_coverage
from stainsvc.slides.fluorescence import is_dark_field
from stainsvc.slides.focusing import focus_on
from stainsvc.slides.geometry import Region
from stainsvc.slides.labels import Label, is_tissue, may_be_tissue
from stainsvc.slides.overview import Overview, make_overview
from stainsvc.slides.pixel_size import PixelSize
from stainsvc.slides.points import Points, count_points
from stainsvc.slides.regions import Regions
from stainsvc.slides.slide import Slide
from stainsvc.slides.stand_ins import with_stand_ins
from stainsvc.slides.survey import READ_WHOLE_BELOW, survey_slide

MAX_PIXELS = 100_000
PATCH_SIDE = 192
_PATCHES = 4
_GLASS_PIXELS = 4096
_PIXELS_FOR_BROWN = 8192
_FEWEST_TO_FIT = 500  # points


@dataclass(frozen=True, eq=False, kw_only=True)
class Sample(TissueColors):
    """Full-resolution tissue pixels from all over a slide, free of glass and ink. None if it has no tissue.

    Nearby tissue stands in for what is left out, so pixels may repeat.
    """

    glass_pixels: Pixels = field(repr=False)
    """(N, 3) stored values of bare glass. Empty where too little was seen, and `glass` is then a guess."""
    pixel_size: PixelSize | None
    coverage: Coverage
    patches: tuple[Pixels, ...] = field(repr=False)
    """A few full-resolution RGB crops of tissue, for whatever needs texture."""
    overview: Overview = field(repr=False)
    doubtful_glass: Triple | None = None
    """An even pink that was taken for stain, but may be tinted glass."""
    picture: Pixels | None = field(default=None, repr=False)
    """All of a plain image that is small enough to be read whole, as RGB."""

    @property
    def has_tissue(self) -> bool:
        return len(self.pixels) > 0

    def thinned(self, pool_size: int) -> "Sample":
        """Only what a pool of so many samples can use, so that a large pool takes no more memory."""
        return replace(
            self,
            pixels=self.pixels[: 2 * MAX_PIXELS // pool_size + 1].copy(),
            glass_pixels=self.glass_pixels[: _GLASS_PIXELS // pool_size + 1].copy(),
            patches=(),
            picture=None,
            overview=Overview(self.overview.rgb[:1, :1].copy(), self.overview.marks[:0].copy()),
        )


def sample_slide(slide: Slide, threads: int = 1, regions: Regions | None = None) -> Sample:
    """The same slide gives the same sample, at any thread count.

    `regions` limit where tissue is taken from; glass and coverage remain the whole slide's. If they hold none
    of its tissue, that is an InputError.
    """
    survey = survey_slide(slide, threads)
    points, labels = survey.points, survey.labels
    seen = may_be_tissue(labels)
    is_whole = slide.info.plain and slide.region.area <= READ_WHOLE_BELOW
    if dark_field := is_dark_field(points, survey.glass_points):  # where "absorbs light" means nothing
        labels = points.scanned.astype(np.uint8)
    elif _only_specks(seen, int(np.count_nonzero(points.scanned))):
        labels = np.where(seen, np.uint8(Label.LEFT_OUT), labels)
    stained = _shuffled(points.words, labels >= Label.TISSUE, _PIXELS_FOR_BROWN)
    coverage = measure_coverage(survey, labels, stained, dark_field=dark_field)
    if regions and not coverage.dark_field:
        points, labels = focus_on(regions, slide, survey, threads)
    if np.count_nonzero(is_tissue(labels)) < _FEWEST_TO_FIT:  # as in a region that is drawn around a vessel
        labels = np.where(labels == Label.DOUBTED, np.uint8(Label.TISSUE), labels)
    tissue = is_tissue(labels)
    if regions and coverage.tissue and np.count_nonzero(tissue) < _FEWEST_TO_FIT:
        cause = f"has next to no tissue in the regions of {regions.path}"
        raise InputError(slide.path, cause, "Check that they were drawn on this image, or draw larger ones.")
    return Sample(
        pixels=_shuffled(*with_stand_ins(points, labels), min(MAX_PIXELS, int(np.count_nonzero(tissue)))),
        glass=survey.glass,
        profile=slide.info.profile,
        glass_pixels=_shuffled(survey.points.words, survey.glass_points, _GLASS_PIXELS),
        pixel_size=slide.pixel_size,
        coverage=coverage,
        patches=_read_patches(slide, points, tissue, survey.glass),
        overview=make_overview(slide.region, survey, points, labels),
        doubtful_glass=survey.doubtful_glass,
        picture=over_glass(survey.overview, survey.glass) if is_whole and survey.overview is not None else None,
    )


def pool_samples(samples: Sequence[Sample]) -> Sample:
    """Several samples with tissue as one, in which each weighs the same and all have the same glass."""
    seen = [sample for sample in samples if len(sample.glass_pixels)]
    glass = np.median([sample.glass for sample in seen or samples], axis=0).round(1)

    def under_common_light(sample: Sample, pixels: Pixels) -> Pixels:
        return to_levels(pixels * (glass / sample.glass)) if len(sample.glass_pixels) else pixels

    profiles = {sample.profile for sample in samples}
    return replace(
        samples[0],
        pixels=interleave([under_common_light(sample, sample.pixels) for sample in samples], MAX_PIXELS),
        glass=as_triple(glass),
        glass_pixels=interleave([under_common_light(sample, sample.glass_pixels) for sample in samples], _GLASS_PIXELS),
        profile=profiles.pop() if len(profiles) == 1 else None,
    )


def _only_specks(tissue: Mask, scanned: int) -> bool:
    """Too few points, or a sprinkling that nowhere fills half a block."""
    count = np.count_nonzero(tissue)
    return bool(count < min(150, scanned / 4) or (count < 0.02 * scanned and tissue.mean(axis=-1).max() < 0.5))


@lru_cache(maxsize=2)  # patches of one size come in thousands
def _permutation(count: int) -> NDArray[np.int64]:
    return np.random.RandomState(0).permutation(count)  # whose stream, unlike Generator's, never changes


def _shuffled(words: Packed, chosen: Mask, limit: int) -> Pixels:
    """All points are shuffled before any are chosen, so that leaving some out does not reorder the rest."""
    order = _permutation(chosen.size)
    picks = order[chosen.ravel()[order]][:limit]
    return np.ascontiguousarray(unpacked(words.ravel()[picks])[:, :3])


def _read_patches(slide: Slide, points: Points, tissue: Mask, glass: Triple) -> tuple[Pixels, ...]:
    """Crops around blocks that are rich in tissue, spread over all such blocks."""
    richness = count_points(tissue)
    rich = points.block_corners()[richness >= max(0.8 * richness.max(), 1)]
    width, height = min(PATCH_SIDE, slide.region.width), min(PATCH_SIDE, slide.region.height)
    count = min(_PATCHES, len(rich), max(1, slide.region.area // (4 * PATCH_SIDE**2)))
    patches = []
    for index in range(count):
        corner = rich[(2 * index + 1) * len(rich) // (2 * count)] - PATCH_SIDE // 3
        x, y = np.clip(corner, 0, (slide.region.width - width, slide.region.height - height)).tolist()
        patches.append(over_glass(slide.read(Region(x, y, width, height)), glass))
    return tuple(patches)
