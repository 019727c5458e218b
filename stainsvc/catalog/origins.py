"""Which jobs made a result, and who worked on them."""

from sqlalchemy import select

from stainsvc.base.choices import State
from stainsvc.catalog.database import Connection
from stainsvc.catalog.jobs import JOB_ROWS, JobRecord, to_record
from stainsvc.catalog.tables import jobs, parts


def done_from(connection: Connection, fingerprint: str) -> list[JobRecord]:
    """Newest first, with those that were rejected afterwards."""
    rows = connection.execute(JOB_ROWS.where(jobs.c.fingerprint == fingerprint).order_by(jobs.c.id.desc()))
    return [job for job in map(to_record, rows.mappings()) if job.state is State.DONE or job.reviewed_by]


def latest_jobs(connection: Connection, limit: int) -> list[JobRecord]:
    return [to_record(row) for row in connection.execute(JOB_ROWS.order_by(jobs.c.id.desc()).limit(limit)).mappings()]


def workers_of(connection: Connection, job: JobRecord) -> list[str]:
    """Those that completed a part of its last run."""
    query = select(parts.c.worker).filter_by(job_id=job.id, run=job.run).where(parts.c.worker.is_not(None))
    return sorted(set(connection.scalars(query)))
