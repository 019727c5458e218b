"""Reaching the catalog from a command."""

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stainsvc.service.context import Service


def open_service(
    home: Path | None,
    config_file: Path | None,
    database_url: str | None,
    *,
    roots: list[str] | None = None,
    create: bool = False,
) -> "Service":
    from stainsvc.service.config import load_config
    from stainsvc.service.context import Service

    return Service(load_config(config_file, home=home, database_url=database_url, roots=roots), create=create)
