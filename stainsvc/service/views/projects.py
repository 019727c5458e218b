"""What the API says of a QuPath project."""

from stainsvc.base.choices import State, Verdict
from stainsvc.qupath.copies import Copy
from stainsvc.service.views.base import View


class Outcome(View):
    """One job of an entry, or why it got none."""

    entry: int
    name: str
    job: int | None = None
    state: State | None = None
    progress: float = 0
    """0 to 1."""
    verdict: Verdict | None = None
    reasons: list[str] = []  # noqa: RUF012 - pydantic copies it
    error: str | None = None
    result: Copy | None = None
    """The entry to add, once the job is done."""
