"""The commands that `stainsvc template` and `stainsvc model` share: list, show, export and retire."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option, Typer

from stainsvc.base.text import printable
from stainsvc.cli.connecting import CatalogOptions
from stainsvc.cli.facts import print_facts
from stainsvc.cli.grouping import with_option_groups
from stainsvc.cli.options import AsJson
from stainsvc.cli.terminal import say

if TYPE_CHECKING:
    from stainsvc.cli.shelves import Shelf

Reference = Annotated[str, Argument(metavar="NAME[@VERSION]", help="Without a version, the newest in use.")]


def add_catalog_commands(app: Typer, kind: Literal["template", "model"]) -> None:
    def the_shelf() -> "Shelf[Any]":
        from stainsvc.cli.shelves import SHELVES

        return SHELVES[kind]

    @app.command("list", help=f"List every version of the catalog's {kind}s.")
    @with_option_groups
    def list_all(as_json: AsJson = False, *, where: CatalogOptions) -> None:
        shelf = the_shelf()
        with where.open() as service, service.catalog.reading() as connection:
            found = [(stored, shelf.summary(connection, stored)) for stored in shelf.versions.where(connection)]
        if not found:
            say(f"The catalog has no {kind}s. Add one with `stainsvc {kind} add`.")
        width = max((len(stored.reference) for stored, _ in found), default=0)
        for stored, facts in found:
            if as_json:
                print_facts(facts, as_json=True)
            else:
                cells = [f"{stored.reference:{width}}", stored.digest[:12], f"{stored.created_at:%Y-%m-%d}"]
                print(printable("  ".join(cells + shelf.cells(facts) + (["retired"] if stored.retired_at else []))))

    @app.command(help=f"Show all that the catalog knows of a {kind}.")
    @with_option_groups
    def show(reference: Reference, as_json: AsJson = False, *, where: CatalogOptions) -> None:
        shelf = the_shelf()
        with where.open() as service, service.catalog.reading() as connection:
            facts = shelf.details(connection, shelf.versions.find(connection, reference, retired_too=True))
        print_facts(facts if as_json else shelf.for_people(facts), as_json=as_json)

    @app.command(help=f"Write one of the catalog's {kind}s to a file.")
    @with_option_groups
    def export(
        reference: Reference,
        out: Annotated[Path, Option("--output", "-o", metavar="FILE", help=f"The {kind} file to write.")],
        overwrite: Annotated[bool, Option("--overwrite", help=f"Replace an existing {kind}.")] = False,
        *,
        where: CatalogOptions,
    ) -> None:
        from stainsvc.base.files import needs_overwrite, stored_at, write_atomically

        shelf = the_shelf()
        existing = stored_at(out, kind, shelf.digest_of_file)
        with where.open() as service:
            with service.catalog.reading() as connection:
                stored = shelf.versions.find(connection, reference, retired_too=True)
            if existing not in (None, stored.digest) and not overwrite:
                raise needs_overwrite(out, f"is already another {kind}")
            write_atomically(out, shelf.content(service.catalog, stored))
        say(f"{out}: {kind} {stored.reference}, {stored.digest[:12]}")

    @app.command()
    @with_option_groups
    def retire(
        reference: Annotated[str, Argument(metavar="NAME[@VERSION]", help="A name will do if one version is in use.")],
        *,
        where: CatalogOptions,
    ) -> None:
        """Bar a version from new jobs. It stays in the catalog, for tracing and export."""
        from stainsvc.service.context import local_actor

        shelf = the_shelf()
        with where.open() as service, service.catalog.writing() as connection:
            stored = shelf.versions.find_to_retire(connection, reference)
            shelf.retire(connection, stored, local_actor())
            meant = shelf.versions.find(connection, stored.name, retired_too=True)
        say(
            f"{stored.reference} is retired."
            + ("" if meant.retired_at else f" '{meant.name}' means {meant.reference}.")
        )
