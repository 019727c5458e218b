"""The page for a batch: one file that loads nothing else."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

from markupsafe import Markup

from stainsvc.base.text import readable
from stainsvc.qc.pages.cards import Cards
from stainsvc.qc.pages.cohort import describe_cohort
from stainsvc.qc.pages.document import asset, render_in_pieces
from stainsvc.qc.pages.entries import OUTCOMES, Entry
from stainsvc.qc.pages.failures import Failure, to_json
from stainsvc.qc.pages.plots import hex_color, swatch
from stainsvc.qc.pictures import CHANGED, MARK_COLORS
from stainsvc.slides.labels import Label

_SHOWN_AT_ONCE = 50  # cards; a browser lays out no others until they are asked for
_MEANINGS = ("No result", "Stopped by quality control", "Published; take a look", "Published")
MARK_NAMES: dict[int, str] = {
    Label.TISSUE: "Tissue, used",
    Label.BLURRED: "Out of focus",
    Label.INK: "Ink, left out",
    Label.LEFT_OUT: "Fold, dust or edge, left out",
    CHANGED: "Detail changed",
}


def write_page(
    file: TextIO, entries: Sequence[Entry], failures: Sequence[Failure], subject: str, notes: Sequence[str]
) -> None:
    """`entries` are shown in the order given. `failures` are not shown, but recorded for `read_failures`."""
    counts = Counter(entry.outcome for entry in entries)
    values = {
        "failures": Markup(to_json(failures)),
        "subject": readable(subject),
        "notes": notes,
        "total": len(entries),
        "tally": [(name, f"{counts[name]:,}", meaning) for name, meaning in zip(OUTCOMES, _MEANINGS, strict=True)],
        "cohort": describe_cohort(entries),
        "cards": Cards(entries),
        "at_once": _SHOWN_AT_ONCE,
        "legend": Markup().join(
            Markup("<li>{} {}</li>").format(swatch(hex_color(MARK_COLORS[label])), text)
            for label, text in MARK_NAMES.items()
        ),
    }
    template = Path(__file__).with_name("batch.html")
    style, script = (asset(template.with_suffix(suffix)) for suffix in (".css", ".js"))
    file.writelines(render_in_pieces(template, style, script, values))
