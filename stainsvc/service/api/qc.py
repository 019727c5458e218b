"""Routes for quality control."""

import io
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import chain
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import Field

from stainsvc.base.choices import Verdict
from stainsvc.base.errors import InputError, NotFoundError
from stainsvc.catalog import jobs, measures
from stainsvc.catalog.measures import Measured, Position
from stainsvc.catalog.search import Scope
from stainsvc.qc.measures import Measures
from stainsvc.qc.pages.table import MEASURE_COLUMNS, measure_cells, start_table
from stainsvc.qc.report import Report
from stainsvc.service.api.parameters import LabAndDates, Limited, TheService, split_page
from stainsvc.service.context import Service
from stainsvc.service.jobs.showing import shown_path
from stainsvc.service.views.base import Page, View

router = APIRouter(tags=["quality control"])

_EPOCH, _TICK = datetime(1970, 1, 1, tzinfo=UTC), timedelta(microseconds=1)
_ROWS_AT_ONCE = 250  # in one transaction, during which SQLite's writers wait
_FACTS = ("job_id", "at", "lab", "scanner", "reference", "slide", "verdict")


class MeasuresQuery(LabAndDates, Limited):
    cursor: str | None = Field(None, pattern=r"^[0-9]{1,17}-[0-9]{1,18}$", description="`next` of the page before.")


class JobMeasures(View):
    job_id: int
    at: datetime
    """When they were recorded."""
    lab: str | None
    scanner: str | None
    reference: str | None
    slide: str | None
    verdict: Verdict | None
    codes: list[str]
    """One for each reason of the verdict."""
    measures: Measures
    timings: dict[str, float]
    """Seconds by stage."""


@router.get("/jobs/{job_id}/qc", response_model=dict[str, Any])
def show_report(job_id: int, service: TheService) -> Response:
    """The QC report of a job that is done or held, with its pictures."""
    with service.catalog.reading() as connection:
        job = jobs.get(connection, job_id)
    if job.report is None or job.is_training:
        cause = "trains a model" if job.is_training else f"is {job.state}" if job.slide else "was purged"
        raise NotFoundError(f"Job {job_id} has no QC report: it {cause}.")
    try:
        return Response(Report.load(service.storage.path_of(job.report)).to_bytes(), media_type="application/json")
    except InputError as error:
        raise NotFoundError(f"{error.path}: {error.cause}. Check its share, or submit the slide again.") from error


@router.get("/measures")
def list_measures(query: Annotated[MeasuresQuery, Query()], service: TheService) -> Page[JobMeasures]:
    """Oldest first."""
    found = _find(service, query, query.limit + 1, _position(query.cursor) if query.cursor else None)
    rows, cursor = split_page(found, query.limit, lambda row: _cursor(row.position))
    return Page(items=[_view(service, row) for row in rows], next=cursor)


@router.get("/measures.csv", response_class=StreamingResponse, responses={200: {"content": {"text/csv": {}}}})
def export_measures(query: Annotated[LabAndDates, Query()], service: TheService) -> Response:
    """All that match, oldest first, with each measure in a column of its own."""
    chunks = _table(service, query)
    first = next(chunks)  # while a failure can still have its status
    headers = {"Content-Disposition": 'attachment; filename="measures.csv"'}
    return StreamingResponse(chain([first], chunks), media_type="text/csv", headers=headers)


def _table(service: Service, query: LabAndDates) -> Iterator[str]:
    text, after = io.StringIO(newline=""), None
    write_row = start_table(text, (*_FACTS, "codes", *MEASURE_COLUMNS, "seconds"))
    while True:
        rows = _find(service, query, _ROWS_AT_ONCE, after)
        for row in rows:
            view = _view(service, row)
            totals = {"codes": " ".join(view.codes), "seconds": round(sum(view.timings.values()), 3)}
            write_row(view.model_dump(mode="json", include=set(_FACTS)) | measure_cells(view.measures) | totals)
        yield text.getvalue()
        if len(rows) < _ROWS_AT_ONCE:
            return
        after = rows[-1].position
        text.seek(0)
        text.truncate()


def _find(service: Service, query: LabAndDates, limit: int, after: Position | None) -> list[Measured]:
    with service.catalog.reading() as connection:
        return measures.find(connection, Scope(lab=query.lab, since=query.since, until=query.until), limit, after)


def _cursor(position: Position) -> str:
    return f"{(position.at - _EPOCH) // _TICK}-{position.job_id}"


def _position(cursor: str) -> Position:
    ticks, job_id = map(int, cursor.split("-"))
    return Position(_EPOCH + ticks * _TICK, job_id)


def _view(service: Service, row: Measured) -> JobMeasures:
    return JobMeasures(
        job_id=row.job.id,
        at=row.position.at,
        lab=row.job.lab,
        scanner=row.job.scanner,
        reference=row.job.reference,
        slide=shown_path(service, row.job.slide),
        verdict=row.job.verdict,
        codes=row.codes,
        measures=Measures.model_validate(row.values),
        timings=row.timings,
    )
