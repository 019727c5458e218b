"""`stainsvc db`."""

import sqlite3
import stat
import subprocess
import sys
from contextlib import closing

import pytest
from sqlalchemy import text

from stainsvc.base.errors import ConflictError, OutputError, UnavailableError
from stainsvc.catalog import backups, jobs, migrating
from stainsvc.catalog.database import Catalog
from stainsvc.service.config import Config
from stainsvc.service.context import Service
from tests.service.operating import command, finished, names_in, records
from tests.service.servers import free_port, program

embedded_only = pytest.mark.parametrize("site", ["embedded"], indirect=True)


def test_a_backup_restores_and_replaces_nothing(site, small, request):
    job, file = site.job(site.submit(small)), site.out / "backup"
    command(site.home, "db", "backup", file)
    assert sys.platform == "win32" or stat.S_IMODE(file.stat().st_mode) == 0o600
    content = file.read_bytes()
    for path, cause in [(file, "already exists"), (site.out / "absent" / "backup", "cannot be written")]:
        with pytest.raises(OutputError, match=cause):
            command(site.home, "db", "backup", path)
    assert (file.read_bytes(), names_in(site.out)) == (content, ["backup"])

    url = f"sqlite:///{file.as_posix()}"
    if not site.service.catalog.file:
        url = request.getfixturevalue("postgres").new_database()
        subprocess.run([program("pg_restore"), "--no-owner", f"--dbname={url}", file], check=True)
    with Service(Config(home=site.home, database_url=url)) as restored, restored.catalog.reading() as connection:
        assert (restored.uid, jobs.get(connection, job.id)) == (site.service.uid, job)


@pytest.mark.parametrize("address", ["test:s%40cret@127.0.0.1:{}/x", "test@127.0.0.1:{}/x?password=s%40cret"])
def test_pg_dump_gets_the_password_off_the_command_line(tmp_path, monkeypatch, address):
    program("pg_dump")
    calls, run = [], subprocess.run
    monkeypatch.setattr(subprocess, "run", lambda line, **how: calls.append((line, how["env"])) or run(line, **how))
    catalog = Catalog("postgresql+psycopg://" + address.format(free_port()))
    with pytest.raises(UnavailableError, match="The backup failed") as raised:
        backups.back_up(catalog, tmp_path / "backup")
    ((line, environment),) = calls
    assert "cret" not in f"{line} {raised.value}"
    assert (environment["PGPASSWORD"], names_in(tmp_path)) == ("s@cret", [])


@embedded_only
def test_an_older_catalog_is_refused_until_it_is_backed_up_and_upgraded(site, monkeypatch):
    monkeypatch.setattr(migrating, "_revisions", lambda known=migrating.newest_revision(): ["next", known])  # noqa: B008
    monkeypatch.setattr(migrating.command, "upgrade", lambda config, _: mark(config.attributes["connection"], "next"))
    for arguments in (["db", "status"], ["template", "list"]):
        with pytest.raises(ConflictError, match="db upgrade"):
            command(site.home, *arguments)
    command(site.home, "db", "upgrade")
    assert "up to date" in command(site.home, "db", "upgrade").stderr
    assert records(site.home, "db", "status")[0]["revision"] == "next"
    (copy,) = site.home.glob("catalog.db.*.backup")
    with closing(sqlite3.connect(copy)) as connection:
        assert connection.execute("SELECT * FROM alembic_version").fetchall() != [("next",)]


def mark(connection, revision):
    connection.execute(text("UPDATE alembic_version SET version_num = :revision"), {"revision": revision})


def test_every_command_refuses_a_newer_catalog(site, small):
    output = site.path(finished(site, small).output)
    with site.service.catalog.writing() as connection:
        mark(connection, "future")
    commands = [["db", "status"], ["db", "upgrade"], ["db", "backup", site.folder / "backup"], ["template", "list"]]
    commands += [["template", "add", "house", small], ["trace", output], ["purge", small, "--yes"]]
    for arguments in commands:
        with pytest.raises(ConflictError, match="from a newer stainsvc"):
            command(site.home, *arguments)
    assert "from a newer stainsvc" in command(site.home, "doctor").stdout


def test_only_upgrade_makes_a_catalog_and_a_damaged_one_is_named(tmp_path):
    home = tmp_path / "home"
    for arguments in (["status"], ["backup", tmp_path / "backup"]):
        with pytest.raises(ConflictError, match="There is no catalog"):
            command(home, "db", *arguments)
    assert names_in(tmp_path) == []
    command(home, "db", "upgrade")
    assert records(home, "db", "status")[0]["schema"] == "current"
    (home / "catalog.db").write_bytes(b"something else" * 99)
    with pytest.raises(ConflictError, match="damaged"):
        command(home, "db", "upgrade")
