"""`stainsvc inspect`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument

from stainsvc.base.errors import StainsvcError
from stainsvc.cli.facts import model_lines, print_facts
from stainsvc.cli.options import AsJson
from stainsvc.cli.terminal import say


def inspect(
    inputs: Annotated[
        list[Path],
        Argument(metavar="INPUT", help="Slides, images, results, templates, models, or folders.", readable=False),
    ],
    as_json: AsJson = False,
) -> None:
    """Show what a slide is and how it is stained; for a result, also its recipe. Writes nothing."""
    from stainsvc.pipeline.inspection import inspect_source
    from stainsvc.slides.sources import find_sources

    failed = False
    for source in find_sources(inputs):
        facts: dict[str, Any] = {"input": str(source.path)}
        try:
            facts |= inspect_source(source)
        except StainsvcError as error:
            failed = True
            facts["error"] = str(error)
            say(f"error: {error}")
        if as_json:
            print_facts(facts, as_json=True)
        elif facts.get("format") == "model":
            print_facts(model_lines(facts), as_json=False)
        elif "error" not in facts:
            print_facts({name: "unknown" if value is None else value for name, value in facts.items()}, as_json=False)
    raise typer.Exit(int(failed))
