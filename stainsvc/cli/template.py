"""`stainsvc template`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option, Typer

from stainsvc.base.choices import DEFAULT_GLASS, DEFAULT_METHOD
from stainsvc.base.errors import InputError, OutputError, UsageError
from stainsvc.base.files import needs_overwrite, stored_at, write_atomically
from stainsvc.base.text import printable
from stainsvc.cli.connecting import CatalogOptions
from stainsvc.cli.grouping import with_option_groups
from stainsvc.cli.options import AsJson
from stainsvc.cli.recipe_options import (
    Assignments,
    ColorOptions,
    Inputs,
    LocalOptions,
    LocalThreads,
    RegionOptions,
    local_job,
)
from stainsvc.cli.terminal import say
from stainsvc.cli.versions import add_catalog_commands

if TYPE_CHECKING:
    from stainsvc.methods.template import Template

app = Typer(no_args_is_help=True, help="Templates: the look that slides are normalized to.", rich_markup_mode=None)

_Out = Annotated[Path, Option("--output", "-o", metavar="FILE", help="The template file to write.")]
_Overwrite = Annotated[bool, Option("--overwrite", help="Replace an existing template.")]
_Force = Annotated[bool, Option("--force", help="Make it although it would be a poor one.")]


@app.command()
@with_option_groups
def create(
    inputs: Annotated[list[Path], Argument(metavar="INPUT", help="Well-stained slides, images, or folders of them.")],
    out: _Out,
    regions: RegionOptions,
    mosaic: Annotated[
        str | None, Option(metavar="COLUMNSxROWS", help="Use a mosaic of pieces of the inputs, such as 9x8.")
    ] = None,
    force: _Force = False,
    overwrite: _Overwrite = False,
    threads: LocalThreads = None,
) -> None:
    """Make a template file from one or more slides. It holds their colours, but no image."""
    from stainsvc.methods import mosaic as mosaics
    from stainsvc.methods.lab import Lab
    from stainsvc.methods.template import Template

    _existing(out)  # which refuses a wrong name before any slide is read
    choice, threads = regions.choice(), _checked(threads)
    if mosaic is None:
        template = Template.create(inputs, **vars(regions), force=force, threads=threads)
    elif choice:
        raise UsageError("A mosaic takes its pieces from all tissue, so it cannot go with --regions.")
    else:
        grid, lab = mosaics.parse_grid(mosaic), Lab.gather(inputs, threads)
        template = mosaics.mosaic_template(lab, mosaics.make_mosaic(lab, *grid, threads), force=force)
    _save(template, out, overwrite=overwrite)


@app.command()
def suggest(
    inputs: Inputs,
    count: Annotated[int, Option(min=1, metavar="N", help="How many typical slides to pick.")] = 5,
    out: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Also make a template from them.")
    ] = None,
    overwrite: _Overwrite = False,
    threads: LocalThreads = None,
    as_json: AsJson = False,
) -> None:
    """Pick a cohort's most typical slides, and name its outliers."""
    from stainsvc.methods.cohort import most_typical, rank_cohort
    from stainsvc.methods.template import Template
    from stainsvc.slides.sources import find_sources

    if out:
        _existing(out)
    threads = _checked(threads)
    ranked = rank_cohort(find_sources(inputs), threads)
    typical = most_typical(ranked, count)
    for standing in ranked:
        path = str(standing.source.path)
        if as_json:
            facts = {"distance": standing.distance, "outlier": standing.outlier, "fault": standing.fault}
            print(json.dumps({"input": path, "typical": standing in typical, **facts}))
        elif standing in typical:
            print(printable(f"typical: {path} (distance {standing.distance:.1f})"))
        elif standing.outlier:
            print(printable(f"outlier: {path}: {standing.outlier}"))
    if not typical:
        cause = next((f": {standing.fault}" for standing in ranked if standing.fault), "")
        raise InputError(inputs[0], f"has no slide that would make a good template{cause}", "Choose other slides.")
    if out:
        _save(Template.create([each.source for each in typical], threads=threads), out, overwrite=overwrite)


