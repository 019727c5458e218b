"""What each row does to an image: nothing, a blur, or what `normalize` would."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.ndimage import gaussian_filter

from stainsvc.base.arrays import Pixels, over_glass, to_levels, without_alpha
from stainsvc.pipeline.fitting import fit_slide
from stainsvc.pipeline.job import Job
from stainsvc.pipeline.normalized import NormalizedSlide
from stainsvc.qc.model_rules import check_structure
from stainsvc.qc.rules import Finding
from stainsvc.slides.geometry import Region
from stainsvc.slides.sample import Sample
from stainsvc.slides.slide import Slide

BLUR_SIGMA = 1.5  # pixels
_BLUR_REACH = 6


class Treated(NamedTuple):
    pictures: list[Pixels]
    """RGB, for each region."""
    findings: Sequence[Finding] = ()


Treatment: TypeAlias = Callable[[Slide, Sample, Sequence[Region]], Treated]


def unchanged(slide: Slide, sample: Sample, regions: Sequence[Region]) -> Treated:
    return Treated([over_glass(slide.read(region), sample.glass) for region in regions])


def blurred(slide: Slide, sample: Sample, regions: Sequence[Region]) -> Treated:
    """It changes no colour, yet raises PSNR and SSIM wherever the target is softer or a little out of line."""

    def blur(region: Region) -> Pixels:
        x, y, width, height = region.shifted(-_BLUR_REACH, -_BLUR_REACH)
        around = Region(x, y, width + 2 * _BLUR_REACH, height + 2 * _BLUR_REACH).overlap(slide.region)
        rgb = over_glass(slide.read(around), sample.glass)
        soft = gaussian_filter(rgb, BLUR_SIGMA, output=np.float32, radius=_BLUR_REACH, axes=(0, 1))
        return to_levels(soft[region.within(around).slices])

    return Treated(list(map(blur, regions)))


def normalized(job: Job, slide: Slide, sample: Sample, regions: Sequence[Region]) -> Treated:
    """The job must be forced."""
    fit = fit_slide(job, slide, replace(sample))  # a copy has nothing cached, so no method is timed on another's work
    assert fit.transform is not None
    result = NormalizedSlide(slide, fit.transform, sample.glass)
    pictures = [without_alpha(result.read(region)) for region in regions]
    tissue_pixels = min(sum(region.area for region in regions), sample.coverage.tissue * slide.region.area)
    return Treated(pictures, [*fit.findings, *check_structure(result.changed, max(tissue_pixels, 1))])
