"""Finding jobs by many references at once."""

from collections.abc import Iterator, Sequence

from stainsvc.catalog.database import Catalog
from stainsvc.catalog.jobs import JOB_ROWS, JobRecord, to_record
from stainsvc.catalog.tables import jobs
from stainsvc.catalog.watches import MOST_KEYS


def jobs_with(catalog: Catalog, references: Sequence[str]) -> Iterator[JobRecord]:
    """Those of each reference come oldest first."""
    for start in range(0, len(references), MOST_KEYS):
        query = JOB_ROWS.where(jobs.c.reference.in_(references[start : start + MOST_KEYS])).order_by(jobs.c.id)
        with catalog.reading() as connection:
            rows = connection.execute(query).mappings().all()
        yield from map(to_record, rows)
