"""Which workers there are, and what each is doing."""

from dataclasses import asdict, dataclass
from datetime import datetime

from sqlalchemy import delete, select

from stainsvc.catalog.database import Connection, clock, upsert
from stainsvc.catalog.tables import parts, workers

HEARTBEAT_SECONDS = 5
_GONE_AFTER_SECONDS = 4 * HEARTBEAT_SECONDS
_FORGOTTEN_AFTER_SECONDS = 3600


@dataclass(frozen=True, kw_only=True)
class WorkerFacts:
    name: str
    host: str
    pid: int
    threads: int
    device: str
    software: str
    started_at: datetime

    @property
    def has_gpu(self) -> bool:
        return self.device != "cpu"


@dataclass(frozen=True, kw_only=True)
class WorkerRecord(WorkerFacts):
    silent_seconds: float
    job_id: int | None
    """None while it is idle."""


def beat(connection: Connection, worker: WorkerFacts) -> None:
    seen = {"seen_at": clock(connection)}
    statement = upsert(connection, workers).values(**asdict(worker), **seen)
    connection.execute(statement.on_conflict_do_update(index_elements=["name"], set_=seen))


def remove(connection: Connection, name: str) -> None:
    """Also forgets those that vanished long ago, with their supervisors."""
    long_gone = workers.c.seen_at < clock(connection) - _FORGOTTEN_AFTER_SECONDS
    connection.execute(delete(workers).where((workers.c.name == name) | long_gone))


def any_with_gpu(connection: Connection, moment: float) -> bool:
    """Whether one is alive at that moment, by the database's clock."""
    query = select(workers.c.name).where(workers.c.device != "cpu", workers.c.seen_at > moment - _GONE_AFTER_SECONDS)
    return connection.scalar(query.limit(1)) is not None


def alive(connection: Connection) -> list[WorkerRecord]:
    moment = clock(connection)
    job = select(parts.c.job_id).where(parts.c.worker == workers.c.name, parts.c.lease.is_not(None)).limit(1)
    query = select(workers, job.scalar_subquery().label("job_id")).where(
        workers.c.seen_at > moment - _GONE_AFTER_SECONDS
    )
    rows = [dict(row) for row in connection.execute(query.order_by(workers.c.name)).mappings()]
    return [WorkerRecord(silent_seconds=max(moment - row.pop("seen_at"), 0), **row) for row in rows]
