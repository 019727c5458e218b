"""The queue of parts, and the leases under which workers do them.

A job is one `prepare` part. If its slide is large, that is followed by `render` parts, which any workers
take side by side, and then by one `finish` part. A training job is one `train` part. Every write for a
part first checks that its lease still holds, so a worker that was given up for dead can change nothing.
"""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from sqlalchemy import ColumnElement, Row, func, select, update

from stainsvc.base.choices import State, Verdict
from stainsvc.base.errors import StainsvcError
from stainsvc.base.version import SOFTWARE
from stainsvc.catalog import drift, events, jobs, workers
from stainsvc.catalog.database import Connection, clock, now, storable, upsert
from stainsvc.catalog.location import Location
from stainsvc.catalog.tables import measures, parts
from stainsvc.qc.report import Report

MAX_ATTEMPTS = 3

_OPEN = parts.c.ended_at.is_(None)
_VANISHED = "its worker was killed, froze or lost the database"


class LeaseLostError(StainsvcError):
    """The job was cancelled, or the part was given to another worker."""


@dataclass(frozen=True, kw_only=True)
class Lease:
    token: str
    worker: str
    part_id: int
    job_id: int
    run: int
    step: Literal["prepare", "render", "finish", "train"]
    number: int

    @property
    def actor(self) -> str:
        return f"worker:{self.worker}"


def claim(
    connection: Connection, worker: str, seconds: float, has_gpu: bool = False
) -> Lease | Literal["again"] | None:
    """Lease the most urgent part. "again" asks for another transaction: this one has locked a job in vain."""
    moment = clock(connection)
    is_free = _OPEN & (parts.c.available_at <= moment)
    candidate = _most_urgent(connection, is_free, uses_gpu=True)
    if not (has_gpu and candidate):  # a GPU does first what only it can
        for_gpu = candidate if candidate and not workers.any_with_gpu(connection, moment) else None
        candidate = min(filter(None, (for_gpu, _most_urgent(connection, is_free, uses_gpu=False))), default=None)
    if candidate is None:
        return None
    job = jobs.lock(connection, candidate.job_id)
    part = connection.execute(select(parts).where(parts.c.id == candidate.id, is_free)).first()
    if part is None:
        return "again"
    problem = _VANISHED if part.lease else part.problem
    if part.lease:
        events.record(connection, f"worker:{part.worker}", "part_lost", job.id, step=part.step, problem=problem)
    if part.attempts >= MAX_ATTEMPTS:
        remedy = f"Check the {'slide' if job.slide_id else 'slides and the options'}, then retry the job."
        reason = f"Given up after {MAX_ATTEMPTS} tries; the last time, {problem}. {remedy}"
        jobs.end(connection, job, State.FAILED, "service", reason)
        return "again"
    lease = Lease(
        token=secrets.token_hex(8),
        worker=worker,
        part_id=part.id,
        job_id=job.id,
        run=part.run,
        step=part.step,
        number=part.number,
    )
    _change(
        connection,
        part.id,
        lease=lease.token,
        worker=worker,
        attempts=part.attempts + 1,
        available_at=moment + seconds,
        progress=0,
    )
    if job.state == State.QUEUED:
        jobs.change(connection, job.id, state=State.RUNNING, started_at=now())
        events.record(connection, lease.actor, "started", job.id)
    return lease


def count_free(connection: Connection, limit: int) -> int:
    """Parts that a worker could claim now, counted up to `limit`."""
    free = select(parts.c.id).where(_OPEN, parts.c.available_at <= clock(connection)).limit(limit)
    return connection.execute(select(func.count()).select_from(free.subquery())).scalar_one()


def check(connection: Connection, lease: Lease) -> Row[Any]:
    """The job's row, locked. Raises LeaseLostError. A lease that has run out holds until another worker takes it."""
    job = jobs.lock(connection, lease.job_id)
    if connection.scalar(select(parts.c.lease).where(parts.c.id == lease.part_id)) != lease.token:
        raise LeaseLostError(f"The lease on a part of job {lease.job_id} was lost.")
    return job


def renew(connection: Connection, lease: Lease, seconds: float, progress: float) -> None:
    """`progress` is the share of the whole job that this part has done."""
    check(connection, lease)
    _change(connection, lease.part_id, available_at=clock(connection) + seconds, progress=progress)
    _sum_progress(connection, lease)


def give_back(connection: Connection, lease: Lease, wait_seconds: float = 0, waiting_for: str | None = None) -> None:
    """Return a part through no fault of its own, so that it costs no attempt."""
    job = check(connection, lease)
    before = connection.scalar(select(parts.c.problem).where(parts.c.id == lease.part_id))
    available_at = clock(connection) + wait_seconds
    _change(
        connection,
        lease.part_id,
        lease=None,
        attempts=parts.c.attempts - 1,
        available_at=available_at,
        problem=waiting_for,
    )
    if waiting_for and waiting_for != before:
        events.record(connection, lease.actor, "postponed", job.id, problem=waiting_for)


