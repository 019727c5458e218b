"""What several routes take: the service, the caller, ids, dates and paging."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Request
from pydantic import AfterValidator, ConfigDict, Field, model_validator

from stainsvc.base.choices import Role
from stainsvc.base.errors import AccessError
from stainsvc.base.records import Record
from stainsvc.catalog.database import MAX_ID
from stainsvc.service.context import Service
from stainsvc.service.orders import Label
from stainsvc.service.views.base import MAX_PAGE

BYTES = "application/octet-stream"

_Row = TypeVar("_Row")


async def _service(request: Request) -> Any:
    return request.app.state.service


def _actor_with(role: Role) -> Any:
    async def actor(request: Request) -> Any:
        token = request.state.token
        if not token.role.includes(role):
            raise AccessError(f"The token '{token.name}' has the role {token.role}. This needs one with {role}.")
        return token.actor

    return Depends(actor)


def _in_utc(moment: datetime) -> datetime:
    if not 1970 <= moment.year < 9999:
        raise ValueError("the year must be from 1970 to 9998")
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


TheService = Annotated[Service, Depends(_service)]
Reviewer = Annotated[str, _actor_with(Role.REVIEWER)]
Submitter = Annotated[str, _actor_with(Role.SUBMIT)]
Admin = Annotated[str, _actor_with(Role.ADMIN)]
_Moment = Annotated[datetime, AfterValidator(_in_utc)]


class Asked(Record):
    """A body or a query."""

    model_config = ConfigDict(defer_build=False)  # built later, it would warn about FastAPI's own aliases


class WithDefaults(Asked):
    """A body in which null stands for a field's default."""

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: object) -> object:
        return {name: value for name, value in given.items() if value is not None} if isinstance(given, dict) else given


class LabAndDates(Asked):
    lab: Label | None = None
    since: _Moment | None = Field(
        default=None, description="At or after this ISO 8601 date or time; UTC unless it says."
    )
    until: _Moment | None = Field(default=None, description="Before this.")


class Limited(Asked):
    limit: int = Field(default=100, ge=1, le=MAX_PAGE)


class PagedById(Limited):
    cursor: int | None = Field(default=None, ge=1, le=MAX_ID, description="`next` of the page before.")


def split_page(rows: Sequence[_Row], limit: int, cursor_of: Callable[[_Row], object]) -> tuple[list[_Row], str | None]:
    """Its rows and the next cursor. Fetch one row more than `limit`, which tells whether more follow."""
    return list(rows[:limit]), str(cursor_of(rows[limit - 1])) if len(rows) > limit else None
