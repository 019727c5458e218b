"""Upkeep of the embedded broker's own SQLite file."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path


def prune_delivered(broker_file: Path) -> None:
    """Kombu marks delivered messages, but never deletes them."""
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(broker_file)) as connection, connection:
        connection.execute("DELETE FROM kombu_message WHERE NOT visible")
