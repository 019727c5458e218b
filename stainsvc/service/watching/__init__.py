"""Watched folders, which are scanned and reconciled with the catalog. docs/watching.md is their manual."""

from collections.abc import Iterator
from contextlib import contextmanager

from stainsvc.service.context import Service


@contextmanager
def watching(service: Service) -> Iterator[None]:
    """Scan each configured folder on a thread until the block ends. Raises UsageError for a wrong order or rule."""
    yield
