"""How much of each slide a page shows. The worst get the most, within a fixed size for the whole page."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from stainsvc.base.choices import Verdict
from stainsvc.base.text import readable
from stainsvc.qc.pages.entries import Entry
from stainsvc.qc.pages.facts import Facts, fact_groups, recipe_facts, source_line
from stainsvc.qc.pages.images import jpeg_url, png_url, small_jpeg_url
from stainsvc.qc.report import Report

FULL_BYTES = 16_000_000  # for cards with every picture: 100 to 400 slides
SMALL_BYTES = 8_000_000  # for cards with small thumbnails: the next 1,000 or so
MOST_CARDS = 12_000  # the rest are about 350 bytes each

_TEXT_BYTES = 2000  # of a card's markup, measures and recipe
_MOST_CROPS = 2


@dataclass(frozen=True)
class Card:
    entry: Entry
    size: str = "brief"
    """'full', 'small', or 'brief', which has nothing but the entry."""
    source: str = ""
    groups: dict[str, Facts] = field(default_factory=dict)
    recipe: Facts = field(default_factory=dict)
    before: str | None = None
    """A data URL, as are the other pictures."""
    after: str | None = None
    marks: str | None = None
    crops: tuple[tuple[str, str], ...] = ()
    """Each with its caption."""

    @property
    def remarks(self) -> str:
        entry, remarks = self.entry, [self.source]
        if entry.outcome == Verdict.HOLD:
            remarks.append("published with --force" if entry.published else "not published")
        if entry.skipped:
            remarks.append("already done")
        if self.size == "brief" and entry.distance is not None:
            remarks.append(f"distance to template {entry.distance:.1f}")
        return " · ".join(filter(None, remarks))

    @property
    def reasons(self) -> tuple[str, ...]:
        entry = self.entry
        if entry.error is None:
            return entry.reasons
        lead = "This result is from an earlier run. A later one gave none: " if entry.report else ""
        return (lead + readable(entry.error), *entry.reasons)

    @property
    def bytes(self) -> int:
        urls = (self.before, self.after, self.marks, *(url for _, url in self.crops))
        return _TEXT_BYTES + sum(len(url or "") for url in urls)


class Cards:
    """Makes one card at a time, so that only one slide's pictures are in memory. Iterate once."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self._entries = entries[:MOST_CARDS]
        self.unlisted = len(entries) - len(self._entries)
        self.shortened = 0
        """How many so far have a report, but no room for all its pictures."""

    def __iter__(self) -> Iterator[Card]:
        used = 0
        for entry in self._entries:
            is_full = used < FULL_BYTES
            self.shortened += bool(entry.report and not is_full)
            if used < FULL_BYTES + SMALL_BYTES and (report := entry.load()):
                card = _card(entry, report, is_full)
                used += card.bytes
                yield card
            else:
                yield Card(entry)


def _card(entry: Entry, report: Report, is_full: bool) -> Card:
    pictures = report.pictures
    texts = source_line(report), fact_groups(report), recipe_facts(report)
    if not is_full:
        return Card(entry, "small", *texts, small_jpeg_url(pictures.before), small_jpeg_url(pictures.after))
    crops = tuple(
        (f"Crop {index + 1}, {stage}", url)
        for index in range(_MOST_CROPS)
        for stage, series in (("before", pictures.crops_before), ("after", pictures.crops_after))
        if index < len(series) and (url := jpeg_url(series[index]))
    )
    before, after = jpeg_url(pictures.before), jpeg_url(pictures.after)
    return Card(entry, "full", *texts, before, after, png_url(pictures.marks), crops)
