"""Watched folders: how each is doing, and which slides they have dealt with."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import select

from stainsvc.catalog.database import Connection
from stainsvc.catalog.tables import watches


@dataclass(frozen=True, kw_only=True)
class WatchRecord:
    name: str
    scanned_at: datetime
    scan_seconds: float
    """How long the last scan took."""
    slides: int
    waiting: int
    """Of those slides, the ones that are not yet known to be whole."""
    problem: str | None


def list_all(connection: Connection) -> list[WatchRecord]:
    return [WatchRecord(**row) for row in connection.execute(select(watches).order_by(watches.c.name)).mappings()]
