"""Templates and models."""

from sqlalchemy import (
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
)

from stainsvc.catalog.tables.columns import Id, Json, Moment, metadata, numbered, required, versioned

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
