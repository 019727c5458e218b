"""What is told of each entry, by the command and by the API."""

from dataclasses import dataclass
from typing import Self

from stainsvc.qupath.locating import Image


@dataclass(frozen=True)
class Listed:
    id: int
    name: str
    metadata: dict[str, str]
    path: str | None
    """Null if it was not found."""
    is_result: bool
    problem: str | None
    """Null if it can be normalized."""

    @classmethod
    def of(cls, image: Image) -> Self:
        entry, path = image.entry, str(image.path) if image.path else None
        return cls(entry.id, entry.name, entry.metadata, path, image.is_ours, image.problem)
