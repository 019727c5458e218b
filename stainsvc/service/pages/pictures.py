"""A job's thumbnails, and the tiles of its viewer."""

from typing import Any, Literal

import numpy as np
import simplejpeg
from fastapi import APIRouter, Request, Response
from starlette.concurrency import run_in_threadpool

from stainsvc.base.arrays import Pixels
from stainsvc.base.errors import NotFoundError
from stainsvc.base.text import readable
from stainsvc.catalog import jobs
from stainsvc.catalog.jobs import JobRecord
from stainsvc.pipeline.zooms import TILE
from stainsvc.service.api.parameters import TheService
from stainsvc.service.context import Service
from stainsvc.service.viewing.comparison import Side, close_views, view_of
from stainsvc.service.viewing.evidence import report_of, thumbnail
from stainsvc.service.viewing.photographs import refuse_photograph

router = APIRouter(prefix="/pictures/jobs/{job_id}")

TILES_AT_ONCE = 4
"""Each takes megabytes, and a thread of those that the API and the pages need too. Others wait, which takes neither."""

_PATIENCE_SECONDS = 0.4


@router.get("/{stage}.jpg")
def send_thumbnail(job_id: int, stage: Literal["before", "after"], service: TheService) -> Response:
    job = _job(service, job_id)
    if (report := report_of(service, job)) is None or job.slide is None:
        raise NotFoundError(f"Job {job_id} has no QC report, or no longer its own.")
    refuse_photograph(service.storage.path_of(job.slide), report.recipe.framing, report.source.pixel_size)
    return _jpeg(thumbnail(report, stage))


@router.get("/view")
def describe_view(job_id: int, service: TheService, afresh: bool = False) -> dict[str, Any]:
    """Ask again until `progress` is 1. Until then, tiles of far zooms are drafts."""
    comparison = view_of(service, _job(service, job_id))
    if comparison.problems and afresh:  # a share may have come back
        close_views(service, _job(service, job_id).slide_id)
        comparison = view_of(service, _job(service, job_id))
    return {
        "size": comparison.size,
        "pixelSize": comparison.pixel_size,
        "tileSize": TILE,
        "preview": comparison.preview,
        "problems": {side: readable(problem) for side, problem in comparison.problems.items()},
        "layers": comparison.layers,
        "progress": comparison.progress(_PATIENCE_SECONDS),
    }


@router.get("/{side}/{times}/{column}/{row}.jpg")
async def send_tile(
    request: Request, job_id: int, side: Side, times: int, column: int, row: int, service: TheService
) -> Response:
    async with request.app.state.tile_turns:
        return await run_in_threadpool(_tile, service, job_id, side, times, column, row)


def _tile(service: Service, job_id: int, side: Side, times: int, column: int, row: int) -> Response:
    comparison = view_of(service, _job(service, job_id))
    if side in comparison.problems:
        raise NotFoundError(comparison.problems[side])
    return _jpeg(comparison.tiles[side](times, column, row))


def _job(service: Service, job_id: int) -> JobRecord:
    with service.catalog.reading() as connection:
        return jobs.get(connection, job_id)


def _jpeg(rgb: Pixels) -> Response:
    """With colour at full resolution, since colour is what is judged."""
    return Response(simplejpeg.encode_jpeg(np.ascontiguousarray(rgb), 90, "RGB", "444"), media_type="image/jpeg")
