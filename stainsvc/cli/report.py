"""`stainsvc report`."""

import os
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from stainsvc.base.units import counted
from stainsvc.cli.terminal import say

if TYPE_CHECKING:
    from stainsvc.pipeline.reporting import Written


def report(
    out: Annotated[Path, Argument(metavar="OUT", help="The output folder of one or more runs.", readable=False)],
) -> None:
    """Merge all runs in a folder into one page and one CSV.

    Writes OUT/report.html and OUT/report.csv, held and failed slides included. Needs none of the slides.
    """
    from stainsvc.pipeline.reporting import merge_runs

    merged = merge_runs(out)
    for entry in merged.unreadable:
        say(f"warning: {(out / entry.name).parent}{os.sep}{entry.error}")
    counts = Counter(entry.outcome for entry in merged.entries)
    tally = "".join(f", {count:,} {outcome}" for outcome, count in counts.most_common())
    say(f"{counted(len(merged.entries), 'input')}{tally}.")
    announce("Report", merged.page)
    announce("Table", merged.table)


def announce(what: str, written: "Written") -> None:
    if written.path != written.usual:
        say(f"warning: {written.usual}: was not made by this stainsvc, so it is kept. Move it to free the name.")
    say(f"{what}: {written.path}")
