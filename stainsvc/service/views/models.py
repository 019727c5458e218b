"""What the API says of templates and models."""

from datetime import datetime
from typing import Any, Literal

from stainsvc.service.views.base import View


class Labs(View):
    source_lab: str
    target_lab: str


class GateCheck(View):
    name: str
    passed: bool
    value: float
    limit: float
    meaning: str


class Versioned(View):
    name: str
    version: int
    digest: str
    """Of all that shapes a result. A result's recipe names it."""
    provenance: dict[str, Any]
    created_by: str
    created_at: datetime
    retired_at: datetime | None

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"


class Template(Versioned):
    stain: str


class Model(Versioned):
    method: str
    source_lab: str | None
    target_lab: str | None
    current_for: list[Labs]
    """The pairs of labs whose jobs get this model."""
    pixel_size: float | None
    """In µm, if it suits slides of that pixel size only."""
    file_bytes: int
    file_sha256: str
    passes_gate: bool
    gate: list[GateCheck]
    scores: dict[str, float]
    """From its training."""


class Evaluation(View):
    dataset: str
    scores: dict[str, float]
    actor: str
    at: datetime


class ModelDetails(Model):
    evaluations: list[Evaluation]
    """Scores that were added later, oldest first."""
    losses: dict[str, list[float]]
    """Curves, evenly spaced over its training."""


class Promotion(Labs):
    model: str | None
    """NAME@VERSION of the one that became current. Null if a rollback left none."""
    action: Literal["promoted", "rolled_back"]
    actor: str
    at: datetime
