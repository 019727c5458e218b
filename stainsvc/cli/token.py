"""`stainsvc token`."""

import json
from dataclasses import asdict
from datetime import datetime
from typing import Annotated

import typer
from typer import Argument, Option

from stainsvc.base.choices import Role
from stainsvc.cli.connecting import CatalogOptions
from stainsvc.cli.grouping import with_option_groups
from stainsvc.cli.options import AsJson
from stainsvc.cli.terminal import say

app = typer.Typer(no_args_is_help=True, help="Manage the API's tokens, directly in the catalog.")

_Name = Annotated[str, Argument(metavar="NAME", help="Who or what uses it.")]


@app.command()
@with_option_groups
def create(
    name: _Name,
    role: Annotated[Role, Option(help="Each may do all that those before it may.")] = Role.READ,
    *,
    where: CatalogOptions,
) -> None:
    """Make a token, and print it this once."""
    from stainsvc.catalog import tokens
    from stainsvc.service.context import local_actor

    with where.open() as service, service.catalog.writing() as connection:
        secret = tokens.create(connection, name, role, local_actor())
    say(f"Token '{name}' has the role {role}. Keep it now: it cannot be shown again.")
    print(secret)


@app.command("list")
@with_option_groups
def list_all(as_json: AsJson = False, *, where: CatalogOptions) -> None:
    """List the tokens' names and roles."""
    from stainsvc.catalog import tokens

    with where.open() as service, service.catalog.reading() as connection:
        found = tokens.list_all(connection)
    for token in found:
        revoked = f", revoked {token.revoked_at:%Y-%m-%d}" if token.revoked_at else ""
        line = f"{token.name:<20} {token.role:<8} made {token.created_at:%Y-%m-%d} by {token.created_by}{revoked}"
        print(json.dumps(asdict(token), default=datetime.isoformat) if as_json else line)


@app.command()
@with_option_groups
def revoke(name: _Name, *, where: CatalogOptions) -> None:
    """Stop a token from working, at once and for good."""
    from stainsvc.catalog import tokens
    from stainsvc.service.context import local_actor

    with where.open() as service, service.catalog.writing() as connection:
        tokens.revoke(connection, name, local_actor())
    say(f"Token '{name}' is revoked.")
