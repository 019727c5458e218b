"""`stainsvc.normalize` and `stainsvc.fit`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stainsvc.base.choices import Verdict
from stainsvc.base.errors import HeldError
from stainsvc.color.transform import Transform
from stainsvc.methods.model import Model
from stainsvc.methods.template import Template
from stainsvc.pipeline.batch import Batch
from stainsvc.pipeline.fitting import fit_slide
from stainsvc.pipeline.job import Job
from stainsvc.pipeline.result import Result
from stainsvc.slides.sample import sample_slide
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
    **settings: Any,
) -> Result:
    """Normalize one slide or image into `out_dir`, with its QC report.

    `template` defaults to the built-in H&E. A `model` takes its place, and implies the method.
    `options` are the method's own. `settings` are the command's:
    `format`, `levels`, `quality`, `lossless`, `source_mpp`, `target_mpp`, `crop`, `fill_damage`, `force`,
    `overwrite`, `threads` and `device`.

    A held slide gives a result without an output. A failure raises StainsvcError and leaves no output.
    """
    batch = Batch.plan(Job.create(method, template, options, settings, model), [source_at(Path(slide))], Path(out_dir))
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
    **settings: Any,
) -> Transform:
    """The transform that `normalize` would apply to a slide, an image or a uint8 RGB array.

    Raises HeldError where `normalize` would hold the slide, unless `force=True`. A blank patch is not held:
    its transform only turns its glass into the template's.
    """
    job = Job.create(method, template, options, settings, model)
    with job.open(slide) as opened:
        fitted = fit_slide(job, opened, sample_slide(opened, job.settings.threads))
    holds = [finding.reason for finding in fitted.findings if finding.verdict is Verdict.HOLD]
    if fitted.transform is None or (holds and not job.settings.force):
        raise HeldError(f"{opened.path}: {' '.join(holds)} To fit it anyway, pass force=True.")
    return fitted.transform
