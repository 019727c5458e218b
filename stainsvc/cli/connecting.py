"""Reaching the catalog from a command."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from stainsvc.cli.options import ConfigFile, DatabaseUrl, Home

if TYPE_CHECKING:
    from stainsvc.service.config import Config
    from stainsvc.service.context import Service


@dataclass(frozen=True)
class CatalogOptions:
    home: Home = None
    config_file: ConfigFile = None
    database_url: DatabaseUrl = None

    def config(self, roots: list[str] | None = None) -> "Config":
        from stainsvc.service.config import load_config

        return load_config(self.config_file, home=self.home, database_url=self.database_url, roots=roots)

    def open(self, *, roots: list[str] | None = None, create: bool = False) -> "Service":
        from stainsvc.service.context import Service

        return Service(self.config(roots), create=create)
