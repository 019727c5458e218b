"""What all answers share: the limits, pages and problems."""

from typing import Generic, TypeVar

from pydantic import BaseModel, ConfigDict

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
