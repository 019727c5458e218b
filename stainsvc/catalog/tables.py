"""The declared schema. The migrations must give exactly this, which a test checks on both databases."""

from datetime import UTC, datetime
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    CheckConstraint,
    Column,
    DateTime,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
    text,
)

from stainsvc.base.choices import State

metadata = MetaData(
    naming_convention={  # SQLite loses unnamed constraints when a migration rebuilds a table
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ck": "ck_%(table_name)s_%(constraint_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    }
)


class Moment(TypeDecorator[datetime]):
    """An aware datetime, stored as naive UTC: SQLite would drop an offset without converting."""

    impl = DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        if value and not value.tzinfo:
            raise ValueError("a datetime without a time zone is ambiguous")
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


_Id = BigInteger().with_variant(Integer, "sqlite")
_Json = JSON(none_as_null=True)


def _numbered(name: str, *items: Any) -> Table:
    """A table whose ids are never reused."""
    return Table(name, metadata, Column("id", _Id, primary_key=True), *items, sqlite_autoincrement=True)


def _required(name: str, *details: Any, **options: Any) -> Column[Any]:
    return Column(name, *details, nullable=False, **options)


def _versioned(name: str, *items: Any) -> Table:
    """A table for `versions.Versions`. A row never changes, but for being retired."""
    return _numbered(
        name,
        _required("name", Text),
        _required("version", Integer),
        _required("digest", Text, index=True),
        _required("provenance", _Json),
        _required("created_by", Text),
        _required("created_at", Moment),
        Column("retired_at", Moment),
        UniqueConstraint("name", "version"),
        *items,
    )


def _partial_index(name: str, *columns: Any, where: str) -> Index:
    return Index(name, *columns, sqlite_where=text(where), postgresql_where=text(where))


identity = Table(
    "identity",  # one row
    metadata,
    Column("uid", Text, primary_key=True),  # tells this catalog's staging folders from another's
    _required("salt", Text),  # of the hashes that outlive a purge
)

roots = Table(
    "roots",  # where the server mounts each; a worker may say otherwise for itself
    metadata,
    Column("name", Text, primary_key=True),
    _required("path", Text),
)

labs = _numbered("labs", _required("name", Text, unique=True))

scanners = _numbered(
    "scanners",
    _required("lab_id", _Id, ForeignKey("labs.id")),
    _required("name", Text),
    UniqueConstraint("lab_id", "name"),
)

templates = _versioned("templates", _required("stain", Text), _required("content", LargeBinary))

models = _versioned(
    "models",
    _required("method", Text),
    Column("source_lab", Text),
    Column("target_lab", Text),
    Column("pixel_size", Double),
    _required("passes_gate", Boolean),
    _required("gate", _Json),
    _required("scores", _Json),
    _required("file_bytes", Integer),
    _required("file_sha256", Text),
    _required("losses", _Json),  # the large ones last, so that SQLite reads the others without them
    _required("fingerprints", Text),  # of the slides that it was made from, with spaces between
)

model_pieces = Table(
    "model_pieces",
    metadata,
    Column("model_id", _Id, ForeignKey("models.id"), primary_key=True),
    Column("number", Integer, primary_key=True),
    _required("content", LargeBinary),
)

model_scores = _numbered(
    "model_scores",  # from later evaluations
    _required("digest", Text, index=True),
    _required("dataset", Text),
    _required("scores", _Json),
    _required("actor", Text),
    _required("at", Moment),
)

promotions = _numbered(
    "promotions",  # the latest of each pair of labs names its current model
    _required("source_lab", Text),
    _required("target_lab", Text),
    Column("model_id", _Id, ForeignKey("models.id")),
    _required("action", Text),
    Column("previous_id", _Id, ForeignKey("promotions.id")),  # where a rollback of this one leads
    _required("actor", Text),
    _required("at", Moment),
    Index(None, "source_lab", "target_lab", "id"),
)

slides = _numbered(
    "slides",
    _required("key", Text, unique=True),  # a salted hash of root and path, which is all that a purge leaves
    _required("root", Text),
    Column("path", Text),  # in the root, with forward slashes
    Column("stamp", Text),  # of its files, when it was last submitted
    Column("watched_stamp", Text),  # when a watched folder last took it or passed it over
    Column("watched_ctimes", Text),  # a hash of its files' status change times, then
    _required("used_at", Moment),  # when a job of it was last submitted
    Column("purged_at", Moment),
    _partial_index("ix_slides_kept", "used_at", where="purged_at IS NULL"),
)

jobs = _numbered(
    "jobs",
    Column("slide_id", _Id, ForeignKey("slides.id"), index=True),  # null for a training job
    Column("name", Text),  # of the output, before any clash is settled; or of the model to train
    _required("uses_gpu", Boolean, default=False),
    _required("state", Text),
    _required("run", Integer),  # 1, and one more for each retry
    _required("priority", Integer),
    _required("progress", Double),
    _required("request", _Json),
    Column("lab_id", _Id, ForeignKey("labs.id")),
    Column("scanner_id", _Id, ForeignKey("scanners.id")),
    Column("watch", Text),  # the name of the watched folder that it came from
    Column("reference", Text),
    Column("idempotency_key", Text, unique=True),
    Column("submission_digest", Text),
    _required("submitted_by", Text),
    _required("created_at", Moment, index=True),
    Column("started_at", Moment),
    Column("ended_at", Moment),
    Column("verdict", Text),
    Column("reasons", _Json),
    Column("error", Text),
    Column("output_root", Text),
    Column("output_path", Text),
    Column("report_path", Text),
    Column("trained", Text),  # NAME@VERSION of the model that it made
    Column("recipe", _Json),
    Column("fingerprint", Text, index=True),
    Column("software", Text),
    CheckConstraint(f"state IN ({', '.join(repr(str(state)) for state in State)})", name="state"),
    Index(None, "state", "id"),
    Index(None, "verdict", "id"),
    Index(None, "state", "verdict", "id"),
    Index(None, "lab_id", "id"),
    Index(None, "lab_id", "state", "id"),
    Index(None, "lab_id", "verdict", "id"),
    Index(None, "lab_id", "state", "verdict", "id"),
    Index(None, "reference", "id"),
)

parts = _numbered(
    "parts",  # the queue
    _required("job_id", _Id, ForeignKey("jobs.id")),
    _required("run", Integer),
    _required("step", Text),
    _required("number", Integer),
    _required("rank", Integer),  # minus the job's priority, so that one ascending index orders the queue
    _required("uses_gpu", Boolean),
    _required("attempts", Integer),
    _required("available_at", Double),  # seconds by the database's clock: when its lease or its wait ends
    Column("lease", Text),
    Column("worker", Text),
    _required("progress", Double),  # as a share of the whole job
    Column("result", _Json),
    Column("problem", Text),  # why the last attempt did not finish
    Column("ended_at", Moment),
    CheckConstraint("step IN ('prepare', 'render', 'finish', 'train')", name="step"),
    UniqueConstraint("job_id", "run", "step", "number"),
    _partial_index("ix_parts_queue", "uses_gpu", "rank", "job_id", "number", where="ended_at IS NULL"),
    _partial_index("ix_parts_leased", "worker", where="lease IS NOT NULL"),
)

events = _numbered(
    "events",  # who did what
    _required("at", Moment),
    _required("actor", Text),
    _required("action", Text),
    Column("job_id", _Id, ForeignKey("jobs.id"), index=True),
    _required("detail", _Json),  # never a slide's name or path
)

measures = Table(
    "measures",
    metadata,
    Column("job_id", _Id, ForeignKey("jobs.id"), primary_key=True),
    Column("lab_id", _Id, ForeignKey("labs.id")),
    _required("at", Moment, index=True),
    _required("codes", _Json),
    _required("values", _Json),
    _required("timings", _Json),
    Index(None, "lab_id", "at"),
)

output_names = Table(
    "output_names",  # so that no two results ever share one
    metadata,
    Column("key", Text, primary_key=True),  # a salted hash of root and name, ignoring case
    _required("slide_id", _Id, ForeignKey("slides.id"), index=True),
    _required("recipe_digest", Text),
    _required("root", Text),
    _required("output_path", Text),
    _required("report_path", Text),
)

stagings = Table(
    "stagings",  # folders that may exist, and must go once their run has ended
    metadata,
    Column("job_id", _Id, ForeignKey("jobs.id"), primary_key=True),
    Column("run", Integer, primary_key=True),
    _required("root", Text),
    _required("path", Text),
)

workers = Table(
    "workers",
    metadata,
    Column("name", Text, primary_key=True),
    _required("host", Text),
    _required("pid", Integer),
    _required("threads", Integer),
    _required("device", Text),
    _required("software", Text),
    _required("started_at", Moment),
    _required("seen_at", Double),  # seconds by the database's clock
)

watches = Table(
    "watches",  # how each watched folder is doing
    metadata,
    Column("name", Text, primary_key=True),
    _required("scanned_at", Moment),
    _required("scan_seconds", Double),
    _required("slides", Integer),
    _required("waiting", Integer),  # seen, but not yet whole
    Column("problem", Text),
)

tokens = _numbered(
    "tokens",
    _required("name", Text, unique=True),
    _required("role", Text),
    _required("digest", Text, unique=True),
    _required("created_by", Text),
    _required("created_at", Moment),
    Column("revoked_at", Moment),
    CheckConstraint("role IN ('read', 'submit', 'admin')", name="role"),
)

notices = _numbered(
    "notices",  # webhooks still to be sent; written in the transaction that ends a job
    _required("job_id", _Id, ForeignKey("jobs.id"), index=True),
    _required("state", Text),
    _required("at", Moment),
    Column("webhook", Text),  # null until the server has made a copy for each configured address
    _required("attempts", Integer),
    _required("due_at", Moment, index=True),
)
