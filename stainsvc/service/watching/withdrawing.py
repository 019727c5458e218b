"""Undoing the job of a file that was taken for a slide, and has turned out to be a part of one.

Nothing tells a VMS slide's JPEGs from plain images until its .vms file arrives, and a DICOM series does not list
its levels.
"""

import os
from pathlib import Path, PurePosixPath

from stainsvc.base.staging import discard
from stainsvc.catalog import watches
from stainsvc.catalog.database import MOST_KEYS
from stainsvc.catalog.jobs import JobRecord
from stainsvc.service.context import Service
from stainsvc.service.watching.found import Found

_REASON = "Withdrawn, since its file turned out to be a part of another slide."


def withdraw_parts(service: Service, found: Found, actor: str) -> bool:
    """Cancel such jobs and remove their results. False if it has to be tried again."""
    (root, place), folder = found.location, Path(found.path).parent
    beside = [file.name for file in map(Path, found.files[1:MOST_KEYS]) if file.parent == folder]
    keys = [service.catalog.key_for(root, str(PurePosixPath(place).with_name(name))) for name in beside]
    if not keys:
        return True
    with service.catalog.writing() as connection:
        taken = []
        for part in watches.look_up(connection, keys).values():
            watches.cancel_unfinished(connection, part.id, actor, _REASON)
            taken += watches.jobs_of(connection, part.id)
    if not all(job.state.has_ended and _remove_results(service, job) for job in taken):
        return False
    with service.catalog.writing() as connection:
        for job in taken:
            watches.withdraw(connection, job, actor, _REASON)
    return True


def _remove_results(service: Service, job: JobRecord) -> bool:
    for location in filter(None, (job.output, job.report)):
        service.storage.check_present(location.root, may_be_empty=True)
        discard(path := service.storage.path_of(location))
        if os.path.lexists(path):
            return False
    return True
