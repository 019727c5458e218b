"""`stainsvc evaluate segmentation`."""

import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from stainsvc.base.choices import DEFAULT_METHOD
from stainsvc.base.text import printable
from stainsvc.cli.evaluate import check_output, print_tables
from stainsvc.cli.grouping import with_option_groups
from stainsvc.cli.recipe_options import Device, LocalThreads
from stainsvc.cli.terminal import say

if TYPE_CHECKING:
    from stainsvc.evaluation.segmentation.design import Lesson


@dataclass(frozen=True)
class Design:
    """Fields of the study's `Settings`."""

    site_pattern: Annotated[
        str | None,
        Option(metavar="REGEX", help="Finds the site in an image's name.  [default: its folder]"),
    ] = None
    method: Annotated[
        str | None, Option(metavar="M[:KEY=VALUE,...]", help=f"To normalize with.  [default: {DEFAULT_METHOD}]")
    ] = None
    augmenters: Annotated[
        list[str] | None,
        Option(
            "--augmenter",
            metavar="A[:KEY=VALUE,...]",
            help="Repeatable. The first is also combined with normalizing.  [default: hsv, hed, macenko, randstainna]",
        ),
    ] = None
    folds: Annotated[int | None, Option(metavar="N", help="Groups of sites to leave out in turn.  [default: 3]")] = None
    seeds: Annotated[int | None, Option(metavar="N", help="How often to repeat it all.  [default: 3]")] = None
    shrink: Annotated[int | None, Option(metavar="N", help="Divides the images' sides.  [default: 2]")] = None
    width: Annotated[int | None, Option(metavar="N", help="Channels of the U-Net's first layer.  [default: 8]")] = None
    depth: Annotated[int | None, Option(metavar="N", help="How often the U-Net halves.  [default: 2]")] = None
    side: Annotated[int | None, Option(metavar="PIXELS", help="Of a crop, once shrunk.  [default: 48]")] = None
    batch: Annotated[int | None, Option(metavar="N", help="Crops in a step.  [default: 16]")] = None
    steps: Annotated[int | None, Option(metavar="N", help="For each network.  [default: 400]")] = None
    threads: LocalThreads = None
    device: Device = "auto"


@with_option_groups
def segmentation(
    *,
    images: Annotated[Path, Option(metavar="DIR", help="With a folder for each site.", readable=False)],
    masks: Annotated[Path, Option(metavar="DIR", help="Of 0 and 1, or 0 and 255, named alike.", readable=False)],
    out: Annotated[Path, Option("--output", "-o", metavar="OUT", help="A folder for the report and finished runs.")],
    design: Design,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace a report. Its runs are used again.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of tables.")] = False,
) -> None:
    """Find what helps a small U-Net on sites that it never saw.

    Compares nothing, normalizing, augmenting, both, and domain-adversarial training, by Dice. If it is stopped, the
    same command goes on from the networks that it had finished.
    """
    from stainsvc.evaluation.segmentation import files, tables
    from stainsvc.evaluation.segmentation.api import evaluate_segmentation

    check_output(out, files.NAMES, overwrite=overwrite)
    study = evaluate_segmentation(images, masks, runs=out / files.RUNS, progress=_Teller(), **asdict(design))
    study.save(out)
    if as_json:
        print(study.model_dump_json(ensure_ascii=True))
    else:
        print_tables(tables.summary_tables(study))
        print("", *map(printable, tables.list_notes(study)), sep="\n", flush=True)
    say(f"Report: {out / files.PAGE}")


class _Teller:
    def __init__(self) -> None:
        self._started, self._kept = 0.0, 0

    def __call__(self, done: int, total: int, lesson: "Lesson | None") -> None:
        if lesson is None:
            self._started, self._kept = time.monotonic(), done
            say(f"Networks to train: {total - done:,}." + (f" Kept from before: {done:,}." if done else ""))
            return
        minutes = (time.monotonic() - self._started) / (done - self._kept) * (total - done) / 60
        left = f"; about {minutes:,.0f} min left" if minutes >= 1 else ""
        say(f"[{done}/{total}] seed {lesson.seed}, scored on {', '.join(lesson.scored_sites)}{left}")