def abandon(connection: Connection, worker: str, problem: str) -> None:
    """Free the part of a worker that is known to be dead, without waiting for its lease to run out."""
    held = select(parts).where(parts.c.worker == worker, parts.c.lease.is_not(None))
    for part in connection.execute(held).all():
        jobs.lock(connection, part.job_id)
        still_held = update(parts).where(parts.c.id == part.id, parts.c.lease == part.lease)
        if connection.execute(still_held.values(lease=None, available_at=0, problem=problem)).rowcount:
            events.record(connection, f"worker:{worker}", "part_lost", part.job_id, step=part.step, problem=problem)


def complete(
    connection: Connection, lease: Lease, result: dict[str, Any], progress: float = 0, renders: int = 0
) -> None:
    """End a `prepare` part, adding `renders` parts; or a `render` part, adding the `finish` part after the last."""
    job = check(connection, lease)
    _change(connection, lease.part_id, lease=None, ended_at=now(), result=result, progress=progress)
    _sum_progress(connection, lease)
    events.record(connection, lease.actor, "part_done", job.id, step=lease.step, number=lease.number)
    if renders:
        jobs.add_parts(connection, job, "render", renders)
    elif connection.scalar(select(parts.c.id).where(parts.c.job_id == job.id, _OPEN).limit(1)) is None:
        jobs.add_parts(connection, job, "finish")


def results(connection: Connection, lease: Lease, step: str) -> list[dict[str, Any]]:
    """What this run's parts of a step have recorded, in their order."""
    query = select(parts.c.result).filter_by(job_id=lease.job_id, run=lease.run, step=step).order_by(parts.c.number)
    return [result for result in connection.scalars(query) if result is not None]


def note_stain(connection: Connection, lease: Lease, stain: str) -> None:
    """Which decides the job's route, where its watched folder has rules by stain."""
    job = check(connection, lease)
    jobs.change(connection, job.id, request=job.request | {"stain": stain})


def begin_publishing(
    connection: Connection,
    lease: Lease,
    report: Report,
    output: Location | None,
    report_at: Location | None,
    result: dict[str, Any],
) -> None:
    """Record the outcome, and in `result` where it is staged, so that any worker can complete the renames."""
    job = check(connection, lease)
    _change(connection, lease.part_id, result=result, attempts=1)
    jobs.change(
        connection,
        job.id,
        state=State.PUBLISHING,
        verdict=report.verdict,
        reasons=report.reasons,
        output_root=report_at and report_at.root,
        output_path=output and output.path,
        report_path=report_at and report_at.path,
        recipe=report.recipe.model_dump(mode="json"),
        fingerprint=report.source.fingerprint,
        software=report.software,
    )
    if job.request.get("released") not in (None, report.source.fingerprint):  # another scan than was accepted
        jobs.change(connection, job.id, review=None, reviewed_by=None, reviewed_at=None, review_note=None)
    values = {"codes": report.codes, "values": report.measures.model_dump(mode="json"), "timings": report.timings}
    # A worker repeats this if the database went away before confirming a commit that it had made.
    statement = upsert(connection, measures).on_conflict_do_nothing()
    connection.execute(statement, {"job_id": job.id, "lab_id": job.lab_id, "at": now(), **values})
    drift.record(connection, job, report.source.fingerprint, report.measures)


def end_job(connection: Connection, lease: Lease, state: State, error: str | None = None) -> None:
    jobs.end(connection, check(connection, lease), state, lease.actor, error)


def warn(connection: Connection, lease: Lease, warnings: Sequence[str]) -> None:
    """Show them as the reasons of a training job."""
    jobs.change(connection, check(connection, lease).id, reasons=[storable(warning) for warning in warnings])


def end_training(connection: Connection, lease: Lease, model: str, verdict: Verdict, page: Location) -> None:
    """In the transaction that adds the model, which a lost lease thus undoes."""
    end_job(connection, lease, State.DONE)
    outcome = {"trained": model, "verdict": verdict, "output_root": page.root, "report_path": page.path}
    jobs.change(connection, lease.job_id, **outcome, software=SOFTWARE)


def _most_urgent(
    connection: Connection, is_free: ColumnElement[bool], *, uses_gpu: bool
) -> Row[Any, Any, Any, Any] | None:
    """Such rows compare by urgency."""
    order = parts.c.rank, parts.c.job_id, parts.c.number
    query = select(*order, parts.c.id).where(is_free, parts.c.uses_gpu == uses_gpu).order_by(*order)
    return connection.execute(query.limit(1)).first()


def _change(connection: Connection, part_id: int, **values: object) -> None:
    connection.execute(update(parts).where(parts.c.id == part_id).values(values))


def _sum_progress(connection: Connection, lease: Lease) -> None:
    total = connection.scalar(select(func.sum(parts.c.progress)).filter_by(job_id=lease.job_id, run=lease.run))
    jobs.change(connection, lease.job_id, progress=min(total or 0, 0.99))
