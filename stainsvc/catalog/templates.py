"""Templates, by name and version. A version never changes."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import func, select, update

from stainsvc.base.errors import ConflictError, NotFoundError, UsageError
from stainsvc.base.references import TEMPLATE_NAME, TEMPLATE_REFERENCE
from stainsvc.catalog import events
from stainsvc.catalog.database import Connection, now, upsert
from stainsvc.catalog.tables import templates
from stainsvc.methods.template import Template

_ALL_BUT_CONTENT = [column for column in templates.c if column.name != "content"]


@dataclass(frozen=True, kw_only=True)
class StoredTemplate:
    id: int
    name: str
    version: int
    digest: str
    stain: str
    provenance: dict[str, Any]
    created_by: str
    created_at: datetime
    retired_at: datetime | None

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"


def is_reference(text: str) -> bool:
    """Whether `text` has the form NAME or NAME@VERSION, which no path with a dot or a slash has."""
    return bool(TEMPLATE_REFERENCE.fullmatch(text))


def check_name(name: str) -> None:
    if not re.fullmatch(TEMPLATE_NAME, name):
        raise UsageError(f"'{name}' cannot name a template. Use up to 64 letters, digits, '_' and '-'.")


def add(
    connection: Connection, name: str, template: Template, provenance: dict[str, Any], actor: str
) -> StoredTemplate:
    """As the next version of `name`, unless it is the current one already."""
    check_name(name)
    while True:  # again only if another process took the version meanwhile
        current = _latest(connection, name)
        if current and current.digest == template.digest:
            return current
        version = (connection.scalar(select(func.max(templates.c.version)).filter_by(name=name)) or 0) + 1
        values = {"name": name, "version": version, "digest": template.digest, "stain": str(template.stain)}
        values |= {"content": template.to_bytes(), "provenance": provenance, "created_by": actor, "created_at": now()}
        statement = upsert(connection, templates).values(values).on_conflict_do_nothing()
        if row := connection.execute(statement.returning(*_ALL_BUT_CONTENT)).mappings().first():
            events.record(connection, actor, "template_added", template=f"{name}@{version}")
            return StoredTemplate(**row)


def find(connection: Connection, reference: str, *, retired_too: bool = False) -> StoredTemplate:
    """NAME@VERSION, or for NAME the newest version that is not retired."""
    match = TEMPLATE_REFERENCE.fullmatch(reference)
    found = None
    if match and match[2]:
        query = select(*_ALL_BUT_CONTENT).where(templates.c.name == match[1], templates.c.version == int(match[2]))
        found = next((StoredTemplate(**row) for row in connection.execute(query).mappings()), None)
    elif match:
        found = _latest(connection, reference) or _latest(connection, reference, retired_too=True)
    if found is None:
        raise NotFoundError(f"The catalog has no template '{reference}'. `stainsvc template list` shows those it has.")
    if found.retired_at and not retired_too:
        raise ConflictError(f"Template {found.reference} is retired. Choose another.")
    return found


def list_all(connection: Connection) -> list[StoredTemplate]:
    rows = connection.execute(select(*_ALL_BUT_CONTENT).order_by(templates.c.name, templates.c.version))
    return [StoredTemplate(**row) for row in rows.mappings()]


def reference_for(connection: Connection, digest: str, routed: Collection[str | None]) -> str | None:
    """Which of a job's `routed` references has this content."""
    query = select(*_ALL_BUT_CONTENT).where(templates.c.digest == digest).order_by(templates.c.id)
    references = (StoredTemplate(**row).reference for row in connection.execute(query).mappings().all())
    return next((reference for reference in references if reference in routed), None)


def load(connection: Connection, stored: StoredTemplate) -> Template:
    content = connection.execute(select(templates.c.content).where(templates.c.id == stored.id)).scalar_one()
    return Template.from_bytes(content, stored.reference)


def retire(connection: Connection, stored: StoredTemplate, actor: str) -> None:
    """No new job may use it. Jobs that were submitted with it still run, and it can still be exported."""
    statement = update(templates).where(templates.c.id == stored.id, templates.c.retired_at.is_(None))
    if connection.execute(statement.values(retired_at=now())).rowcount:
        events.record(connection, actor, "template_retired", template=stored.reference)


def _latest(connection: Connection, name: str, *, retired_too: bool = False) -> StoredTemplate | None:
    query = select(*_ALL_BUT_CONTENT).where(templates.c.name == name).order_by(templates.c.version.desc()).limit(1)
    row = connection.execute(query if retired_too else query.where(templates.c.retired_at.is_(None))).mappings().first()
    return StoredTemplate(**row) if row else None
