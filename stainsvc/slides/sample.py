"""The one look at a slide from which everything is fitted and checked."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from stainsvc.base.arrays import Mask, Packed, Pixels, Triple, as_triple, over_glass, to_levels, unpacked
from stainsvc.base.errors import InputError
from stainsvc.color.density import to_density
from stainsvc.color.quantiles import percentile
from stainsvc.color.tissue import TissueColors, brown_share, interleave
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
from stainsvc.slides.survey import READ_WHOLE_BELOW, Survey, survey_slide

MAX_PIXELS = 100_000
PATCH_SIDE = 192
_PATCHES = 4
_GLASS_PIXELS = 4096
_PIXELS_FOR_BROWN = 8192
_FEWEST_TO_FIT = 500  # points
_DUST_SQUARE, _FEWEST_SQUARES = 8, 16  # blocks a side, or a whole window
_PATTERN = 1.25  # levels of coarse detail beyond noise; scanned glass has up to 1


@dataclass(frozen=True, kw_only=True)
class Coverage:
    """What a slide shows, as shares from 0 to 1."""

    scanned: float
    """Of the whole area."""
    tissue: float
    """Of the scanned area."""
    ink: float
    """Of all that is not glass."""
    left_out: float
    """Of all that is not glass: folds, dust and edges."""
    blur: float
    """Of the tissue."""
    dark_field: bool
    """It is fluorescence, or mostly black. Such a slide has no tissue, ink or glass to measure."""
    brown: float = 0
    """Of all that is not glass, since much of it may be left out of the tissue: DAB or pigment."""
    dust: float = 0
    """Of the bare glass. As much is likely to lie on the tissue, where it can pass for nuclei."""
    textured: float = 0
    """Of the scanned area, where no tissue was found: what has a pattern all the same, as faint tissue has."""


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
    coverage = _coverage(survey, labels, dark_field)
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


def _coverage(survey: Survey, labels: NDArray[np.uint8], dark_field: bool) -> Coverage:
    counts = [int(np.count_nonzero(labels == label)) for label in Label]
    fitted = counts[Label.TISSUE] + counts[Label.BLURRED]
    marked = max(sum(counts[Label.TISSUE :]), 1)
    scanned = labels.size - counts[Label.UNSCANNED] + survey.blank_points
    stained = _shuffled(survey.points.words, labels >= Label.TISSUE, _PIXELS_FOR_BROWN)
    return Coverage(
        scanned=scanned / survey.all_points,
        tissue=(fitted + counts[Label.DOUBTED]) / max(scanned, 1),
        ink=counts[Label.INK] / marked,
        left_out=counts[Label.LEFT_OUT] / marked,
        blur=(counts[Label.BLURRED] + counts[Label.WASH]) / max(fitted + counts[Label.WASH], 1),
        dark_field=dark_field,
        brown=brown_share(to_density(stained, survey.glass)),
        dust=_dust_share(labels, survey.blank_points),
        textured=0 if fitted else _textured_share(survey.points),
    )


def _dust_share(labels: NDArray[np.uint8], blank_points: int) -> float:
    """The median over squares of bare glass, since dust lies all over and a pen stroke does not."""
    is_bare = (count_points(may_be_tissue(labels)) == 0) & (count_points(labels == Label.GLASS) > 0)
    specks = count_points((labels == Label.INK) | (labels == Label.LEFT_OUT)) / labels.shape[-1]
    sums = np.stack([is_bare, specks * is_bare])
    for axis in (2, 3):
        sums = np.add.reduceat(sums, np.arange(0, sums.shape[axis], _DUST_SQUARE), axis)
    bare, dusty = sums[:, sums[0] > _DUST_SQUARE]
    shares = np.append(dusty / bare, np.zeros(blank_points // labels[0].size))
    return float(percentile(shares, 50)) if len(shares) >= _FEWEST_SQUARES else 0


def _textured_share(points: Points) -> float:
    """Noise is as strong at any reach, whereas a pattern of cells is stronger at the longer one."""
    whole = points.scanned.all(axis=-1)
    coarse, fine = points.coarse[whole].mean(axis=-1), points.fine[whole].mean(axis=-1)
    return int(np.count_nonzero(coarse**2 - fine**2 > _PATTERN**2)) / max(len(coarse), 1)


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
