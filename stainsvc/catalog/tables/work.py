"""Slides, their jobs, and what those leave behind."""

from sqlalchemy import (
    Boolean,
    CheckConstraint,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    Table,
    Text,
    UniqueConstraint,
)

from stainsvc.base.choices import State
from stainsvc.catalog.tables.columns import Id, Json, Moment, metadata, numbered, partial_index, required

slides = numbered(
    "slides",
    required("key", Text, unique=True),  # a salted hash of root and path, which is all that a purge leaves
    required("root", Text),
    Column("path", Text),  # in the root, with forward slashes
    Column("stamp", Text),  # of its files, when it was last submitted
    Column("watched_stamp", Text),  # when a watched folder last took it or passed it over
    Column("watched_ctimes", Text),  # a hash of its files' status change times, then
    required("used_at", Moment),  # when a job of it was last submitted
    Column("purged_at", Moment),
    partial_index("ix_slides_kept", "used_at", where="purged_at IS NULL"),
)

jobs = numbered(
    "jobs",
    Column("slide_id", Id, ForeignKey("slides.id"), index=True),  # null for a training job
    Column("name", Text),  # of the output, before any clash is settled; or of the model to train
    required("uses_gpu", Boolean, default=False),
    required("state", Text),
    required("run", Integer),  # 1, and one more for each retry
    required("priority", Integer),
    required("progress", Double),
    required("request", Json),
    Column("lab_id", Id, ForeignKey("labs.id")),
    Column("scanner_id", Id, ForeignKey("scanners.id")),
    Column("watch", Text),  # the name of the watched folder that it came from
    Column("reference", Text),
    Column("idempotency_key", Text, unique=True),
    Column("submission_digest", Text),
    required("submitted_by", Text),
    required("created_at", Moment, index=True),
    Column("started_at", Moment),
    Column("ended_at", Moment, index=True),
    Column("verdict", Text),
    Column("reasons", Json),
    Column("error", Text),
    Column("output_root", Text),
    Column("output_path", Text),
    Column("report_path", Text),
    Column("trained", Text),  # NAME@VERSION of the model that it made
    Column("recipe", Json),
    Column("fingerprint", Text, index=True),
    Column("software", Text),
    Column("review", Text),  # null unless quality control doubted it
    Column("reviewed_by", Text),
    Column("reviewed_at", Moment),
    Column("review_note", Text),
    Column("rerun_as", Id),  # a job
    CheckConstraint(f"state IN ({', '.join(repr(str(state)) for state in State)})", name="state"),
    Index(None, "state", "id"),
    Index(None, "verdict", "id"),
    Index(None, "state", "verdict", "id"),
    Index(None, "lab_id", "id"),
    Index(None, "lab_id", "state", "id"),
    Index(None, "lab_id", "verdict", "id"),
    Index(None, "lab_id", "state", "verdict", "id"),
    Index(None, "reference", "id"),
    Index(None, "review", "id"),
)

parts = numbered(
    "parts",  # the queue
    required("job_id", Id, ForeignKey("jobs.id")),
    required("run", Integer),
    required("step", Text),
    required("number", Integer),
    required("rank", Integer),  # minus the job's priority, so that one ascending index orders the queue
    required("uses_gpu", Boolean),
    required("attempts", Integer),
    required("available_at", Double),  # seconds by the database's clock: when its lease or its wait ends
    Column("lease", Text),
    Column("worker", Text),
    required("progress", Double),  # as a share of the whole job
    Column("result", Json),
    Column("problem", Text),  # why the last attempt did not finish
    Column("ended_at", Moment),
    CheckConstraint("step IN ('prepare', 'render', 'finish', 'train')", name="step"),
    UniqueConstraint("job_id", "run", "step", "number"),
    partial_index("ix_parts_queue", "uses_gpu", "rank", "job_id", "number", where="ended_at IS NULL"),
    partial_index("ix_parts_leased", "worker", where="lease IS NOT NULL"),
)

events = numbered(
    "events",  # who did what
    required("at", Moment),
    required("actor", Text),
    required("action", Text),
    Column("job_id", Id, ForeignKey("jobs.id"), index=True),
    required("detail", Json),  # never a slide's name or path
)

measures = Table(
    "measures",
    metadata,
    Column("job_id", Id, ForeignKey("jobs.id"), primary_key=True),
    Column("lab_id", Id, ForeignKey("labs.id")),
    required("at", Moment, index=True),
    required("codes", Json),
    required("values", Json),
    required("timings", Json),
    Index(None, "lab_id", "at"),
)

output_names = Table(
    "output_names",  # so that no two results ever share one
    metadata,
    Column("key", Text, primary_key=True),  # a salted hash of root and name, ignoring case
    required("slide_id", Id, ForeignKey("slides.id"), index=True),
    required("recipe_digest", Text),
    required("root", Text),
    required("output_path", Text),
    required("report_path", Text),
)

stagings = Table(
    "stagings",  # folders that may exist, and must go once their run has ended
    metadata,
    Column("job_id", Id, ForeignKey("jobs.id"), primary_key=True),
    Column("run", Integer, primary_key=True),
    required("root", Text),
    required("path", Text),
)
