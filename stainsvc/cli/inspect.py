"""`stainsvc inspect`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from stainsvc.base.errors import StainsvcError
from stainsvc.cli.terminal import printable, say


def inspect(
    inputs: Annotated[
        list[Path], Argument(metavar="INPUT...", help="Slides, images, results, templates, or folders.", readable=False)
    ],
    as_json: Annotated[bool, Option("--json", help="Print one line of JSON for each input.")] = False,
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
            print(json.dumps(facts))
        elif "error" not in facts:
            print(printable(facts.pop("input")))
            for name, value in facts.items():
                print(printable(f"  {name:<18} {_as_text(value)}"))
    raise typer.Exit(int(failed))


def _as_text(value: object) -> str:
    if value is None:
        return "unknown"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
