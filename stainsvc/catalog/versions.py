"""Naming and versioning, which is the same for templates and models. A version never changes."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any, Generic, TypeVar

from sqlalchemy import ColumnElement, Table, func, select, update

from stainsvc.base.errors import ConflictError, NotFoundError, UsageError
from stainsvc.base.references import NAME, REFERENCE
from stainsvc.catalog import events
from stainsvc.catalog.database import Connection, now, upsert


@dataclass(frozen=True, kw_only=True)
class Version:
    id: int
    name: str
    version: int
    digest: str
    provenance: dict[str, Any]
    created_by: str
    created_at: datetime
    retired_at: datetime | None

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"


V = TypeVar("V", bound=Version)


class Versions(Generic[V]):
    """The rows of `table`, as `record`. Columns that it has no field for may be large, and are never read here."""

    def __init__(
        self, kind: str, table: Table, record: type[V], identity: Collection[str], preferred: Collection[str] = ()
    ) -> None:
        """Two versions are the same if their columns in `identity` are. A name alone prefers true `preferred` ones."""
        self._preference = [table.c[name].desc() for name in preferred]
        self._kind, self._table, self._record, self._identity = kind, table, record, identity
        self._columns = [table.c[field.name] for field in fields(record)]

    def check_name(self, name: str) -> None:
        if not re.fullmatch(NAME, name):
            raise UsageError(f"'{name}' cannot name a {self._kind}. Use up to 64 letters, digits, '_' and '-'.")

    def add(self, connection: Connection, name: str, values: Mapping[str, object], actor: str) -> tuple[V, bool]:
        """As the next version of `name`. Or the one that the name means now, and False, if that is the same."""
        self.check_name(name)
        while True:  # again only if another process took the version meanwhile
            newest = self._newest(connection, name)
            is_same = newest and all(getattr(newest, column) == values.get(column) for column in self._identity)
            if newest and is_same and not newest.retired_at:
                return newest, False
            version = (connection.scalar(select(func.max(self._table.c.version)).filter_by(name=name)) or 0) + 1
            added = {"name": name, "version": version, "created_by": actor, "created_at": now()}
            statement = upsert(connection, self._table).values({**values, **added}).on_conflict_do_nothing()
            if row := connection.execute(statement.returning(*self._columns)).mappings().first():
                self._note(connection, actor, "added", stored := self._record(**row))
                return stored, True

    def find(self, connection: Connection, reference: str, *, retired_too: bool = False) -> V:
        """NAME@VERSION, or for NAME the newest version that is not retired, among those preferred if there are any."""
        match, columns, found = REFERENCE.fullmatch(reference), self._table.c, None
        if match and match[2]:
            found = next(iter(self.where(connection, columns.name == match[1], columns.version == int(match[2]))), None)
        elif match:
            found = self._newest(connection, reference, *self._preference)
        if found is None:
            remedy = f"`stainsvc {self._kind} list` shows those it has."
            raise NotFoundError(f"The catalog has no {self._kind} '{reference}'. {remedy}")
        if found.retired_at and not retired_too:
            raise ConflictError(f"{self._kind.capitalize()} {found.reference} is retired. Choose another.")
        return found

    def where(self, connection: Connection, *conditions: ColumnElement[bool]) -> list[V]:
        """By name, then version."""
        query = select(*self._columns).where(*conditions).order_by(self._table.c.name, self._table.c.version)
        return [self._record(**row) for row in connection.execute(query).mappings()]

    def reference_for(self, connection: Connection, digest: str, routed: Collection[str | None]) -> str | None:
        """Which of a job's `routed` references has this content."""
        references = (stored.reference for stored in self.where(connection, self._table.c.digest == digest))
        return next((reference for reference in references if reference in routed), None)

    def find_to_retire(self, connection: Connection, reference: str) -> V:
        """A name alone will do only if at most one of its versions is in use."""
        in_use = self.where(connection, self._table.c.name == reference, self._table.c.retired_at.is_(None))
        if len(in_use) > 1:
            versions = ", ".join(each.reference for each in in_use)
            raise UsageError(f"'{reference}' has several versions in use. Name one of {versions}.")
        return self.find(connection, reference, retired_too=True)

    def retire(self, connection: Connection, stored: V, actor: str) -> None:
        """No new job may use it. Jobs that were submitted with it still run, and it can still be exported."""
        statement = update(self._table).filter_by(id=stored.id, retired_at=None)
        if connection.execute(statement.values(retired_at=now())).rowcount:
            self._note(connection, actor, "retired", stored)

    def _newest(self, connection: Connection, name: str, *preference: ColumnElement[Any]) -> V | None:
        """A retired one only if all are."""
        order = self._table.c.retired_at.is_not(None), *preference, self._table.c.version.desc()
        row = connection.execute(select(*self._columns).filter_by(name=name).order_by(*order).limit(1)).first()
        return self._record(**row._asdict()) if row else None

    def _note(self, connection: Connection, actor: str, verb: str, stored: V) -> None:
        events.record(connection, actor, f"{self._kind}_{verb}", None, **{self._kind: stored.reference})
