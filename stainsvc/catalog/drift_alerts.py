"""Alerts that a lab's staining has shifted."""

from sqlalchemy import func, select

from stainsvc.catalog.database import Connection
from stainsvc.catalog.tables import drift_alerts


def count_open(connection: Connection) -> int:
    """Those that nobody has acknowledged."""
    return connection.execute(select(func.count()).where(drift_alerts.c.acknowledged_at.is_(None))).scalar_one()
