"""`stainsvc.PatchNormalizer`."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from stainsvc.base.arrays import Pixels
from stainsvc.base.errors import UsageError
from stainsvc.color.pictures import Picture, PictureStep, through_levels
from stainsvc.methods.model import Model
from stainsvc.methods.patches import apply_once, fit_patch
from stainsvc.methods.registry import make_normalizer
from stainsvc.methods.template import Template
from stainsvc.pipeline.job import Job
from stainsvc.slides.glance import glance, scattered


class PatchNormalizer(PictureStep):
    """Fits each picture that it is called on, and applies that fit. For patches whose slide is not at hand.

    It is many times quicker than `stainsvc.fit`, because it looks at a few thousand pixels only, leaves out no ink
    or folds, gives no verdict, and maps colours in float32. Picklable.
    """

    def __init__(
        self,
        method: str | None = None,
        template: Template | str | os.PathLike[str] | None = None,
        options: Mapping[str, Any] | None = None,
        *,
        model: Model | str | os.PathLike[str] | None = None,
        device: str | None = None,
    ) -> None:
        job = Job.create(method, template, options, {"device": device}, model)
        quick = {**job.normalizer.patch_options, **(options or {})}
        self._job = replace(job, normalizer=make_normalizer(job.method, quick))

    def _change(self, rgb: Picture) -> Picture:
        if rgb.ndim == 2:
            raise UsageError("PatchNormalizer needs pictures, HWC or NHWC, not a list of colours.")
        return through_levels(self._normalize, rgb)

    def _normalize(self, rgb: Pixels) -> Pixels:
        if not rgb.size:
            return rgb.copy()
        if rgb.ndim > 3:
            return np.stack([self._normalize(each) for each in rgb])
        job, patch = self._job, np.ascontiguousarray(rgb)
        sample = glance(patch.reshape(-1, 3).take(scattered(patch.size // 3), axis=0), patch)
        return apply_once(job.placed(fit_patch(job.normalizer, sample, job.model or job.template)), patch)
