"""The page for a batch: one file that loads nothing else."""

import base64
import hashlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from stainsvc.base.units import counted
from stainsvc.base.version import SOFTWARE
from stainsvc.qc.pages.cards import Cards
from stainsvc.qc.pages.cohort import describe_cohort
from stainsvc.qc.pages.entries import OUTCOMES, Entry
from stainsvc.qc.pages.failures import Failure, to_json
from stainsvc.qc.pages.plots import hex_color, swatch
from stainsvc.qc.pages.text import readable
from stainsvc.qc.pictures import CHANGED, MARK_COLORS
from stainsvc.slides.labels import Label

_SHOWN_AT_ONCE = 50  # cards; a browser lays out no others until they are asked for
_MEANINGS = ("No result", "Stopped by quality control", "Published; take a look", "Published")
_MARKS: dict[int, str] = {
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
    style, script = _asset("base.css") + _asset("batch.css"), _asset("batch.js")
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, optimized=False
    )
    environment.filters |= {"readable": readable, "counted": counted}
    counts = Counter(entry.outcome for entry in entries)
    pieces = environment.from_string(_asset("batch.html")).generate(
        policy=Markup(
            f"default-src 'none'; img-src data:; style-src {_digest(style)}; script-src {_digest(script)}; "
            "base-uri 'none'; form-action 'none'"
        ),
        style=Markup(style),
        script=Markup(script),
        failures=Markup(to_json(failures)),
        software=SOFTWARE,
        subject=readable(subject),
        notes=notes,
        total=len(entries),
        tally=[(name, f"{counts[name]:,}", meaning) for name, meaning in zip(OUTCOMES, _MEANINGS, strict=True)],
        cohort=describe_cohort(entries),
        cards=Cards(entries),
        at_once=_SHOWN_AT_ONCE,
        legend=Markup().join(
            Markup("<li>{} {}</li>").format(swatch(hex_color(MARK_COLORS[label])), text)
            for label, text in _MARKS.items()
        ),
    )
    file.writelines(pieces)


def _asset(name: str) -> str:
    """Indentation is for us; it would be a tenth of a long page."""
    lines = Path(__file__).with_name(name).read_text(encoding="utf-8").splitlines()
    return "".join(f"{line.lstrip()}\n" for line in lines)


def _digest(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
