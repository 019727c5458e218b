"""`stainsvc template`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from stainsvc.base.errors import InputError, OutputError, UsageError
from stainsvc.cli.connecting import open_service
from stainsvc.cli.facts import print_facts
from stainsvc.cli.options import AsJson, ConfigFile, DatabaseUrl, Home
from stainsvc.cli.terminal import say

if TYPE_CHECKING:
    from stainsvc.methods.template import Template

app = Typer(no_args_is_help=True, help="Templates: the look that slides are normalized to.", rich_markup_mode=None)

_Reference = Annotated[str, Argument(metavar="NAME[@VERSION]", help="Without a version, the newest in use.")]
_Out = Annotated[Path, Option("--out", "-o", metavar="FILE", help="The template file to write.")]
_Overwrite = Annotated[bool, Option("--overwrite", help="Replace an existing template.")]
_Threads = Annotated[int | None, Option(min=1, metavar="N", help="[default: the cores that this process was given]")]


@app.command()
def create(
    inputs: Annotated[
        list[Path], Argument(metavar="INPUT...", help="Well-stained slides, images, or folders of them.")
    ],
    out: _Out,
    overwrite: _Overwrite = False,
    threads: _Threads = None,
) -> None:
    """Make a template file from one or more slides. It holds their colours, but no image."""
    from stainsvc.methods.template import Template

    existing = _existing(out)
    _save(Template.create(inputs, threads=threads), out, None if overwrite else existing)


@app.command()
def add(
    name: Annotated[str, Argument(metavar="NAME", help="Letters, digits, '_' and '-'.")],
    inputs: Annotated[
        list[Path], Argument(metavar="INPUT...", help="Slides, images or folders of them, or one template file.")
    ],
    threads: _Threads = None,
    home: Home = None,
    config_file: ConfigFile = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Put a template in the catalog, as the next version of NAME. Prints NAME@VERSION."""
    from stainsvc.catalog import templates
    from stainsvc.service.context import local_actor
    from stainsvc.service.shelf import make_template

    templates.check_name(name)
    template, provenance = make_template(inputs, threads)
    with open_service(home, config_file, database_url, create=True) as service, service.catalog.writing() as connection:
        stored = templates.add(connection, name, template, provenance, local_actor())
    print(stored.reference)


@app.command("list")
def list_all(
    home: Home = None, config_file: ConfigFile = None, database_url: DatabaseUrl = None, as_json: AsJson = False
) -> None:
    """List every version of the catalog's templates."""
    from stainsvc.catalog import templates

    with open_service(home, config_file, database_url) as service, service.catalog.reading() as connection:
        found = templates.list_all(connection)
    if not found:
        say("The catalog has no templates. Add one with `stainsvc template add`.")
    width = max((len(stored.reference) for stored in found), default=0)
    for stored in found:
        line = f"{stored.reference:{width}}  {stored.stain:5}  {stored.digest[:12]}  {stored.created_at:%Y-%m-%d}"
        if as_json:
            print_facts(asdict(stored), as_json=True)
        else:
            print(line + ("  retired" if stored.retired_at else ""))


@app.command()
def show(
    reference: _Reference,
    home: Home = None,
    config_file: ConfigFile = None,
    database_url: DatabaseUrl = None,
    as_json: AsJson = False,
) -> None:
    """Show who added a template, when, and from what."""
    from stainsvc.catalog import templates

    with open_service(home, config_file, database_url) as service, service.catalog.reading() as connection:
        stored = templates.find(connection, reference, retired_too=True)
    print_facts(asdict(stored), as_json=as_json)


@app.command()
def export(
    reference: _Reference,
    out: _Out,
    overwrite: _Overwrite = False,
    home: Home = None,
    config_file: ConfigFile = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Write one of the catalog's templates to a file."""
    from stainsvc.service.shelf import fetch_template

    existing = _existing(out)
    with open_service(home, config_file, database_url) as service:
        _, template = fetch_template(service, reference, retired_too=True)
    _save(template, out, None if overwrite else existing)


@app.command()
def retire(
    reference: Annotated[str, Argument(metavar="NAME[@VERSION]", help="A name will do if one version is in use.")],
    home: Home = None,
    config_file: ConfigFile = None,
    database_url: DatabaseUrl = None,
) -> None:
    """Bar a version from new jobs. It stays in the catalog, for tracing and export."""
    from stainsvc.catalog import templates
    from stainsvc.service.context import local_actor

    with open_service(home, config_file, database_url) as service, service.catalog.writing() as connection:
        stored = templates.find(connection, reference, retired_too=True)
        in_use = [each for each in templates.list_all(connection) if each.name == stored.name and not each.retired_at]
        if reference == stored.name and len(in_use) > 1:
            versions = ", ".join(each.reference for each in in_use)
            raise UsageError(f"'{reference}' has several versions in use. Name one of {versions}.")
        templates.retire(connection, stored, local_actor())
    others = [each for each in in_use if each.id != stored.id]
    say(f"{stored.reference} is retired." + (f" '{stored.name}' means {others[-1].reference}." if others else ""))


def _existing(out: Path) -> "Template | None":
    from stainsvc.methods.template import Template

    try:
        return Template.load(out) if out.exists() else None
    except InputError as error:  # never replaced, since it may be a slide
        raise OutputError(out, "already exists and is not a template", "Choose another name.") from error


def _save(template: "Template", out: Path, to_keep: "Template | None") -> None:
    if to_keep and to_keep.digest != template.digest:
        raise OutputError(out, "is already another template", "Choose another name, or use --overwrite.")
    template.save(out)
    say(f"{out}: {template.stain} template {template.digest[:12]}, from {len(template.pixels):,} tissue pixels")
