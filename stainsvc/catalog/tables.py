"""The declared schema. The migrations must give exactly this, which a test checks on both databases."""

from sqlalchemy import (
    Boolean,
    CheckConstraint,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    UniqueConstraint,
)

from stainsvc.base.choices import State
from stainsvc.catalog.columns import Id, Json, Moment, metadata, numbered, partial_index, required, versioned

identity = Table(
    "identity",  # one row
    metadata,
    Column("uid", Text, primary_key=True),  # tells this catalog's staging folders from another's
    required("salt", Text),  # of the hashes that outlive a purge
)

roots = Table(
    "roots",  # where the server mounts each; a worker may say otherwise for itself
    metadata,
    Column("name", Text, primary_key=True),
    required("path", Text),
)

labs = numbered("labs", required("name", Text, unique=True))

scanners = numbered(
    "scanners",
    required("lab_id", Id, ForeignKey("labs.id")),
    required("name", Text),
    UniqueConstraint("lab_id", "name"),
)

templates = versioned("templates", required("stain", Text), required("content", LargeBinary))

models = versioned(
    "models",
    required("method", Text),
    Column("source_lab", Text),
    Column("target_lab", Text),
    Column("pixel_size", Double),
    required("passes_gate", Boolean),
    required("gate", Json),
    required("scores", Json),
    required("file_bytes", Integer),
    required("file_sha256", Text),
    required("losses", Json),  # the large ones last, so that SQLite reads the others without them
    required("fingerprints", Text),  # of the slides that it was made from, with spaces between
)

model_pieces = Table(
    "model_pieces",
    metadata,
    Column("model_id", Id, ForeignKey("models.id"), primary_key=True),
    Column("number", Integer, primary_key=True),
    required("content", LargeBinary),
)

model_scores = numbered(
    "model_scores",  # from later evaluations
    required("digest", Text, index=True),
    required("dataset", Text),
    required("scores", Json),
    required("actor", Text),
    required("at", Moment),
)

promotions = numbered(
    "promotions",  # the latest of each pair of labs names its current model
    required("source_lab", Text),
    required("target_lab", Text),
    Column("model_id", Id, ForeignKey("models.id")),
    required("action", Text),
    Column("previous_id", Id, ForeignKey("promotions.id")),  # where a rollback of this one leads
    required("actor", Text),
    required("at", Moment),
    Index(None, "source_lab", "target_lab", "id"),
)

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

drift_series = numbered(
    "drift_series",  # the slides of one lab, scanner and stain
    required("key", Text, unique=True),  # of those three, as a unique constraint passes over nulls
    Column("lab_id", Id, ForeignKey("labs.id")),
    Column("scanner_id", Id, ForeignKey("scanners.id")),
    required("stain", Text),
    required("slides", Integer),
    required("first", Integer),  # the number of the slide that its baseline starts with
    required("charts", Json),  # by measure; empty until the baseline is whole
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
    UniqueConstraint("series_id", "fingerprint"),
)

drift_alerts = numbered(
    "drift_alerts",
    required("series_id", Id, ForeignKey("drift_series.id")),
    required("number", Integer),  # of the slide that raised it
    required("measure", Text),
    required("change", Double),
    required("at", Moment),
    Column("acknowledged_by", Text),
    Column("acknowledged_at", Moment, index=True),
    Index(None, "series_id", "number"),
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

workers = Table(
    "workers",
    metadata,
    Column("name", Text, primary_key=True),
    required("host", Text),
    required("pid", Integer),
    required("threads", Integer),
    required("device", Text),
    required("software", Text),
    required("started_at", Moment),
    required("seen_at", Double),  # seconds by the database's clock
)

watches = Table(
    "watches",  # how each watched folder is doing
    metadata,
    Column("name", Text, primary_key=True),
    required("scanned_at", Moment),
    required("scan_seconds", Double),
    required("slides", Integer),
    required("waiting", Integer),  # seen, but not yet whole
    Column("problem", Text),
)

tokens = numbered(
    "tokens",
    required("name", Text, unique=True),
    required("role", Text),
    required("digest", Text, unique=True),
    required("created_by", Text),
    required("created_at", Moment),
    Column("revoked_at", Moment),
    CheckConstraint("role IN ('read', 'reviewer', 'submit', 'admin')", name="role"),
)

sign_ins = Table(
    "sign_ins",  # to the pages
    metadata,
    Column("digest", Text, primary_key=True),
    required("token_id", Id, ForeignKey("tokens.id")),
    required("is_link", Boolean),
    required("expires_at", Moment),
)

notices = numbered(
    "notices",  # webhooks still to be sent; written in the transaction that causes them
    required("event", Text),
    Column("job_id", Id, ForeignKey("jobs.id"), index=True),
    required("detail", Json),
    required("at", Moment),
    Column("webhook", Text),  # null until the server has made a copy for each configured address
    required("attempts", Integer),
    required("due_at", Moment, index=True),
)
