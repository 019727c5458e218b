"""What people decide about results that quality control doubted."""

from typing import Any

from sqlalchemy import Row, func, select

from stainsvc.base.choices import Review, State
from stainsvc.base.errors import ConflictError
from stainsvc.catalog import events, jobs, notices
from stainsvc.catalog import tables as t
from stainsvc.catalog.database import MAX_ID, Connection, now, take_turn
from stainsvc.catalog.jobs import JobRecord
from stainsvc.catalog.search import JobFilter, matching_ids, with_ids
from stainsvc.outputs.provenance import Recipe


def pending(connection: Connection, limit: int, after: int | None = None, lab: str | None = None) -> list[JobRecord]:
    """Oldest first, with ids above `after`."""
    query = matching_ids(connection, JobFilter(review=Review.PENDING, lab=lab)).where(t.jobs.c.id > (after or 0))
    query = query.order_by(None).order_by(t.jobs.c.review, t.jobs.c.id).limit(limit)
    return with_ids(connection, connection.scalars(query).all())[::-1]


def count_pending(connection: Connection, before: int | None = None) -> int:
    """With ids below `before`."""
    query = select(func.count()).where(t.jobs.c.review == Review.PENDING, t.jobs.c.id < (before or MAX_ID))
    return connection.execute(query).scalar_one()


def standing_rejection(connection: Connection, slide_id: int | None, fingerprint: str, recipe: Recipe) -> int | None:
    """The job in which this result was rejected, if that is the latest decision on it."""
    query = select(t.jobs.c.id, t.jobs.c.review, t.jobs.c.recipe).filter_by(slide_id=slide_id, fingerprint=fingerprint)
    query = query.where(t.jobs.c.reviewed_at.is_not(None)).order_by(t.jobs.c.reviewed_at.desc())
    latest = next((job for job in connection.execute(query).all() if Recipe.model_validate(job.recipe) == recipe), None)
    return latest.id if latest and latest.review in (Review.REJECTED, Review.RERUN) else None


def accept(connection: Connection, job_id: int, actor: str, note: str | None = None, *, overrule: bool = False) -> None:
    """A held job runs again, to be published whatever its verdict."""
    job = _lock_undecided(connection, job_id, overrule=overrule)
    _record(connection, job, Review.ACCEPTED, actor, note)
    if job.state == State.HELD:
        jobs.run_again(connection, job, request=job.request | {"released": job.fingerprint})
        events.record(connection, actor, "released", job_id)
    else:
        notices.add(connection, "job_reviewed", now(), job_id, state=job.state, review=Review.ACCEPTED)


def release(connection: Connection, job_id: int, actor: str) -> None:
    """Accept a job, provided that it is held."""
    jobs.lock_in(connection, job_id, "released", State.HELD)
    accept(connection, job_id, actor)


def reject(
    connection: Connection,
    job_id: int,
    actor: str,
    note: str | None = None,
    *,
    overrule: bool = False,
    rerun_as: int | None = None,
) -> None:
    """The job is held from now on, as is each other that gave the very same file. Set that aside before committing."""
    take_turn(connection)  # since it locks several jobs
    job = _lock_undecided(connection, job_id, overrule=overrule)
    same_file = select(t.jobs.c.id).filter_by(slide_id=job.slide_id, fingerprint=job.fingerprint)
    same_file = same_file.filter_by(output_root=job.output_root, output_path=job.output_path)
    ids = connection.scalars(same_file).all() if job.state == State.DONE else [job_id]
    review = Review.RERUN if rerun_as else Review.REJECTED
    for each in [jobs.lock(connection, each_id) for each_id in ids]:
        if each.id == job_id or each.state == State.DONE:
            _record(connection, each, review, actor, note, rerun_as)
            jobs.change(connection, each.id, state=State.HELD, output_path=None)
            notices.add(connection, "job_reviewed", now(), each.id, state=State.HELD, review=review)


def _lock_undecided(connection: Connection, job_id: int, *, overrule: bool) -> Row[Any]:
    job = jobs.lock(connection, job_id)
    if job.name is None:
        raise ConflictError(f"The slide of job {job_id} was purged, so there is nothing to review.")
    if job.review is None or job.state not in (State.DONE, State.HELD):
        raise ConflictError(f"Job {job_id} is {job.state}, and does not wait for a review.")
    if job.review != Review.PENDING and not overrule:
        raise ConflictError(f"Job {job_id} was {job.review} by {job.reviewed_by}. To decide otherwise, overrule that.")
    return job


def _record(
    connection: Connection, job: Row[Any], review: Review, actor: str, note: str | None, rerun_as: int | None = None
) -> None:
    decided = {"review": review, "reviewed_by": actor, "reviewed_at": now(), "review_note": note, "rerun_as": rerun_as}
    jobs.change(connection, job.id, **decided)
    events.record(connection, actor, review, job.id, **({"job": rerun_as} if rerun_as else {}))
