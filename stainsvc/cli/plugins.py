"""`stainsvc plugins`."""

import json
from typing import Annotated, Any

from typer import Argument

from stainsvc.base.errors import UsageError
from stainsvc.cli.options import AsJson

_HEADINGS = {
    ("method", False): "Methods, for `normalize --method`:",
    ("method", True): "Lab-to-lab methods, for `train --method` and then `normalize --model`:",
    ("augmenter", False): "Augmenters, for `augment --augmenter`:",
}
_LIMITS = {"minimum": "from", "exclusiveMinimum": "above", "maximum": "up to", "exclusiveMaximum": "below"}


def plugins(
    name: Annotated[str | None, Argument(metavar="NAME", help="Show this one's presets and options.")] = None,
    as_json: AsJson = False,
) -> None:
    """List the installed methods and augmenters, or show the options of one for --set."""
    from stainsvc.methods.registry import AUGMENTERS, METHODS, list_plugins

    installed = [*list_plugins(METHODS), *list_plugins(AUGMENTERS)]
    shown = [plugin.details() for plugin in installed if name in (None, plugin.name)]
    if name and not shown:
        raise UsageError(f"There is no method or augmenter '{name}'. `stainsvc plugins` lists them.")
    if name is None and not as_json:
        _print_overview(shown)
        return
    for facts in shown:
        if as_json:
            print(json.dumps(facts))
        else:
            _print_details(facts)


def _print_overview(plugins: list[dict[str, Any]]) -> None:
    width = max((len(facts["name"]) for facts in plugins), default=0)
    for group, heading in _HEADINGS.items():
        print(heading)
        for facts in plugins:
            if (facts["kind"], facts["needs_model"]) == group:
                print(f"  {facts['name']:{width}}  {_summary(facts)}")
        print()
    print("`stainsvc plugins NAME` shows the presets and options of one.")


def _print_details(facts: dict[str, Any]) -> None:
    training = facts["training_options"]
    origin = ", trained" if training else ", needs a model" if facts["needs_model"] else ""
    print(f"{facts['name']} ({facts['kind']}{origin}; {facts['package']})\n  {_summary(facts)}")
    _print_options(facts["options"], {})
    if training:
        print("  For `stainsvc train`:")
        _print_options(training, next(iter(facts["presets"].values()), {}))
    for name, values in facts["presets"].items():
        print(f"    --preset {name}: {' '.join(f'{key}={_typed(value)}' for key, value in values.items())}")
    print()


def _summary(facts: dict[str, Any]) -> str:
    return f"FAILED to load: {facts['error']}" if facts["error"] else str(facts["summary"])


def _print_options(options: dict[str, Any], default_preset: dict[str, Any]) -> None:
    for name, option in options.items():
        default = _typed(default_preset.get(name, option.get("default", "(required)")))
        print(f"    {name}={default}  [{_allowed(option)}]\n        {option.get('description', '')}")


def _typed(value: object) -> str:
    return json.dumps(value, separators=(",", ":")).strip('"')


def _allowed(option: dict[str, Any]) -> str:
    """From an option's JSON schema."""
    if "anyOf" in option:
        return " or ".join(_allowed(each) for each in option["anyOf"] if each.get("type") != "null")
    if "enum" in option:
        return ", ".join(map(str, option["enum"]))
    limits = " ".join(f"{word} {option[key]:,}" for key, word in _LIMITS.items() if key in option)
    return ", ".join(filter(None, [option.get("type", "value"), limits]))
