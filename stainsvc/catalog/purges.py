"""Forgetting a slide.

A purge has two transactions, with the removal of files between them. After the first, the slide has `purged_at`
but still its path and the names of its results, so a purge that is cut short can be found and finished.
"""

import re
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from pathlib import PurePosixPath
from typing import Any

from sqlalchemy import delete, or_, select, update

from stainsvc.base.choices import Review, State
from stainsvc.base.errors import ConflictError, NotFoundError, UnavailableError
from stainsvc.catalog import events, jobs, models
from stainsvc.catalog import tables as t
from stainsvc.catalog.database import MAX_ID, Catalog, Connection, now, upsert
from stainsvc.catalog.jobs import JOB_ROWS, JobRecord, to_record
from stainsvc.catalog.location import Location
from stainsvc.catalog.outputs import OutputName

_PURGED = "This named a slide that was purged."


class PublishingError(ConflictError):
    """A job of the slide is giving its result a name, which cannot be stopped."""


@dataclass(frozen=True, kw_only=True)
class Holdings:
    """What the catalog has of one slide."""

    slide: Location | None
    """None once it is purged."""
    stamp: str | None = None
    jobs: Sequence[JobRecord] = ()
    names: Sequence[OutputName] = ()
    models: Sequence[str] = ()
    """NAME@VERSION of those that were trained on it."""
    model_pages: Sequence[Location] = ()
    """Which may show its tissue."""


def slide_with_key(connection: Connection, key: str) -> int | None:
    return connection.execute(select(t.slides.c.id).where(t.slides.c.key == key)).scalar()


def add_slide(connection: Connection, key: str, slide: Location) -> int:
    """One that never had a job, so that its purge can be recorded, and finished if it is cut short."""
    statement = upsert(connection, t.slides).values(key=key, used_at=now(), **slide._asdict())
    connection.execute(statement.on_conflict_do_nothing())
    return slide_with_key(connection, key) or 0


def trainings(connection: Connection) -> list[JobRecord]:
    return list(map(to_record, connection.execute(JOB_ROWS.where(t.jobs.c.slide_id.is_(None))).mappings()))


def holdings(connection: Connection, slide_id: int) -> Holdings:
    slide = _slide(connection, slide_id)
    job_rows = connection.execute(JOB_ROWS.where(t.jobs.c.slide_id == slide_id).order_by(t.jobs.c.id)).mappings().all()
    names = connection.execute(select(t.output_names).filter_by(slide_id=slide_id).order_by("output_path"))
    trained = models.trained_on(connection, {row["fingerprint"] for row in job_rows} - {None})
    references = [stored.reference for stored in trained]
    pages = select(t.jobs.c.output_root, t.jobs.c.report_path).filter_by(slide_id=None)
    return Holdings(
        slide=Location(slide.root, slide.path) if slide.path else None,
        stamp=slide.stamp,
        jobs=[to_record(row) for row in job_rows],
        names=[OutputName(*row) for row in names],
        models=references,
        model_pages=[Location(*row) for row in connection.execute(pages.where(t.jobs.c.trained.in_(references)))],
    )


def expired(connection: Connection, cutoff: datetime) -> list[int]:
    """Slides that nothing has happened to since `cutoff`."""
    return list(connection.scalars(select(t.slides.c.id).where(*_unused_since(cutoff)).order_by(t.slides.c.used_at)))


def unfinished(connection: Connection) -> list[int]:
    query = select(t.slides.c.id).where(t.slides.c.purged_at.is_not(None), t.slides.c.path.is_not(None))
    return list(connection.scalars(query))


def begin(connection: Connection, slide_id: int, actor: str, unused_since: datetime | None = None) -> bool:
    """Cancel the slide's jobs and bar new ones. False, and no change, if it was used after `unused_since`."""
    slide = _slide(connection, slide_id, lock=True)
    job_ids = connection.scalars(select(t.jobs.c.id).filter_by(slide_id=slide_id).order_by(t.jobs.c.id)).all()
    locked = [jobs.lock(connection, job_id) for job_id in job_ids]
    if unused_since and not connection.scalar(
        select(t.slides.c.id).where(t.slides.c.id == slide_id, *_unused_since(unused_since))
    ):
        return False
    for job in locked:
        if job.state == State.PUBLISHING:
            raise PublishingError(f"Job {job.id} is publishing that slide. Purge it once a worker has ended the job.")
        if not State(job.state).has_ended:
            jobs.end(connection, job, State.CANCELLED, actor)
    if slide.purged_at is None:
        undecided = [job.id for job in locked if job.review == Review.PENDING]
        connection.execute(update(t.slides).filter_by(id=slide_id).values(purged_at=now()))
        connection.execute(update(t.jobs).filter_by(slide_id=slide_id).values(name=None))  # which bars a retry
        connection.execute(update(t.jobs).where(t.jobs.c.id.in_(undecided)).values(review=None))
        for job_id in list(job_ids) or [None]:
            events.record(connection, actor, "purged", job_id, slide=slide_id)
    return True


