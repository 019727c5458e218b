"""`stainsvc qupath`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from stainsvc.base.text import printable
from stainsvc.base.units import counted
from stainsvc.cli import qupath_normalize, qupath_submit, qupath_sync
from stainsvc.cli.grouping import with_option_groups
from stainsvc.cli.options import AsJson, ConfigFile, Home
from stainsvc.cli.qupath_options import Maps, ProjectPath, SelectOptions, open_project
from stainsvc.cli.terminal import say

app = Typer(no_args_is_help=True, help="Normalize the images of a QuPath project.", rich_markup_mode=None)


@app.command("install-script")
def install_script(
    project: Annotated[Path | None, Argument(metavar="PROJECT", help="For this project alone.", readable=False)] = None,
    to: Annotated[Path | None, Option(metavar="DIR", help="Into this folder, such as that of shared scripts.")] = None,
) -> None:
    """Put the script in QuPath's Automate menu."""
    from stainsvc.qupath.script import install, script_folders

    for folder, menu in script_folders(project, to):
        say(f"Wrote {install(folder)}. In QuPath it is under Automate > {menu}.")


@app.command("list")
@with_option_groups
def list_entries(
    project: ProjectPath,
    select: SelectOptions,
    maps: Maps = None,
    as_json: AsJson = False,
    home: Home = None,
    config_file: ConfigFile = None,
) -> None:
    """Show each image, where its file is on this machine, and whether it can be normalized."""
    from stainsvc.qupath.listing import Listed
    from stainsvc.service.config import load_config

    loaded, locator = open_project(project, maps, load_config(config_file, home=home))
    rows = [Listed.of(locator.image(entry)) for entry in select.selection().pick(loaded)]
    width = max((len(str(row.id)) for row in rows), default=0)
    for row in rows:
        if as_json:
            print(json.dumps(vars(row)))
            continue
        status = "result" if row.is_result else "skipped" if row.problem else "ready"
        print(printable(f"{row.id:>{width}}  {status:7}  {row.name}  {row.path or ''}".rstrip()))
        if status == "skipped":
            print(printable(f"{'':{width + 11}}{row.problem}"))
    say(f"{sum(not row.problem for row in rows):,} of {counted(len(rows), 'image')} can be normalized.")


app.command()(qupath_normalize.normalize)
app.command()(qupath_submit.submit)
app.command()(qupath_sync.sync)
