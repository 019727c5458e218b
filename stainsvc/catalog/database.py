"""Connections and transactions that behave alike on SQLite and PostgreSQL."""

import hashlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, TypeAlias

import sqlalchemy
from sqlalchemy import Table, event, select, text
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, InterfaceError, InternalError, OperationalError, TimeoutError

from stainsvc.base.errors import UnavailableError, UsageError, one_line
from stainsvc.catalog import tables

Connection: TypeAlias = sqlalchemy.Connection
"""An open transaction. The functions of this package take one, so that callers can combine them."""

MAX_ID = 2**63 - 1
MOST_KEYS = 5000  # in one query: SQLite takes 32,766 parameters, and its readers hold up writers

_PATIENCE_SECONDS = 30
_POSTGRES_OPTIONS = {
    "connect_timeout": 5,
    # A client that freezes inside a transaction must not keep its locks for longer than a lease.
    "options": f"-c idle_in_transaction_session_timeout=10s -c lock_timeout={_PATIENCE_SECONDS}s",
    "keepalives_idle": 10,
    "keepalives_interval": 5,
    "keepalives_count": 3,
}


class Catalog:
    """Thread-safe. Failures of the database are raised as UnavailableError."""

    def __init__(self, url: str) -> None:
        try:
            self.url = sqlalchemy.make_url(url)
            backend = self.url.get_backend_name()
            if backend not in ("sqlite", "postgresql") or not self.url.database:
                raise ArgumentError(backend)
        except (ArgumentError, ValueError):
            raise UsageError("database_url must be sqlite:///PATH or postgresql://USER:PASSWORD@HOST/NAME.") from None
        self.file = Path(self.url.database) if backend == "sqlite" else None
        self.engine = _sqlite_engine(self.url) if self.file else _postgres_engine(self.url)

    def __str__(self) -> str:
        return str(self.file or self.url.set(query={}).render_as_string(hide_password=True))

    def reading(self) -> AbstractContextManager[Connection]:
        """Keep it short: on SQLite, a reader holds up writers."""
        return self._transaction(writes=False)

    def writing(self) -> AbstractContextManager[Connection]:
        """Commits if the block ends without an error. On SQLite, there is one writer at a time."""
        return self._transaction(writes=True)

    @contextmanager
    def _transaction(self, *, writes: bool) -> Iterator[Connection]:
        try:
            with self.engine.connect().execution_options(writes=writes) as connection, connection.begin():
                yield connection
        except (OperationalError, InterfaceError, TimeoutError, InternalError) as error:
            cause = one_line(getattr(error, "orig", None) or "no connection is free")
            raise UnavailableError(f"The catalog {self} is unavailable ({cause}). Check the database.") from error

    @cached_property
    def _identity(self) -> tuple[str, str]:
        with self.reading() as connection:
            return tuple(connection.execute(select(tables.identity)).one())

    @property
    def uid(self) -> str:
        return self._identity[0]

    def key_for(self, root: str, path: str) -> str:
        """Stands for a name without showing it. Do not call this for the first time inside a transaction."""
        return hashlib.blake2b(
            f"{root}\0{path}".encode(errors="surrogatepass"), key=self._identity[1].encode(), digest_size=16
        ).hexdigest()

    def close(self) -> None:
        self.engine.dispose()


def now() -> datetime:
    return datetime.now(UTC)


def clock(connection: Connection) -> float:
    """Seconds by the database's clock, which is the only one that all machines share."""
    if connection.dialect.name == "sqlite":
        return now().timestamp()
    return float(connection.scalar(text("SELECT extract(epoch FROM clock_timestamp())")))


def take_turn(connection: Connection) -> None:
    """Wait for every other transaction that has called this to end. SQLite's writers take turns anyway."""
    if connection.dialect.name != "sqlite":
        connection.execute(text("SELECT pg_advisory_xact_lock(hashtext('stainsvc turn'))"))


def upsert(connection: Connection, table: Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that has `on_conflict_do_nothing` and `on_conflict_do_update`."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


def storable(message: str) -> str:
    """Neither database takes a NUL, or the stand-ins that Python uses for bytes that are not UTF-8."""
    return message.encode(errors="backslashreplace").decode().replace("\0", "\\0")


def _sqlite_engine(url: sqlalchemy.URL) -> sqlalchemy.Engine:
    # Not WAL: many SQLite versions in use have a corruption race in it, and it would keep purged names.
    engine = sqlalchemy.create_engine(url, connect_args={"timeout": _PATIENCE_SECONDS}, max_overflow=50)

    @event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.isolation_level = None  # the driver's own transactions start too late, and lose updates
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA secure_delete = ON")

    @event.listens_for(engine, "begin")
    def begin(connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN IMMEDIATE" if connection.get_execution_options().get("writes") else "BEGIN")

    return engine


def _postgres_engine(url: sqlalchemy.URL) -> sqlalchemy.Engine:
    try:
        return sqlalchemy.create_engine(url, pool_pre_ping=True, connect_args=_POSTGRES_OPTIONS, max_overflow=20)
    except ImportError:
        raise UsageError('PostgreSQL needs its driver. Run: pip install "stainsvc[postgres]"') from None
