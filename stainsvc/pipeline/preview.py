"""Pictures of what a template looks like, though it holds no image, and of what it does to slides."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from stainsvc.base.arrays import Floats, Pixels, to_levels
from stainsvc.color.density import from_density
from stainsvc.color.estimation import macenko_stains
from stainsvc.color.staining import measure_staining
from stainsvc.color.tissue import TissueColors, second_stain
from stainsvc.outputs.sheets import Panel, picture_sheet
from stainsvc.pipeline.fitting import fit_slide
from stainsvc.pipeline.job import Job
from stainsvc.slides.overview import OVERVIEW_SIDE
from stainsvc.slides.sources import Source
from stainsvc.slides.synthetic import generate_section

MAX_SLIDES = 12

_SIDE = OVERVIEW_SIDE


def template_panels(template: TissueColors) -> list[Panel]:
    staining = measure_staining(template, macenko_stains, template.textbook_stains)
    stains = staining.stains * np.nan_to_num(staining.strengths)[:, np.newaxis]  # at their strongest

    def stained(amounts: Floats) -> Pixels:
        return to_levels(from_density(amounts.reshape(-1, 2) @ stains, template.glass)).reshape(_SIDE, _SIDE, 3)

    section = generate_section((_SIDE, _SIDE), seed=4, tissue_share=0.9)
    steps = np.arange(_SIDE) * 8 // _SIDE / 7
    second = second_stain(template.stain)
    return [
        ("Made-up tissue in these stains", stained(section / np.percentile(section, 99, axis=(0, 1)))),
        (f"Hematoxylin down, {second} across", stained(np.stack(np.meshgrid(steps, steps, indexing="ij"), axis=-1))),
        ("Its tissue's colours, pale to dark", _sorted_pixels(template)),
    ]


def preview_sheet(job: Job, sources: Sequence[Source]) -> bytes:
    """A PNG of the job's template, and of up to `MAX_SLIDES` slides before and after."""
    return picture_sheet([template_panels(job.template), *(_slide_panels(job, each) for each in sources[:MAX_SLIDES])])


def _sorted_pixels(template: TissueColors) -> Pixels:
    """Rows by density, and within each row from pink to blue."""
    side = _SIDE // 5
    density = np.resize(template.density, (side * side, 3))
    rows = np.argsort(density.sum(axis=1)).reshape(side, side)
    redness = (density[:, 0] - density[:, 1] / 2)[rows]
    pixels = np.resize(template.pixels, (side * side, 3))[np.take_along_axis(rows, redness.argsort(axis=1), axis=1)]
    return _enlarged(pixels)


def _slide_panels(job: Job, source: Source) -> list[Panel]:
    with job.open(source) as slide:
        sample = job.sample(slide, job.settings.threads)
        transform = fit_slide(job, slide, sample).transform
    pictures = [sample.overview.rgb, *sample.patches[:1]]
    before = [(str(source.name), pictures[0]), *(("Detail", _enlarged(each)) for each in pictures[1:])]
    if transform is None:
        return [*before, ("It would be held", np.full((1, 1, 3), 255, np.uint8))]
    after = [
        ("After", transform(pictures[0])),
        *(("Detail, after", _enlarged(transform(each))) for each in pictures[1:]),
    ]
    return [panel for pair in zip(before, after, strict=True) for panel in pair]


def _enlarged(rgb: Pixels) -> Pixels:
    scale = _SIDE / max(rgb.shape[:2])
    size = max(round(rgb.shape[1] * scale), 1), max(round(rgb.shape[0] * scale), 1)
    return np.asarray(Image.fromarray(rgb).resize(size, Image.Resampling.BICUBIC))
