"""`stainsvc token`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from stainsvc.base.choices import Role
from stainsvc.cli.options import AsJson, ConfigFile, DatabaseUrl, Home
from stainsvc.cli.terminal import say

if TYPE_CHECKING:
    from stainsvc.catalog.database import Connection

app = typer.Typer(no_args_is_help=True, help="Manage the API's tokens, directly in the catalog.")

_Name = Annotated[str, Argument(metavar="NAME", help="Who or what uses it.")]


@app.command()
def create(
    name: _Name,
    role: Annotated[Role, Option(help="Each may do all that those before it may.")] = Role.READ,
    home: Home = None,
    config_file: ConfigFile = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Make a token, and print it this once."""
    from stainsvc.catalog import tokens
    from stainsvc.service.context import local_actor

    with _transaction(config_file, home, database_url) as connection:
        secret = tokens.create(connection, name, role, local_actor())
    say(f"Token '{name}' has the role {role}. Keep it now: it cannot be shown again.")
    print(secret)


@app.command("list")
def list_all(
    as_json: AsJson = False, home: Home = None, config_file: ConfigFile = None, database_url: DatabaseUrl = None
) -> None:
    """List the tokens' names and roles."""
    from stainsvc.catalog import tokens

    with _transaction(config_file, home, database_url) as connection:
        found = tokens.list_all(connection)
    for token in found:
        revoked = f", revoked {token.revoked_at:%Y-%m-%d}" if token.revoked_at else ""
        line = f"{token.name:<20} {token.role:<8} made {token.created_at:%Y-%m-%d} by {token.created_by}{revoked}"
        print(json.dumps(asdict(token), default=datetime.isoformat) if as_json else line)


@app.command()
def revoke(name: _Name, home: Home = None, config_file: ConfigFile = None, database_url: DatabaseUrl = None) -> None:
    """Stop a token from working, at once and for good."""
    from stainsvc.catalog import tokens
    from stainsvc.service.context import local_actor

    with _transaction(config_file, home, database_url) as connection:
        tokens.revoke(connection, name, local_actor())
    say(f"Token '{name}' is revoked.")


@contextmanager
def _transaction(config_file: Path | None, home: Path | None, database_url: str | None) -> Iterator["Connection"]:
    from stainsvc.service.config import load_config
    from stainsvc.service.context import Service

    config = load_config(config_file, home=home, database_url=database_url)
    with Service(config) as service, service.catalog.writing() as connection:
        yield connection
