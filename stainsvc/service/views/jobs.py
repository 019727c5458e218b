"""What the API says of jobs, and of who did what."""

from datetime import datetime
from typing import Any, Literal

from stainsvc.base.choices import Review, State, Verdict
from stainsvc.service.views.base import View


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
    """What was asked for, with the template or model as NAME@VERSION, and annotations as ROOT/PATH."""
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


class Event(View):
    id: int
    at: datetime
    actor: str
    """token:NAME, user:LOGIN, watch:NAME, worker:NAME or service."""
    action: str
    job_id: int | None
    detail: dict[str, Any]
