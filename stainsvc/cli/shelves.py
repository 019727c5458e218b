"""How templates and models differ, for the commands that they share."""

from abc import ABC, abstractmethod
from dataclasses import asdict
from pathlib import Path
from typing import Any, Generic

from stainsvc.base.units import format_bytes
from stainsvc.catalog import models, promotions, templates
from stainsvc.catalog.database import Catalog, Connection
from stainsvc.catalog.models import Pair, StoredModel
from stainsvc.catalog.templates import StoredTemplate
from stainsvc.catalog.versions import V, Versions
from stainsvc.cli.facts import model_lines
from stainsvc.methods.model import Model
from stainsvc.methods.template import Template
from stainsvc.service import model_shelf

Facts = dict[str, Any]


class Shelf(ABC, Generic[V]):
    versions: Versions[V]

    def summary(self, connection: Connection, stored: V) -> Facts:
        return asdict(stored)

    def details(self, connection: Connection, stored: V) -> Facts:
        return asdict(stored)

    def for_people(self, details: Facts) -> Facts:
        return details

    def retire(self, connection: Connection, stored: V, actor: str) -> None:
        self.versions.retire(connection, stored, actor)

    @abstractmethod
    def cells(self, summary: Facts) -> list[str]:
        """For its line in a list."""

    @abstractmethod
    def content(self, catalog: Catalog, stored: V) -> bytes: ...

    @abstractmethod
    def digest_of_file(self, path: Path) -> str: ...


class _Templates(Shelf[StoredTemplate]):
    versions = templates.versions

    def cells(self, summary: Facts) -> list[str]:
        return [summary["stain"]]

    def content(self, catalog: Catalog, stored: StoredTemplate) -> bytes:
        with catalog.reading() as connection:
            return templates.content_of(connection, stored)

    def digest_of_file(self, path: Path) -> str:
        return Template.load(path).digest


class _Models(Shelf[StoredModel]):
    versions = models.versions

    def summary(self, connection: Connection, stored: StoredModel) -> Facts:
        return model_shelf.summaries(connection, [stored])[0].model_dump(mode="json")

    def details(self, connection: Connection, stored: StoredModel) -> Facts:
        return model_shelf.details(connection, stored).model_dump(mode="json")

    def for_people(self, details: Facts) -> Facts:
        current_for = ", ".join(str(Pair(**labs)) for labs in details["current_for"])
        return model_lines(details | {"current_for": current_for or None})

    def retire(self, connection: Connection, stored: StoredModel, actor: str) -> None:
        promotions.retire(connection, stored, actor)

    def cells(self, summary: Facts) -> list[str]:
        gate = "gate passed" if summary["passes_gate"] else "gate FAILED" if summary["gate"] else "not gated"
        labs = [f"current from {Pair(**labs)}" for labs in summary["current_for"]]
        if not labs and summary["source_lab"]:
            labs = [f"from {Pair(summary['source_lab'], summary['target_lab'])}"]
        return [f"{summary['method']:11}", f"{format_bytes(summary['file_bytes']):>7}", gate, *labs]

    def content(self, catalog: Catalog, stored: StoredModel) -> bytes:
        return b"".join(models.read_file(catalog, stored))

    def digest_of_file(self, path: Path) -> str:
        return Model.load(path).digest


SHELVES: dict[str, Shelf[Any]] = {"template": _Templates(), "model": _Models()}
