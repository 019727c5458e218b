"""Options that every command of the service takes."""

from pathlib import Path
from typing import Annotated

from typer import Option

Home = Annotated[Path | None, Option("--home", metavar="DIR", help="The service's own folder.  [default: ~/.stainsvc]")]
ConfigFile = Annotated[Path | None, Option("--config", metavar="FILE", help="Settings.  [default: HOME/stainsvc.toml]")]
DatabaseUrl = Annotated[
    str | None, Option("--database-url", metavar="URL", help="PostgreSQL.  [default: SQLite in HOME]")
]
BrokerUrl = Annotated[str | None, Option("--broker-url", metavar="URL", help="Redis.  [default: SQLite in HOME]")]
Roots = Annotated[list[str] | None, Option("--root", metavar="[NAME=]DIR", help="A folder that slides may come from.")]
Threads = Annotated[
    int | None, Option("--threads", metavar="N", help="For each worker.  [default: its share of the cores]")
]
AsJson = Annotated[bool, Option("--json", help="Print one line of JSON for each item.")]