def check_begun(connection: Connection, slide_id: int) -> None:
    if _slide(connection, slide_id, lock=True).purged_at is None:
        raise ConflictError(f"Slide {slide_id} was submitted anew while it was being purged. Purge it again.")


def finish(connection: Connection, slide_id: int) -> None:
    """Forget every name. Measures, recipes, hashes and events stay."""
    check_begun(connection, slide_id)
    if path := _slide(connection, slide_id).path:
        _forget_in_training(connection, PurePosixPath(path).name)
    nameless = dict.fromkeys(("name", "reference", "error", "review_note", "output_path", "report_path"))
    connection.execute(update(t.jobs).filter_by(slide_id=slide_id).values(nameless))
    _forget_annotations(connection, slide_id)
    its_parts = t.parts.c.job_id.in_(select(t.jobs.c.id).filter_by(slide_id=slide_id))
    connection.execute(update(t.parts).where(its_parts).values(result=None, problem=None))
    connection.execute(delete(t.output_names).filter_by(slide_id=slide_id))
    connection.execute(update(t.slides).filter_by(id=slide_id).values(path=None))


def scrub(catalog: Catalog) -> None:
    """Rewrite a SQLite file, holding up all others meanwhile.

    `secure_delete` is not enough: a row that moves to another page can leave a copy in the first one's free space.
    """
    if catalog.file:
        try:
            with closing(catalog.engine.raw_connection()) as connection:  # VACUUM refuses to run in a transaction
                connection.cursor().execute("VACUUM")
        except sqlite3.OperationalError as error:
            remedy = "Make room for two copies of it, then purge again."
            raise UnavailableError(
                f"{catalog} may hold traces of names: it cannot be rewritten ({error}). {remedy}"
            ) from error


def _forget_annotations(connection: Connection, slide_id: int) -> None:
    """Their file is often named after the slide."""
    for job_id, request in connection.execute(select(t.jobs.c.id, t.jobs.c.request).filter_by(slide_id=slide_id)).all():
        for route in filter(None, (request["route"], *request["by_stain"].values())):
            route["order"]["regions"] = None
        jobs.change(connection, job_id, request=request)


def _forget_in_training(connection: Connection, name: str) -> None:
    """The warnings and errors of a training job name slides that it could not use, and their partners by stem."""
    stem = name.lstrip(".").partition(".")[0]
    naming = re.compile(rf"{re.escape(name)}|[/\\]{re.escape(stem)}[./\\]")  # a short stem alone is in any sentence
    query = select(t.jobs.c.id, t.jobs.c.reasons, t.jobs.c.error).where(t.jobs.c.slide_id.is_(None))
    for job in connection.execute(query).all():
        reasons = [_PURGED if naming.search(reason) else reason for reason in job.reasons or []]
        error = _PURGED if naming.search(job.error or "") else job.error
        if _PURGED in (*reasons, error):
            jobs.change(connection, job.id, reasons=reasons, error=error)


def _slide(connection: Connection, slide_id: int, *, lock: bool = False) -> Any:
    query = select(t.slides).filter_by(id=slide_id)
    query = query.with_for_update(key_share=True) if lock else query
    row = connection.execute(query).first() if 0 < slide_id <= MAX_ID else None
    if row is None:
        raise NotFoundError(f"The catalog has no slide {slide_id}. Give the slide's path instead.")
    return row


def _unused_since(cutoff: datetime) -> list[Any]:
    is_recent = or_(t.jobs.c.ended_at.is_(None), t.jobs.c.ended_at >= cutoff)
    has_recent_job = select(t.jobs.c.id).where(t.jobs.c.slide_id == t.slides.c.id, is_recent).exists()
    return [t.slides.c.purged_at.is_(None), t.slides.c.used_at < cutoff, ~has_recent_job]
