"""Creating the catalog, and keeping its schema in step with this release."""

from enum import Enum, auto
from functools import cache

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import text
from sqlalchemy.exc import DatabaseError

from stainsvc.base.errors import ConflictError, one_line
from stainsvc.catalog.database import Catalog, Connection

_MIGRATION_LOCK = 0x5741494E  # any number, as long as every process takes the same


class Schema(Enum):
    EMPTY = auto()
    OLDER = auto()
    CURRENT = auto()
    NEWER = auto()


def revision_of(catalog: Catalog) -> str | None:
    if catalog.file and not catalog.file.exists():
        return None
    with catalog.reading() as connection:
        try:
            return MigrationContext.configure(connection).get_current_revision()
        except DatabaseError as error:
            if type(error) is not DatabaseError:  # its subclasses are outages, which `reading` explains
                raise
            cause = f"is not a catalog, or is a damaged one ({one_line(error.orig)})"
            raise ConflictError(f"{catalog} {cause}. Check --home, or restore a backup.") from error


def newest_revision() -> str:
    return _revisions()[0]


def schema_of(catalog: Catalog) -> Schema:
    revision = revision_of(catalog)
    if revision is None:
        return Schema.EMPTY
    known = _revisions()
    return Schema.CURRENT if revision == known[0] else Schema.OLDER if revision in known else Schema.NEWER


def require_current(catalog: Catalog, *, create: bool) -> None:
    """An existing catalog is never upgraded unasked, since other machines may still be running on it."""
    schema = schema_of(catalog)
    if schema is Schema.EMPTY and create:
        upgrade(catalog)
    elif schema is Schema.EMPTY:
        raise ConflictError(f"There is no catalog at {catalog}. Start `stainsvc serve` once, or check --home.")
    elif schema is Schema.OLDER:
        raise ConflictError(f"The catalog {catalog} is from an older stainsvc. Run `stainsvc db upgrade`.")
    elif schema is Schema.NEWER:
        raise _newer(catalog)


def upgrade(catalog: Catalog) -> None:
    """In one transaction. Safe for several processes to call at once."""
    if schema_of(catalog) is Schema.NEWER:
        raise _newer(catalog)
    if not catalog.file:
        with catalog.writing() as connection:
            connection.execute(text("SET LOCAL idle_in_transaction_session_timeout = 0"))
            connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _MIGRATION_LOCK})
            command.upgrade(_config(connection), "head")
        return
    catalog.file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    catalog.file.touch(mode=0o600)
    with catalog.engine.connect().execution_options(writes=True) as connection:
        # Rebuilding a table with foreign keys on deletes its children. The switch works only outside a transaction.
        connection.connection.cursor().execute("PRAGMA foreign_keys = OFF")
        try:
            with connection.begin():
                command.upgrade(_config(connection), "head")
        finally:
            connection.invalidate()


def _newer(catalog: Catalog) -> ConflictError:
    return ConflictError(f"The catalog {catalog} is from a newer stainsvc. Upgrade stainsvc, or restore a backup.")


def _config(connection: Connection | None = None) -> Config:
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", "stainsvc_migrations:.")
    return config


@cache
def _revisions() -> list[str]:
    """Newest first."""
    return [script.revision for script in ScriptDirectory.from_config(_config()).walk_revisions()]
