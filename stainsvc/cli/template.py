"""`stainsvc template`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from stainsvc.base.errors import InputError, OutputError
from stainsvc.cli.terminal import say

app = Typer(no_args_is_help=True, help="Templates: the look that slides are normalized to.", rich_markup_mode=None)


@app.command()
def create(
    inputs: Annotated[
        list[Path], Argument(metavar="INPUT...", help="Well-stained slides, images, or folders of them.")
    ],
    out: Annotated[Path, Option("--out", "-o", metavar="FILE", help="The template file to write.")],
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an existing template.")] = False,
    threads: Annotated[
        int | None, Option(min=1, metavar="N", help="[default: the cores that this process was given]")
    ] = None,
) -> None:
    """Make a template from one or more slides. It holds their colours, but no image."""
    from stainsvc.methods.template import Template

    try:
        existing = Template.load(out) if out.exists() else None
    except InputError as error:  # never replaced, since it may be a slide
        raise OutputError(out, "already exists and is not a template", "Choose another name.") from error
    template = Template.create(inputs, threads=threads)
    if existing and existing.digest != template.digest and not overwrite:
        raise OutputError(out, "is already another template", "Choose another name, or use --overwrite.")
    template.save(out)
    say(f"{out}: {template.stain} template {template.digest[:12]}, from {len(template.pixels):,} tissue pixels")
