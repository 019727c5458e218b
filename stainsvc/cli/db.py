"""`stainsvc db`."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Typer

from stainsvc.base.units import format_bytes
from stainsvc.cli.connecting import CatalogOptions
from stainsvc.cli.facts import print_facts
from stainsvc.cli.grouping import with_option_groups
from stainsvc.cli.options import AsJson
from stainsvc.cli.terminal import say

if TYPE_CHECKING:
    from stainsvc.catalog.database import Catalog

app = Typer(no_args_is_help=True, help="The catalog's database: status, upgrade and backup.", rich_markup_mode=None)


@app.command()
@with_option_groups
def status(as_json: AsJson = False, *, where: CatalogOptions) -> None:
    """Show the catalog's version. Exits with 1 unless this release can use it as it is."""
    from stainsvc.catalog import migrating

    with _opened(where) as catalog:
        facts = {
            "catalog": str(catalog),
            "schema": migrating.schema_of(catalog).name.lower(),
            "revision": migrating.revision_of(catalog),
            "needed": migrating.newest_revision(),
        }
        print_facts(facts, as_json=as_json)
        migrating.require_current(catalog, create=False)


@app.command()
@with_option_groups
def upgrade(*, where: CatalogOptions) -> None:
    """Bring the catalog up to this release, or create it. Stop the server and the workers first.

    A SQLite catalog is first copied to a file beside it. Back PostgreSQL up with `stainsvc db backup`.
    """
    from stainsvc.catalog import migrating
    from stainsvc.catalog.backups import back_up
    from stainsvc.catalog.database import now

    with _opened(where) as catalog:
        schema = migrating.schema_of(catalog)
        if schema is migrating.Schema.CURRENT:
            say(f"{catalog} is up to date.")
            return
        if schema is migrating.Schema.OLDER and catalog.file:
            copy = catalog.file.with_name(f"{catalog.file.name}.{now():%Y%m%dT%H%M%S.%fZ}.backup")
            back_up(catalog, copy)
            say(f"Backed up to {copy}. Delete it once all is well: a purge does not reach backups.")
        migrating.upgrade(catalog)
        say(f"{catalog} is now at revision {migrating.newest_revision()}.")


@app.command()
@with_option_groups
def backup(
    file: Annotated[Path, Argument(metavar="FILE", help="A new file.", readable=False)], *, where: CatalogOptions
) -> None:
    """Copy the catalog, which may be in use. PostgreSQL needs pg_dump."""
    from stainsvc.catalog import migrating
    from stainsvc.catalog.backups import back_up

    with _opened(where) as catalog:
        if migrating.schema_of(catalog) is not migrating.Schema.OLDER:
            migrating.require_current(catalog, create=False)
        back_up(catalog, file)
        say(f"{file}: {format_bytes(file.stat().st_size)}, from {catalog}")


def _opened(where: CatalogOptions) -> "closing[Catalog]":
    """Not as a Service, which refuses an older catalog."""
    from stainsvc.catalog.database import Catalog

    return closing(Catalog(where.config().catalog_url))
