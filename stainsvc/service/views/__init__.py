"""What the API answers with. The client reads these too, so nothing numerical is imported here."""

from datetime import datetime
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict

from stainsvc.base.choices import Review, State, Verdict
from stainsvc.base.errors import (
    AccessError,
    ConflictError,
    NotFoundError,
    OutsideRootsError,
    PluginError,
    StainsvcError,
    UnavailableError,
    UsageError,
)

PREFIX = "/api/v1"
MAX_BODY_BYTES = 1_000_000
MAX_BATCH = 500
MAX_PAGE = 1000

PROBLEMS: dict[str, tuple[type[StainsvcError], int]] = {
    "access": (AccessError, 403),
    "outside_roots": (OutsideRootsError, 403),
    "not_found": (NotFoundError, 404),
    "conflict": (ConflictError, 409),
    "usage": (UsageError, 422),
    "plugin": (PluginError, 422),
    "unavailable": (UnavailableError, 503),
    "input": (StainsvcError, 422),
}
"""Each kind of problem, with its error and its status. The first that matches counts."""

_Item = TypeVar("_Item")


class View(BaseModel):
    # Unknown fields are ignored, so that an older client can read a newer server.
    model_config = ConfigDict(frozen=True, from_attributes=True, use_attribute_docstrings=True)


class Problem(View):
    kind: str
    """For programs: access, outside_roots, not_found, conflict, usage, plugin, unavailable, input or internal."""
    detail: str
    """One line, with the cause and the remedy."""


class Page(View, Generic[_Item]):
    items: list[_Item]
    next: str | None = None
    """Send it as `cursor` for the next page. Null on the last."""


class Job(View):
    id: int
    kind: Literal["slide", "training"]
    slide: str | None
    """An absolute path on the server. Null once it is purged, and for a training job."""
    slide_id: int | None
    state: State
    progress: float
    """0 to 1."""
    output: str | None
    """An absolute path on the server, once the job is done."""
    report: str | None
    """Likewise, of the QC report, or of a training job's page."""
    model: str | None
    """NAME@VERSION of the model that it is pinned to, or that it has trained."""
    verdict: Verdict | None
    reasons: list[str]
    error: str | None
    order: dict[str, Any]
    """What was asked for, with the template or model as NAME@VERSION."""
    priority: int
    run: int
    """1, and one more for each retry or release."""
    lab: str | None
    scanner: str | None
    reference: str | None
    watch: str | None
    """The watched folder that it came from."""
    submitted_by: str
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None
    recipe: dict[str, Any] | None
    """Every choice that shaped the result."""
    fingerprint: str | None
    """A hash of the slide's content."""
    software: str | None
    review: Review | None
    """Null unless its verdict is `review` or `hold`."""
    reviewed_by: str | None
    reviewed_at: datetime | None
    review_note: str | None
    rerun_as: int | None
    """The job that a reviewer queued in its place."""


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

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"


class Model(Versioned):
    method: str
    source_lab: str | None
    target_lab: str | None
    current_for: list[Labs]
    """The pairs of labs whose jobs get this model."""
    pixel_size: float | None
    """In µm, if it suits slides of that pixel size only."""
    digest: str
    """Of all that shapes a result. A result's recipe names it."""
    file_bytes: int
    file_sha256: str
    passes_gate: bool
    gate: list[GateCheck]
    scores: dict[str, float]
    """From its training."""
    provenance: dict[str, Any]
    created_by: str
    created_at: datetime
    retired_at: datetime | None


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


class Event(View):
    id: int
    at: datetime
    actor: str
    """token:NAME, user:LOGIN, watch:NAME, worker:NAME or service."""
    action: str
    job_id: int | None
    detail: dict[str, Any]
