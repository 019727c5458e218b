"""Routes that need an admin token."""

from typing import Annotated

from fastapi import APIRouter, Path, Query

from stainsvc.catalog import events
from stainsvc.catalog.database import MAX_ID, storable
from stainsvc.service.api.parameters import Admin, PagedById, TheService, split_page
from stainsvc.service.purging.removing import purge
from stainsvc.service.viewing.comparison import close_views
from stainsvc.service.views.base import Page, View
from stainsvc.service.views.jobs import Event

router = APIRouter(tags=["administration"])


class Purged(View):
    removed: list[str]
    kept: dict[str, str]
    """What has the name of one of the slide's results but was left, and why."""
    models: list[str]
    """NAME@VERSION of those that were trained on the slide. They stay."""


@router.get("/events")
def list_events(query: Annotated[PagedById, Query()], service: TheService, _: Admin) -> Page[Event]:
    """Who did what, newest first."""
    with service.catalog.reading() as connection:
        found = events.latest(connection, query.limit + 1, query.cursor)
    rows, cursor = split_page(found, query.limit, lambda event: event.id)
    return Page(items=[Event.model_validate(event) for event in rows], next=cursor)


@router.post("/slides/{slide_id}/purge")
def purge_slide(slide_id: Annotated[int, Path(ge=1, le=MAX_ID)], service: TheService, actor: Admin) -> Purged:
    """Remove a slide's outputs, reports and names for good, but never the slide. A job gives its `slide_id`."""
    close_views(service, slide_id)
    removed, kept, models = purge(service, slide_id, actor)
    return Purged(
        removed=[storable(str(path)) for path in removed],
        kept={storable(str(path)): why for path, why in kept.items()},
        models=models,
    )
