"""Options that find the service and its catalog, and --json."""

from pathlib import Path
from typing import Annotated

from typer import Option

Home = Annotated[
    Path | None,
    Option("--home", metavar="DIR", help="HOME: the service's folder, with its catalog.  [default: ~/.stainsvc]"),
]
ConfigFile = Annotated[
    Path | None, Option("--config", metavar="FILE", help="The service's settings.  [default: HOME/stainsvc.toml]")
]
DatabaseUrl = Annotated[
    str | None, Option("--database-url", metavar="URL", help="The catalog, on PostgreSQL.  [default: SQLite in HOME]")
]
BrokerUrl = Annotated[
    str | None, Option("--broker-url", metavar="URL", help="The broker, on Redis.  [default: SQLite in HOME]")
]
Roots = Annotated[
    list[str] | None, Option("--root", metavar="[NAME=]DIR", help="A folder that slides may come from. Repeatable.")
]
Threads = Annotated[
    int | None, Option("--threads", metavar="N", help="Threads for each worker.  [default: its share of the cores]")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON, a line for each item.")]
