"""Purging slides once the retention period has passed, and finishing purges that were cut short."""

import logging
from contextlib import AbstractContextManager
from datetime import datetime, timedelta

from stainsvc.base.chores import repeating
from stainsvc.base.errors import StainsvcError
from stainsvc.base.logs import log
from stainsvc.catalog import purges
from stainsvc.catalog.database import now
from stainsvc.service.context import Service
from stainsvc.service.purging.removing import begin_purge, finish_purge, refuse_during_training

ACTOR = "service"

_ROUND_SECONDS = 3600


def expiring(service: Service) -> AbstractContextManager[None]:
    """Expire slides in the background until the block ends. Without `retention_days`, only finish purges."""
    return repeating("retention", _ROUND_SECONDS, lambda: expire(service))


def expire(service: Service) -> None:
    days = service.config.retention_days
    cutoff = now() - timedelta(days=days) if days else None
    with service.catalog.reading() as connection:
        due = dict.fromkeys(purges.expired(connection, cutoff) if cutoff else [], cutoff)
        due |= dict.fromkeys(purges.unfinished(connection))
    finished = [_expire_one(service, slide_id, unused_since) for slide_id, unused_since in due.items()]
    if any(finished):
        purges.scrub(service.catalog)


def _expire_one(service: Service, slide_id: int, unused_since: datetime | None) -> bool:
    """Without `unused_since`, its purge has begun already."""
    try:
        refuse_during_training(service, slide_id)
        if unused_since and not begin_purge(service, slide_id, ACTOR, unused_since):
            return False
        purged = finish_purge(service, slide_id)
    except StainsvcError as error:  # one slide must not hold up the rest; the next round tries it again
        log("purge_postponed", logging.WARNING, slide=slide_id, error=error)
        return False
    level = logging.WARNING if purged.kept else logging.INFO
    log("slide_purged", level, slide=slide_id, removed=len(purged.removed), kept=len(purged.kept))
    return True
