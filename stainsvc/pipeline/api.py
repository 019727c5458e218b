"""`stainsvc.normalize` and `stainsvc.fit`."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from stainsvc.color.transform import Transform
from stainsvc.methods.model import Model
from stainsvc.methods.template import Template
from stainsvc.pipeline.batch import Batch
from stainsvc.pipeline.fitting import fit_slide
from stainsvc.pipeline.job import Job
from stainsvc.pipeline.keywords import OUTPUT_SETTINGS, check_keywords
from stainsvc.pipeline.result import Result
from stainsvc.slides.regions import RegionChoice
from stainsvc.slides.slide import SlideLike
from stainsvc.slides.sources import source_at


def normalize(
    slide: str | os.PathLike[str],
    out_dir: str | os.PathLike[str],
    method: str | None = None,
    template: Template | str | os.PathLike[str] | None = None,
    options: Mapping[str, Any] | None = None,
    *,
    model: Model | str | os.PathLike[str] | None = None,
    regions: str | os.PathLike[str] | None = None,
    include: Iterable[str] = (),
    exclude: Iterable[str] = (),
    **settings: Any,
) -> Result:
    """Normalize one slide or image into `out_dir`, with its QC report.

    `template` defaults to the built-in H&E. A `model` takes its place, and implies the method.
    `regions` is a GeoJSON file or a folder of them, whose classes `include` and `exclude` steer the fit.
    `options` are the method's own. `settings` are the command's:
    `format`, `levels`, `quality`, `lossless`, `source_mpp`, `target_mpp`, `crop`, `framing`, `fill_damage`,
    `force`, `overwrite`, `threads` and `device`.

    A held slide gives a result without an output. A failure raises StainsvcError and leaves no output.
    """
    check_keywords(normalize, settings)
    job = Job.create(method, template, options, settings, model, RegionChoice.create(regions, include, exclude))
    batch = Batch.plan(job, [source_at(Path(slide))], Path(out_dir))
    (result,) = [*batch.settled, *batch.run()]
    if result.error:
        raise result.error
    return result


def fit(
    slide: SlideLike,
    method: str | None = None,
    template: Template | str | os.PathLike[str] | None = None,
    options: Mapping[str, Any] | None = None,
    *,
    model: Model | str | os.PathLike[str] | None = None,
    regions: str | os.PathLike[str] | None = None,
    include: Iterable[str] = (),
    exclude: Iterable[str] = (),
    **settings: Any,
) -> Transform:
    """The transform that `normalize` would apply to a slide, an image or a uint8 RGB array.

    Its arguments are those of `normalize`, but the only `settings` are those that bear on a fit:
    `source_mpp`, `crop`, `framing`, `fill_damage`, `force`, `threads` and `device`.

    Raises HeldError where `normalize` would hold the slide, unless `force=True`. A blank patch is not held:
    its transform only turns its glass into the template's.
    """
    check_keywords(fit, settings, without=OUTPUT_SETTINGS)
    job = Job.create(method, template, options, settings, model, RegionChoice.create(regions, include, exclude))
    with job.open(slide) as opened:
        return fit_slide(job, opened, job.sample(opened, job.settings.threads)).usable(job, opened)
