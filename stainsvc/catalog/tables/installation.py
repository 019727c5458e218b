"""The service itself: its places, processes, tokens and outbox."""

from sqlalchemy import (
    Boolean,
    CheckConstraint,
    Column,
    Double,
    ForeignKey,
    Integer,
    Table,
    Text,
    UniqueConstraint,
)

from stainsvc.catalog.tables.columns import Id, Json, Moment, metadata, numbered, required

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
    required("last_scan_seconds", Double),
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
