"""Which model is current for each pair of labs, and who made it so.

Rows are only ever added, and a pair's latest one says what is current. Changes take turns, so that a model
cannot be retired while it is being promoted.
"""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import ColumnElement, func, insert, select

from stainsvc.base.errors import ConflictError, NotFoundError, UsageError
from stainsvc.catalog import events, models, places, tables
from stainsvc.catalog.database import Connection, now, take_turn
from stainsvc.catalog.models import Pair, StoredModel
from stainsvc.catalog.tables import promotions


@dataclass(frozen=True, kw_only=True)
class Promotion:
    id: int
    source_lab: str
    target_lab: str
    model: str | None
    """NAME@VERSION. None once all are rolled back."""
    action: str
    """``promoted`` or ``rolled_back``."""
    previous_id: int | None
    """Where a rollback of this one leads."""
    actor: str
    at: datetime

    @property
    def pair(self) -> Pair:
        return Pair(self.source_lab, self.target_lab)


def current_model(connection: Connection, pair: Pair) -> StoredModel:
    latest = _latest(connection, pair)
    if not (latest and latest.model):
        raise NotFoundError(f"No model is current from {pair}. `stainsvc model promote` makes one so.")
    return models.versions.find(connection, latest.model)


def current(connection: Connection) -> list[Promotion]:
    """For each pair that has a model."""
    latest = select(func.max(promotions.c.id)).group_by(promotions.c.source_lab, promotions.c.target_lab)
    return _where(connection, promotions.c.id.in_(latest), promotions.c.model_id.is_not(None))


def history(connection: Connection, source_lab: str | None = None, target_lab: str | None = None) -> list[Promotion]:
    """Oldest first. A lab that is None may be any."""
    labs = {"source_lab": source_lab, "target_lab": target_lab}
    return _where(connection, *(promotions.c[column] == lab for column, lab in labs.items() if lab))


def promote(connection: Connection, reference: str, pair: Pair | None, actor: str) -> Promotion:
    """`pair` defaults to the labs that the model was added with."""
    take_turn(connection)
    stored = models.versions.find(connection, reference)
    if not (pair := pair or stored.pair):
        raise UsageError(
            f"Model {stored.reference} was added without its labs. Name the source lab and the target lab."
        )
    if stored.pair not in (None, pair):
        raise ConflictError(f"Model {stored.reference} is from {stored.pair}, not from {pair}. Choose another.")
    if cause := stored.gate_problem:
        raise ConflictError(f"Model {stored.reference} {cause}, so it cannot become current. Train another.")
    latest = _latest(connection, pair)
    if latest and latest.model == stored.reference:
        return latest
    for lab in sorted(pair):
        places.lab_and_scanner(connection, lab, None)
    return _add(connection, pair, stored, "promoted", latest.id if latest else None, actor)


def roll_back(connection: Connection, pair: Pair, actor: str) -> Promotion:
    """Undo the promotion of the current model, passing over any that were retired since. That may leave none."""
    take_turn(connection)
    undone = current_model(connection, pair)
    earlier = {each.id: each for each in history(connection, *pair)}
    step = earlier[max(earlier)]
    while step.previous_id:
        step = earlier[step.previous_id]
        stored = models.versions.find(connection, step.model, retired_too=True) if step.model else None
        if stored and not stored.retired_at and stored.id != undone.id:
            return _add(connection, pair, stored, "rolled_back", step.previous_id, actor)
    return _add(connection, pair, None, "rolled_back", None, actor)


def retire(connection: Connection, stored: StoredModel, actor: str) -> None:
    """Unless it is current, which would stop every job that names its labs."""
    take_turn(connection)
    if pair := next((each.pair for each in current(connection) if each.model == stored.reference), None):
        raise ConflictError(f"Model {stored.reference} is current from {pair}. Promote another or roll back first.")
    models.versions.retire(connection, stored, actor)


def _add(
    connection: Connection, pair: Pair, stored: StoredModel | None, action: str, previous_id: int | None, actor: str
) -> Promotion:
    values = {"model_id": stored and stored.id, "action": action, "previous_id": previous_id, "actor": actor}
    connection.execute(insert(promotions), {**pair._asdict(), **values, "at": now()})
    events.record(connection, actor, f"model_{action}", None, model=stored and stored.reference, **pair._asdict())
    return history(connection, *pair)[-1]


def _latest(connection: Connection, pair: Pair) -> Promotion | None:
    latest = select(func.max(promotions.c.id)).filter_by(**pair._asdict()).correlate(None).scalar_subquery()
    return next(iter(_where(connection, promotions.c.id == latest)), None)


def _where(connection: Connection, *conditions: ColumnElement[bool]) -> list[Promotion]:
    query = select(promotions, tables.models.c.name, tables.models.c.version).outerjoin(tables.models)
    found = []
    for row in connection.execute(query.where(*conditions).order_by(promotions.c.id)).mappings():
        values = {**row, "model": row["name"] and f"{row['name']}@{row['version']}"}
        found.append(Promotion(**{name: values[name] for name in Promotion.__annotations__}))
    return found
