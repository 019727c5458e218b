"""Staining over time."""

from sqlalchemy import (
    Column,
    ForeignKey,
    Index,
    Integer,
    Table,
    Text,
    UniqueConstraint,
)

from stainsvc.catalog.tables.columns import Id, Json, Moment, metadata, numbered, required

drift_series = numbered(
    "drift_series",  # the slides of one lab, scanner and stain
    required("key", Text, unique=True),  # of those three, as a unique constraint passes over nulls
    Column("lab_id", Id, ForeignKey("labs.id")),
    Column("scanner_id", Id, ForeignKey("scanners.id")),
    required("stain", Text),
    required("slides", Integer),
    required("first", Integer),  # the number of the slide that its baseline starts with
    required("charts", Json),  # by measure
    required("last_at", Moment),
)

drift_points = Table(
    "drift_points",
    metadata,
    Column("series_id", Id, ForeignKey("drift_series.id"), primary_key=True),
    Column("number", Integer, primary_key=True),  # from 1
    required("fingerprint", Text),
    required("job_id", Id, ForeignKey("jobs.id")),  # the first that measured the slide
    required("at", Moment),
    required("values", Json),
    required("sums", Json),
    required("color", Json),
    UniqueConstraint("series_id", "fingerprint"),
)

drift_alerts = numbered(
    "drift_alerts",
    required("series_id", Id, ForeignKey("drift_series.id")),
    required("number", Integer),  # of the slide that raised it
    required("changes", Json),  # by measure
    required("at", Moment),
    Column("acknowledged_by", Text),
    Column("acknowledged_at", Moment, index=True),
    Index(None, "series_id", "number"),
)
