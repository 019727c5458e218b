import sqlite3
from contextlib import closing


def prepare(desk):
    desk.run("stainsvc db upgrade")


def check(desk):
    (backup,) = desk.folder.glob("*.backup")
    with closing(sqlite3.connect(backup)) as connection:
        assert connection.execute("SELECT count(*) FROM jobs").fetchone() == (0,)
