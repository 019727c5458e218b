"""`stainsvc trace`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from stainsvc.base.errors import NotFoundError
from stainsvc.cli.connecting import CatalogOptions
from stainsvc.cli.facts import print_facts
from stainsvc.cli.grouping import with_option_groups
from stainsvc.cli.options import AsJson


@with_option_groups
def trace(
    output: Annotated[Path, Argument(metavar="OUTPUT", help="A result, under any name.", readable=False)],
    as_json: AsJson = False,
    *,
    where: CatalogOptions,
) -> None:
    """Show the job, slide, template or model, software, people and workers behind an output."""
    from stainsvc.service.jobs import tracing

    provenance = tracing.read_output(output)
    with where.open() as service:
        origins = tracing.trace(service, provenance)
        if not origins:
            remedy = "It may be from `stainsvc normalize` or another service; `stainsvc inspect` shows its recipe."
            raise NotFoundError(f"{output}: no job in this catalog made it. {remedy}")
        for origin in origins:
            job = origin.job
            facts = {
                "job": job.id,
                "slide_id": job.slide_id,
                "slide": job.slide and str(service.storage.path_of(job.slide)),
                "purged": job.slide is None,
                "fingerprint": job.fingerprint,
                "output": job.output and str(service.storage.path_of(job.output)),
                "verdict": job.verdict,
                "template": origin.template,
                "model": origin.model,
                "recipe": job.recipe,
                "software": job.software,
                "lab": job.lab,
                "scanner": job.scanner,
                "reference": job.reference,
                "submitted_by": job.submitted_by,
                "submitted_at": job.created_at,
                "released_by": origin.released_by,
                "review": job.review,
                "reviewed_by": job.reviewed_by,
                "reviewed_at": job.reviewed_at,
                "review_note": job.review_note,
                "rerun_as": job.rerun_as,
                "workers": origin.workers,
                "ended_at": job.ended_at,
            }
            print_facts(facts, as_json=as_json)
