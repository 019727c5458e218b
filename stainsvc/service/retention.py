"""Purging slides once the retention period has passed, and finishing purges that were cut short."""

import logging
from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import timedelta
from functools import partial

from stainsvc.base.chores import repeating
from stainsvc.base.errors import StainsvcError
from stainsvc.base.logs import log
from stainsvc.catalog import purges
from stainsvc.catalog.database import now
from stainsvc.service.context import Service
from stainsvc.service.purging import Purged, finish_purge, purge

ACTOR = "service"

_ROUND_SECONDS = 600


def expiring(service: Service) -> AbstractContextManager[None]:
    """Expire slides in the background until the block ends. Without `retention_days`, only finish purges."""
    return repeating("retention", _ROUND_SECONDS, lambda: expire(service))


def expire(service: Service) -> None:
    days = service.config.retention_days
    cutoff = now() - timedelta(days=days) if days else None
    with service.catalog.reading() as connection:
        begun = purges.unfinished(connection)
        due = purges.expired(connection, cutoff) if cutoff else []
    for slide_id in begun:
        _attempt(slide_id, partial(finish_purge, service, slide_id))
    for slide_id in due:
        _attempt(slide_id, partial(purge, service, slide_id, ACTOR, unused_since=cutoff))


def _attempt(slide_id: int, action: Callable[[], Purged]) -> None:
    try:
        purged = action()
    except StainsvcError as error:  # one slide must not hold up the rest; the next round tries it again
        log("purge_postponed", logging.WARNING, slide=slide_id, error=error)
    else:
        level = logging.WARNING if purged.kept else logging.INFO
        log("slide_expired", level, slide=slide_id, removed=len(purged.removed), kept=len(purged.kept))
