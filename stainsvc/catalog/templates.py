"""Templates, by name and version."""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import select, update

from stainsvc.catalog.database import Connection
from stainsvc.catalog.tables import templates
from stainsvc.catalog.versions import Version, Versions
from stainsvc.methods.template import Template


@dataclass(frozen=True, kw_only=True)
class StoredTemplate(Version):
    stain: str


versions = Versions("template", templates, StoredTemplate, identity=["digest"])


def add(
    connection: Connection, name: str, template: Template, provenance: dict[str, Any], actor: str
) -> StoredTemplate:
    """As the next version of `name`, unless it is the newest one already."""
    values = {"digest": template.digest, "stain": str(template.stain), "content": template.to_bytes()}
    return versions.add(connection, name, values | {"provenance": provenance}, actor)[0]


def set_provenance(connection: Connection, stored: StoredTemplate, provenance: dict[str, Any]) -> None:
    connection.execute(update(templates).filter_by(id=stored.id).values(provenance=provenance))


def content_of(connection: Connection, stored: StoredTemplate) -> bytes:
    """Its file."""
    content: bytes = connection.execute(select(templates.c.content).filter_by(id=stored.id)).scalar_one()
    return content


def load(connection: Connection, stored: StoredTemplate) -> Template:
    return Template.from_bytes(content_of(connection, stored), stored.reference)
