"""Models, by name and version, with their files and scores.

A file is kept in the database, so that every machine and every backup has it. It is cut into pieces, so that
reading it takes neither its size in memory nor a long transaction.
"""

import hashlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import false, func, insert, or_, select

from stainsvc.base.errors import InputError
from stainsvc.catalog import events, places
from stainsvc.catalog.database import Catalog, Connection, now
from stainsvc.catalog.tables import model_pieces, model_scores, models
from stainsvc.catalog.versions import Version, Versions
from stainsvc.methods.model import Model

PIECE_BYTES = 2**22


class Pair(NamedTuple):
    """Two labs, by name: a model takes the first one's slides to the second one's look."""

    source_lab: str
    target_lab: str

    def __str__(self) -> str:
        return f"'{self.source_lab}' to '{self.target_lab}'"


@dataclass(frozen=True, kw_only=True)
class StoredModel(Version):
    method: str
    source_lab: str | None
    target_lab: str | None
    pixel_size: float | None
    passes_gate: bool
    gate: list[dict[str, Any]]
    scores: dict[str, float]
    """From its training."""
    file_bytes: int
    file_sha256: str

    @property
    def pair(self) -> Pair | None:
        return Pair(self.source_lab, self.target_lab) if self.source_lab and self.target_lab else None

    @property
    def gate_problem(self) -> str | None:
        if self.passes_gate:
            return None
        failed = ", ".join(check["name"] for check in self.gate if not check["passed"])
        return f"failed its gate ({failed})" if self.gate else "has not been through a gate"


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    dataset: str
    scores: dict[str, float]
    actor: str
    at: datetime


# Not by digest: the same weights with another gate result, or for other labs, are another version.
versions = Versions("model", models, StoredModel, identity=["file_sha256", *Pair._fields], preferred=["passes_gate"])


def add(
    connection: Connection,
    name: str,
    model: Model,
    content: bytes,
    pair: Pair | None,
    provenance: Mapping[str, Any],
    actor: str,
) -> StoredModel:
    """As the next version of `name`, unless it is the newest one already. `content` is the model's file."""
    values = model.model_dump(mode="json", include={"method", "pixel_size", "gate", "scores", "losses"})
    values |= {
        "digest": model.digest,
        "passes_gate": model.passes_gate,
        "provenance": {**model.provenance, **provenance},
    }
    values |= {"file_bytes": len(content), "file_sha256": hashlib.sha256(content).hexdigest()}
    values |= {"fingerprints": " ".join(model.source.fingerprints + model.target.fingerprints)}
    stored, is_new = versions.add(connection, name, values | (pair._asdict() if pair else {}), actor)
    if is_new:
        for number, start in enumerate(range(0, len(content), PIECE_BYTES)):
            piece = {"model_id": stored.id, "number": number, "content": content[start : start + PIECE_BYTES]}
            connection.execute(insert(model_pieces), piece)
        for lab in sorted(pair or ()):
            places.lab_and_scanner(connection, lab, None)
    return stored


def read_file(catalog: Catalog, stored: StoredModel) -> Iterator[bytes]:
    """Piece by piece, each in a transaction of its own. Raises InputError in place of a damaged file's last."""
    digest = hashlib.sha256()
    for number, start in enumerate(range(0, stored.file_bytes, PIECE_BYTES)):
        with catalog.reading() as connection:
            piece = connection.scalar(select(model_pieces.c.content).filter_by(model_id=stored.id, number=number))
        digest.update(piece or b"")
        if not piece or (start + PIECE_BYTES >= stored.file_bytes and digest.hexdigest() != stored.file_sha256):
            raise InputError(stored.reference, "its file in the catalog is damaged", "Restore a backup of the catalog.")
        yield piece


def load(catalog: Catalog, stored: StoredModel) -> Model:
    return Model.from_bytes(b"".join(read_file(catalog, stored)), stored.reference)


def losses_of(connection: Connection, stored: StoredModel) -> dict[str, list[float]]:
    losses: dict[str, list[float]] = connection.execute(select(models.c.losses).filter_by(id=stored.id)).scalar_one()
    return losses


def with_file(connection: Connection, sha256: str) -> StoredModel | None:
    """A version in use that is this very file."""
    return next(iter(versions.where(connection, models.c.file_sha256 == sha256, models.c.retired_at.is_(None))), None)


def with_digest(connection: Connection, digest: str) -> list[StoredModel]:
    return versions.where(connection, models.c.digest == digest)


def trained_on(connection: Connection, fingerprints: Collection[str]) -> list[StoredModel]:
    """Those that were made from any of these slides."""
    return versions.where(connection, or_(false(), *map(models.c.fingerprints.contains, fingerprints)))


def incomplete(connection: Connection) -> list[StoredModel]:
    """Those whose pieces do not add up to their file. It reads none of them."""
    stored_bytes = select(func.sum(func.length(model_pieces.c.content))).where(model_pieces.c.model_id == models.c.id)
    return versions.where(connection, func.coalesce(stored_bytes.scalar_subquery(), 0) != models.c.file_bytes)


def add_scores(connection: Connection, stored: StoredModel, dataset: str, scores: dict[str, float], actor: str) -> None:
    """Beside the file, which stays as it is. They count for every version that has the same digest."""
    values = {"digest": stored.digest, "dataset": dataset, "scores": scores, "actor": actor, "at": now()}
    connection.execute(insert(model_scores), values)
    events.record(connection, actor, "model_scored", model=stored.reference)


def evaluations_of(connection: Connection, stored: StoredModel) -> list[Evaluation]:
    """Oldest first."""
    query = select(*(model_scores.c[name] for name in Evaluation.__annotations__)).filter_by(digest=stored.digest)
    return [Evaluation(**row) for row in connection.execute(query.order_by(model_scores.c.id)).mappings()]
