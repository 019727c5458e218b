"""`stainsvc plugins`."""

import json
from typing import Annotated, Any

from typer import Option


def plugins(as_json: Annotated[bool, Option("--json", help="Print one line of JSON for each plugin.")] = False) -> None:
    """List the installed methods, with their options for --set."""
    from stainsvc.methods.registry import list_plugins

    for plugin in list_plugins():
        facts = plugin.facts()
        if as_json:
            print(json.dumps(facts))
            continue
        print(f"{plugin.name} ({plugin.package})")
        print(f"  {facts['summary']}" if plugin.normalizer else f"  FAILED to load: {plugin.problem}")
        for name, option in facts["options"].items():
            default = json.dumps(option["default"]).strip('"') if "default" in option else "(required)"
            print(f"    {name}={default}  [{_allowed(option)}]\n        {option.get('description', '')}")
        print()


def _allowed(option: dict[str, Any]) -> str:
    """From an option's JSON schema."""
    if "enum" in option:
        return ", ".join(map(str, option["enum"]))
    limits = f", {option['minimum']:g} to {option['maximum']:g}" if {"minimum", "maximum"} <= option.keys() else ""
    return f"{option.get('type', 'value')}{limits}"
