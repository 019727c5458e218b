"""What a job has left to look at: its QC report, and the pictures in that."""

import base64
from typing import Literal

import numpy as np
import simplejpeg

from stainsvc.base.arrays import Pixels
from stainsvc.base.errors import InputError, NotFoundError, UnavailableError
from stainsvc.catalog.jobs import JobRecord
from stainsvc.outputs.provenance import Recipe
from stainsvc.qc.pages.images import jpeg_url
from stainsvc.qc.report import Report
from stainsvc.service.context import Service


def report_of(service: Service, job: JobRecord) -> Report | None:
    """None also if it cannot be read, or a later job has replaced it."""
    if job.report is None or job.is_training:
        return None
    try:
        report = Report.load(service.storage.path_of(job.report))
    except (InputError, UnavailableError):
        return None
    is_own = (report.source.fingerprint, report.recipe) == (job.fingerprint, Recipe.model_validate(job.recipe))
    return report if is_own else None


def thumbnail(report: Report, stage: Literal["before", "after"]) -> Pixels:
    """Where nothing was fitted, 'after' is the same as 'before'."""
    url = (stage == "after" and jpeg_url(report.pictures.after)) or jpeg_url(report.pictures.before)
    if not url:
        raise NotFoundError("The QC report's picture is damaged. Submit the slide again.")
    return np.asarray(simplejpeg.decode_jpeg(base64.b64decode(url.partition(",")[2])))
