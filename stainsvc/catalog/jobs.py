"""Jobs: adding one, reading one, and what people may do to one.

Whatever changes a job or its parts locks the job's row first, so changes to one job never interleave.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import Row, RowMapping, delete, insert, select, update

from stainsvc.base.choices import Review, State, Verdict
from stainsvc.base.errors import ConflictError, NotFoundError
from stainsvc.catalog import events, notices
from stainsvc.catalog.database import MAX_ID, Connection, now, storable, take_turn, upsert
from stainsvc.catalog.location import Location
from stainsvc.catalog.places import lab_and_scanner
from stainsvc.catalog.tables import jobs, labs, measures, parts, scanners, slides

_OUTCOME = ("verdict", "reasons", "error", "output_path", "report_path", "recipe", "fingerprint", "software")


@dataclass(frozen=True, kw_only=True)
class NewJob:
    slide: Location | None = None
    """None for a training job, as are the key and the stamp."""
    slide_key: str | None = None
    stamp: str | None = None
    name: str
    request: dict[str, Any]
    uses_gpu: bool = False
    priority: int
    lab: str | None
    scanner: str | None = None
    watch: str | None = None
    reference: str | None = None
    idempotency_key: str | None = None
    submission_digest: str | None = None
    remake: bool = False


@dataclass(frozen=True, kw_only=True)
class JobRecord:
    id: int
    slide_id: int | None
    """None for a training job."""
    slide: Location | None
    """None once it is purged, as are the name, the reference, the output and the report."""
    name: str | None
    state: State
    run: int
    priority: int
    progress: float
    """0 to 1."""
    request: dict[str, Any]
    lab: str | None
    scanner: str | None
    watch: str | None
    reference: str | None
    submitted_by: str
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None
    verdict: Verdict | None
    reasons: list[str]
    error: str | None
    output: Location | None
    """Only once it is done."""
    report: Location | None
    trained: str | None
    """NAME@VERSION of the model that a training job made."""
    recipe: dict[str, Any] | None
    fingerprint: str | None
    software: str | None
    review: Review | None
    """None unless quality control doubted it."""
    reviewed_by: str | None
    reviewed_at: datetime | None
    review_note: str | None
    rerun_as: int | None
    """The job that a reviewer queued in its place."""

    @property
    def is_training(self) -> bool:
        return self.slide_id is None


JOB_ROWS = select(
    jobs, slides.c.root, slides.c.path, labs.c.name.label("lab"), scanners.c.name.label("scanner")
).select_from(
    jobs.outerjoin(slides)
    .outerjoin(labs, jobs.c.lab_id == labs.c.id)
    .outerjoin(scanners, jobs.c.scanner_id == scanners.c.id)
)
"""What `to_record` takes."""


def to_record(row: RowMapping) -> JobRecord:
    state = State(row["state"])

    def published(column: str) -> Location | None:
        return Location(row["output_root"], row[column]) if row[column] and state in (State.DONE, State.HELD) else None

    derived: dict[str, Any] = {
        "slide": Location(row["root"], row["path"]) if row["path"] else None,
        "state": state,
        "verdict": row["verdict"] and Verdict(row["verdict"]),
        "review": row["review"] and Review(row["review"]),
        "reasons": row["reasons"] or [],
        "output": published("output_path"),
        "report": published("report_path"),
    }
    return JobRecord(**{name: derived[name] if name in derived else row[name] for name in JobRecord.__annotations__})


def get(connection: Connection, job_id: int) -> JobRecord:
    row = connection.execute(JOB_ROWS.where(jobs.c.id == job_id)).mappings().first() if 0 < job_id <= MAX_ID else None
    if row is None:
        raise NotFoundError(f"There is no job {job_id}.")
    return to_record(row)


def add(connection: Connection, new: NewJob, actor: str) -> tuple[int, bool]:
    """Queue a job. Returns its id, and False if its idempotency key already had one."""
    if earlier := with_same_key(connection, new.idempotency_key, new.submission_digest):
        return earlier, False
    slide_id = _take_slide(connection, new, new.slide) if new.slide else None
    lab_id, scanner_id = lab_and_scanner(connection, new.lab, new.scanner)
    copied = ("name", "request", "uses_gpu", "priority", "watch", "reference", "idempotency_key", "submission_digest")
    values = {name: getattr(new, name) for name in copied}
    values |= {"slide_id": slide_id, "lab_id": lab_id, "scanner_id": scanner_id, "submitted_by": actor}
    values |= {"state": State.QUEUED, "run": 1, "progress": 0, "created_at": now()}
    job_id = connection.scalar(upsert(connection, jobs).values(values).on_conflict_do_nothing().returning(jobs.c.id))
    if job_id is None:  # the same key, from a request that overtook this one
        return with_same_key(connection, new.idempotency_key, new.submission_digest) or 0, False
    _add_first_part(connection, job_id)
    events.record(connection, actor, "submitted", job_id)
    return job_id, True


def add_all(connection: Connection, batch: Sequence[NewJob], actor: str) -> list[tuple[int, bool]]:
    if len(batch) > 1:  # two batches that lock the same slides in different orders would deadlock
        take_turn(connection)
    return [add(connection, new, actor) for new in batch]


def with_same_key(connection: Connection, key: str | None, submission_digest: str | None) -> int | None:
    """The job that this idempotency key already has."""
    if key is None:
        return None
    query = select(jobs.c.id, jobs.c.submission_digest).where(jobs.c.idempotency_key == key)
    earlier = connection.execute(query).first()
    if earlier and earlier.submission_digest != submission_digest:
        raise ConflictError(f"That idempotency key was used for another request, job {earlier.id}. Use a new key.")
    return int(earlier.id) if earlier else None


def cancel(connection: Connection, job_id: int, actor: str) -> None:
    """Its workers lose their leases, and so stop within a second or two."""
    job = lock_in(connection, job_id, "cancelled", State.QUEUED, State.RUNNING, State.CANCELLED)
    if job.state != State.CANCELLED:
        end(connection, job, State.CANCELLED, actor)


def retry(connection: Connection, job_id: int, actor: str) -> None:
    job = lock_in(connection, job_id, "retried", State.FAILED, State.CANCELLED, State.HELD)
    if job.review in (Review.REJECTED, Review.RERUN):
        raise ConflictError(f"Job {job_id} was rejected by {job.reviewed_by}. To publish it, accept it with overrule.")
    run_again(connection, job, review=None if job.review == Review.PENDING else job.review)
    events.record(connection, actor, "retried", job_id)


def set_priority(connection: Connection, job_id: int, priority: int, actor: str) -> None:
    lock_in(connection, job_id, "given a priority", State.QUEUED, State.RUNNING)
    change(connection, job_id, priority=priority)
    connection.execute(update(parts).where(parts.c.job_id == job_id).values(rank=-priority))
    events.record(connection, actor, "priority_set", job_id, priority=priority)


def lock(connection: Connection, job_id: int) -> Row[Any]:
    query = select(jobs).where(jobs.c.id == job_id).with_for_update(key_share=True)
    row = connection.execute(query).first() if 0 < job_id <= MAX_ID else None
    if row is None:
        raise NotFoundError(f"There is no job {job_id}.")
    return row


def change(connection: Connection, job_id: int, **values: object) -> None:
    connection.execute(update(jobs).where(jobs.c.id == job_id).values(values))


def add_parts(connection: Connection, job: Row[Any], step: str, count: int = 1) -> None:
    common = {"job_id": job.id, "run": job.run, "step": step, "rank": -job.priority}
    common |= {"uses_gpu": job.uses_gpu and step != "finish"}  # which only assembles
    common |= {"attempts": 0, "available_at": 0, "progress": 0}
    connection.execute(insert(parts), [common | {"number": number} for number in range(count)])


def end(connection: Connection, job: Row[Any], state: State, actor: str, error: str | None = None) -> None:
    """End a locked job, revoke its leases, and leave a notice for the webhooks."""
    ended = now()
    is_whole = state in (State.DONE, State.HELD)
    is_doubted = is_whole and job.slide_id and job.verdict != Verdict.PASS
    review = job.review or (Review.PENDING if is_doubted else None)
    outcome = {"progress": 1 if is_whole else job.progress, "error": error and storable(error), "review": review}
    change(connection, job.id, state=state, ended_at=ended, **outcome)
    unfinished = update(parts).where(parts.c.job_id == job.id, parts.c.ended_at.is_(None))
    connection.execute(unfinished.values(ended_at=ended, lease=None))
    notices.add(connection, "job_ended", ended, job.id, state=state, review=review)
    events.record(connection, actor, state, job.id)


def lock_in(connection: Connection, job_id: int, verb: str, *states: State) -> Row[Any]:
    job = lock(connection, job_id)
    if job.state not in states:
        raise ConflictError(f"Job {job_id} is {job.state}, so it cannot be {verb}.")
    return job


def run_again(connection: Connection, job: Row[Any], **values: object) -> None:
    if job.name is None:
        raise ConflictError(f"The slide of job {job.id} was purged. Submit it anew, with remake.")
    cleared = dict.fromkeys((*_OUTCOME, "started_at", "ended_at"))
    change(connection, job.id, state=State.QUEUED, run=job.run + 1, progress=0, **cleared, **values)
    connection.execute(delete(measures).where(measures.c.job_id == job.id))
    _add_first_part(connection, job.id)


def _add_first_part(connection: Connection, job_id: int) -> None:
    job = lock(connection, job_id)
    add_parts(connection, job, "prepare" if job.slide_id else "train")


def _take_slide(connection: Connection, new: NewJob, slide: Location) -> int:
    values = {"root": slide.root, "path": slide.path, "stamp": new.stamp, "used_at": now(), "purged_at": None}
    was_purged = slides.c.purged_at.is_not(None) & (slides.c.stamp == new.stamp)
    statement = upsert(connection, slides).values(key=new.slide_key, **values)
    statement = statement.on_conflict_do_update(
        index_elements=["key"], set_=values, where=None if new.remake else ~was_purged
    )
    slide_id = connection.scalar(statement.returning(slides.c.id))
    if slide_id is None:
        raise ConflictError("That slide's results were purged. To make them again all the same, submit it with remake.")
    return int(slide_id)
