"""Consistent copies of a catalog that may be in use."""

import os
import secrets
import shutil
import sqlite3
import subprocess
from contextlib import closing, suppress
from pathlib import Path

from sqlalchemy import URL

from stainsvc.base.errors import OutputError, UnavailableError, one_line
from stainsvc.base.files import cannot_write, flush_folder, rename
from stainsvc.catalog.database import Catalog


def back_up(catalog: Catalog, file: Path) -> None:
    """Write a new file that only its owner may read: a SQLite database, or an archive for `pg_restore`."""
    draft = file.parent / f".{secrets.token_hex(8)}.partial"
    try:
        if os.path.lexists(file):
            raise FileExistsError
        draft.touch(mode=0o600, exist_ok=False)
        if catalog.file:
            _copy_sqlite(catalog, draft, file)
        else:
            _dump_postgres(catalog.url, draft)
        file.touch(mode=0o600, exist_ok=False)  # a rename alone would replace a file that has appeared meanwhile
        rename(draft, file)
    except FileExistsError:
        raise OutputError(file, "already exists", "Choose a new name for the backup.") from None
    except OSError as error:
        raise cannot_write(file, error) from error
    finally:
        with suppress(OSError):
            draft.unlink()
    flush_folder(file.parent)


def _copy_sqlite(catalog: Catalog, draft: Path, file: Path) -> None:
    try:
        with catalog.reading() as connection, closing(sqlite3.connect(draft)) as copy:
            connection.exec_driver_sql("SELECT 1 FROM sqlite_master")  # takes the lock; a backup would wait for ever
            connection.connection.backup(copy)
    except sqlite3.Error as error:
        raise OutputError(file, f"cannot be written ({error})", "Check the free space, then run again.") from error


def _dump_postgres(url: URL, draft: Path) -> None:
    program = shutil.which("pg_dump")
    if program is None:
        raise UnavailableError("pg_dump is not on the PATH. Install PostgreSQL's client, in the server's version.")
    # Any user can read a command line, but only its owner a process's environment.
    environment = {"PGCONNECT_TIMEOUT": "5", **os.environ}
    if password := url.query.get("password") or url.password:
        environment["PGPASSWORD"] = str(password)
    address = url._replace(drivername="postgresql", password=None).difference_update_query(["password"])
    options = ["--format=custom", "--no-password", f"--file={draft}", f"--dbname={address.render_as_string()}"]
    done = subprocess.run([program, *options], env=environment, capture_output=True, errors="replace")
    if done.returncode:
        raise UnavailableError(f"The backup failed ({one_line(done.stderr)}). Put that right, then run again.")
