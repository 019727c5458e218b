"""Making up for lost messages and dead processes. Any number of processes may sweep at once."""

from contextlib import suppress

from stainsvc.base.errors import UnavailableError
from stainsvc.base.staging import discard
from stainsvc.catalog import outputs, queue, workers
from stainsvc.service.context import Service

SWEEP_SECONDS = 2


def sweep(service: Service) -> None:
    with service.catalog.reading() as connection:
        idle = sum(worker.job_id is None for worker in workers.alive(connection))
        wanted = queue.count_free(connection, limit=idle)
    service.broker.wake(wanted)
    service.broker.prune()
    clear_spent_staging(service)


def clear_spent_staging(service: Service) -> None:
    with service.catalog.reading() as connection:
        spent = outputs.spent_stagings(connection)
    for folder in spent:
        with suppress(UnavailableError):  # it stays on the list, for a machine that can reach it
            service.storage.check_present(folder.location.root)
            path = service.storage.path_of(folder.location)
            discard(path)
            if not path.exists():
                with service.catalog.writing() as connection:
                    outputs.forget_staging(connection, folder)
