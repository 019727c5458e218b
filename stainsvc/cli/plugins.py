"""`stainsvc plugins`."""

import json
from typing import Annotated, Any

from typer import Option


def plugins(as_json: Annotated[bool, Option("--json", help="Print one line of JSON for each plugin.")] = False) -> None:
    """List the installed methods and augmenters, with their presets and their options for --set."""
    from stainsvc.methods.registry import AUGMENTERS, METHODS, list_plugins

    for plugin in [*list_plugins(METHODS), *list_plugins(AUGMENTERS)]:
        facts = plugin.details()
        if as_json:
            print(json.dumps(facts))
            continue
        training = facts["training_options"]
        origin = ", trained" if training else ", needs a model" if facts["needs_model"] else ""
        print(f"{plugin.name} ({facts['kind']}{origin}; {plugin.package})")
        print(f"  {facts['summary']}" if plugin.loaded else f"  FAILED to load: {plugin.problem}")
        _print_options(facts["options"])
        if training:
            print("  For `stainsvc train`:")
            _print_options(training)
        for name, values in facts["presets"].items():
            print(f"    --preset {name}: {' '.join(f'{key}={_typed(value)}' for key, value in values.items())}")
        print()


def _print_options(options: dict[str, Any]) -> None:
    for name, option in options.items():
        default = _typed(option["default"]) if "default" in option else "(required)"
        print(f"    {name}={default}  [{_allowed(option)}]\n        {option.get('description', '')}")


def _typed(value: object) -> str:
    return json.dumps(value, separators=(",", ":")).strip('"')


def _allowed(option: dict[str, Any]) -> str:
    """From an option's JSON schema."""
    if "anyOf" in option:
        return " or ".join(_allowed(each) for each in option["anyOf"] if each.get("type") != "null")
    if "enum" in option:
        return ", ".join(map(str, option["enum"]))
    limits = f", {option['minimum']:g} to {option['maximum']:g}" if {"minimum", "maximum"} <= option.keys() else ""
    return f"{option.get('type', 'value')}{limits}"
