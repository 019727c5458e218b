"""The migrations give the declared schema, on both databases."""

import itertools
import subprocess
import sys
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import func, inspect, select, text

from stainsvc.catalog import tables
from stainsvc.catalog.database import Catalog
from stainsvc.catalog.migrating import Schema, schema_of, upgrade

FIRST_START = """
import sys
from stainsvc.catalog.database import Catalog
from stainsvc.catalog.migrating import require_current
catalog = Catalog(sys.argv[1])
print(flush=True)
sys.stdin.read()
require_current(catalog, create=True)
print(catalog.uid)
"""


@pytest.fixture(params=["sqlite", "postgresql"])
def new_url(request, tmp_path):
    """Gives another empty database at each call."""
    numbers = itertools.count()
    if request.param == "sqlite":
        return lambda: f"sqlite:///{(tmp_path / f'{next(numbers)}.db').as_posix()}"
    return request.getfixturevalue("postgres").new_database


def overlooked(connection):
    """What Alembic does not compare, in the database's own words."""
    inspector = inspect(connection)
    found = {
        name: (inspector.get_check_constraints(name), inspector.get_pk_constraint(name))
        for name in tables.metadata.tables
    }
    if connection.dialect.name == "sqlite":
        indexes = "SELECT sql FROM sqlite_master WHERE type = 'index' AND sql IS NOT NULL"
        never_reusing = "SELECT name FROM sqlite_master WHERE sql LIKE '%AUTOINCREMENT%'"
        return found, sorted(connection.scalars(text(f"{indexes} UNION {never_reusing}")))
    indexes = "SELECT indexdef FROM pg_indexes WHERE schemaname = 'public' AND tablename <> 'alembic_version'"
    return found, sorted(connection.scalars(text(indexes)))


def test_migrating_gives_the_declared_schema(new_url):
    with closing(Catalog(new_url())) as migrated, closing(Catalog(new_url())) as declared:
        upgrade(migrated)
        with declared.writing() as connection:
            tables.metadata.create_all(connection)
            expected = overlooked(connection)
        with migrated.reading() as connection:
            context = MigrationContext.configure(connection, opts={"compare_server_default": True})
            assert compare_metadata(context, tables.metadata) == []
            assert overlooked(connection) == expected
    constraints, definitions = expected
    assert "publishing" in str(constraints["jobs"])
    assert any("WHERE" in definition for definition in definitions)


def test_first_starts_at_the_same_moment_make_one_catalog(new_url):
    url = new_url()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    processes = [subprocess.Popen([sys.executable, "-c", FIRST_START, url], **pipes) for _ in range(3)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.close()
    uids = set()
    for process in processes:
        with process:
            uids.add(process.stdout.read())
    assert ([process.returncode for process in processes], len(uids)) == ([0, 0, 0], 1)
    with closing(Catalog(url)) as catalog:
        assert schema_of(catalog) is Schema.CURRENT
        with catalog.reading() as connection:
            assert connection.scalar(select(func.count()).select_from(tables.identity)) == 1