@app.command("import")
def import_numbers(
    out: _Out,
    hematoxylin: Annotated[str | None, Option(metavar="R,G,B", help="Hematoxylin's optical density vector.")] = None,
    eosin: Annotated[str | None, Option(metavar="R,G,B", help="Eosin's.")] = None,
    concentrations: Annotated[str | None, Option(metavar="H,E", help="Their 99th percentiles (maxC).")] = None,
    lab_mean: Annotated[str | None, Option(metavar="L,A,B", help="The tissue's mean in CIELAB.")] = None,
    lab_deviation: Annotated[str | None, Option(metavar="L,A,B", help="Its standard deviation.")] = None,
    opencv: Annotated[bool, Option("--opencv", help="The Lab numbers are on OpenCV's 8-bit scale.")] = False,
    glass: Annotated[
        float, Option(min=100, max=255, metavar="LEVEL", help="The level of bare glass (Io).")
    ] = DEFAULT_GLASS,
    overwrite: _Overwrite = False,
) -> None:
    """Make a template from published numbers: two stains with concentrations, or Lab means and deviations."""
    from stainsvc.methods.published import from_opencv
    from stainsvc.methods.template import Template

    if hematoxylin and eosin and concentrations and not (lab_mean or lab_deviation):
        first, second = _numbers("--concentrations", concentrations, 2)
        stains = _triple("--hematoxylin", hematoxylin), _triple("--eosin", eosin)
        template = Template.from_stains(stains, (first, second), glass)
    elif lab_mean and lab_deviation and not (hematoxylin or eosin or concentrations):
        moments = _triple("--lab-mean", lab_mean), _triple("--lab-deviation", lab_deviation)
        template = Template.from_moments(*(from_opencv(*moments) if opencv else moments), glass)
    else:
        raise UsageError("Give --hematoxylin, --eosin and --concentrations, or else --lab-mean and --lab-deviation.")
    _save(template, out, overwrite=overwrite)


@app.command()
@with_option_groups
def preview(
    template: Annotated[str, Argument(metavar="T", help="A file, or NAME[@VERSION] in the catalog.")],
    out: Annotated[Path, Option("--output", "-o", metavar="FILE.png", help="The picture to write.")],
    local: LocalOptions,
    inputs: Annotated[list[Path] | None, Argument(metavar="INPUT", help="Up to 12 slides to try it on.")] = None,
    method: Annotated[str | None, Option(metavar="M", help=f"For those slides.  [default: {DEFAULT_METHOD}]")] = None,
    assignments: Assignments = None,
) -> None:
    """Draw what a template looks like, and what it does to some slides."""
    from stainsvc.pipeline.preview import preview_sheet
    from stainsvc.slides.sources import find_sources

    job = local_job(ColorOptions(method, template, None, assignments), {}, local)
    sources = find_sources(inputs) if inputs else []
    if out.suffix.lower() != ".png":
        raise UsageError(f"{out}: the preview is a PNG. Give it a name that ends in .png.")
    if out.exists() and any(out.samefile(source.path) for source in sources):
        raise OutputError(out, "would change a source slide", "Choose another name.")
    if out.exists() and not local.overwrite:
        raise needs_overwrite(out, "already exists")
    write_atomically(out, preview_sheet(job, sources))
    say(f"Look at {out}")


@app.command()
@with_option_groups
def add(
    name: Annotated[str, Argument(metavar="NAME", help="Letters, digits, '_' and '-'.")],
    inputs: Annotated[
        list[Path], Argument(metavar="INPUT", help="Slides, images or folders of them, or one template file.")
    ],
    force: _Force = False,
    threads: LocalThreads = None,
    *,
    where: CatalogOptions,
) -> None:
    """Put a template in the catalog, as the next version of NAME. Prints NAME@VERSION."""
    from stainsvc.catalog import templates
    from stainsvc.service.context import local_actor
    from stainsvc.service.template_shelf import make_template

    templates.versions.check_name(name)
    template, provenance = make_template(inputs, _checked(threads), force=force)
    with where.open(create=True) as service, service.catalog.writing() as connection:
        stored = templates.add(connection, name, template, provenance, local_actor())
    print(stored.reference)


add_catalog_commands(app, "template")


def _checked(threads: int | None) -> int:
    from stainsvc.base.computing import Computing

    return Computing.from_options("template", {"threads": threads}).threads


def _numbers(option: str, text: str, count: int) -> list[float]:
    """As they are copied from a paper or from code: in brackets or not, with commas or spaces."""
    try:
        numbers = [float(part) for part in text.strip("[]() ").replace("\N{MINUS SIGN}", "-").replace(",", " ").split()]
    except ValueError:
        numbers = []
    if len(numbers) != count:
        raise UsageError(f"{option} {text}: expected {count} numbers with decimal points, and commas between them.")
    return numbers


def _triple(option: str, text: str) -> tuple[float, float, float]:
    first, second, third = _numbers(option, text, 3)
    return first, second, third


def _existing(out: Path) -> "Template | None":
    from stainsvc.methods.template import Template

    return stored_at(out, "template", Template.load)


def _save(template: "Template", out: Path, *, overwrite: bool) -> None:
    if (existing := _existing(out)) and existing.digest != template.digest and not overwrite:
        raise needs_overwrite(out, "is already another template")
    template.save(out)
    say(f"{out}: {template.stain} template {template.digest[:12]}, from {len(template.pixels):,} tissue pixels")
