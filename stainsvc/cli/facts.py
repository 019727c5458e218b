"""Printing one record, for a person or a program."""

import json
from collections.abc import Mapping
from datetime import datetime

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
