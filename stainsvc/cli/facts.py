"""Printing one record, for a person or a program."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from stainsvc.base.text import printable


def print_facts(facts: Mapping[str, object], *, as_json: bool) -> None:
    """As one line of JSON, or as a line for each fact that has a value."""
    plain = {
        name: value.isoformat(timespec="seconds") if isinstance(value, datetime) else value
        for name, value in facts.items()
    }
    if as_json:
        print(json.dumps(plain))
        return
    width = max(map(len, plain))
    for name, value in plain.items():
        if value is not None:
            text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            print(printable(f"{name:{width}}  {text}"))
    print()


def model_lines(details: Mapping[str, Any]) -> dict[str, Any]:
    """A model's facts for a person, with a line for each check, evaluation and curve."""
    facts = {name: value for name, value in details.items() if not isinstance(value, list | dict)}
    facts |= details["provenance"] | {"scores": _listed(details["scores"])}
    for check in details["gate"]:
        facts[f"gate {check['name']}"] = f"{'passed' if check['passed'] else 'FAILED'}: {check['meaning']}"
    for number, each in enumerate(details.get("evaluations", ()), 1):
        facts[f"evaluation {number}"] = f"{each['dataset']}, {each['at'][:10]}: {_listed(each['scores'])}"
    for name, curve in details.get("losses", {}).items():
        facts[f"loss {name}"] = f"from {curve[0]:.4g} to {curve[-1]:.4g}" if curve else None
    return facts


def _listed(scores: dict[str, float]) -> str | None:
    return ", ".join(f"{name} {score:.4g}" for name, score in scores.items()) or None
