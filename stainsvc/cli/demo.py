"""`stainsvc demo`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from stainsvc.base.choices import DEFAULT_METHOD
from stainsvc.cli.terminal import say


def demo(
    out: Annotated[Path, Option("--output", "-o", metavar="OUT", help="The folder to fill.")] = Path("demo"),
) -> None:
    """Generate two differently stained slides, normalize them, and draw a before/after picture."""
    from stainsvc.cli.running import run_batch
    from stainsvc.pipeline.batch import Batch
    from stainsvc.pipeline.demo import draw_comparison, generate_slides
    from stainsvc.pipeline.job import Job
    from stainsvc.slides.sources import find_sources

    sources = find_sources(generate_slides(out / "slides"))
    job = Job.create(DEFAULT_METHOD, None, None, {"overwrite": True})
    results = run_batch(Batch.plan(job, sources, out / "normalized"))
    if not all(result.output for result in results):
        raise typer.Exit(1)
    draw_comparison(results, out / "before-after.png")
    say(f"Look at {out / 'before-after.png'}")
