"""What is watched for drift, in which stains, and in what words a shift is told."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import fmean

from stainsvc.qc.control import ALLOWANCE, Chart, advance
from stainsvc.qc.measures import Measures


@dataclass(frozen=True)
class Watched:
    title: str
    meaning: str
    unit: str
    least_spread: float
    """On the chart's scale."""
    words: tuple[str, str]
    """For less and for more of it."""
    is_ratio: bool = False
    """Then it is charted as its logarithm, since staining varies by a factor."""

    @property
    def allowance(self) -> float:
        """Only the strengths are watched keenly, or the false alarms of five measures would add up."""
        return ALLOWANCE if self.is_ratio else 1.0

    def charted(self, value: float) -> float:
        return math.log(max(value, 1e-3)) if self.is_ratio else value

    def plain(self, charted: float) -> float:
        return math.exp(charted) if self.is_ratio else charted

    def change(self, shift: float) -> float:
        """As a share of the baseline for a ratio, and otherwise in the measure's unit."""
        return round(math.expm1(shift) if self.is_ratio else shift, 4)

    def shown(self, value: float) -> str:
        return f"{value:.{2 if self.is_ratio else 1}f} {self.unit}"

    def amount(self, change: float) -> str:
        size = f"{abs(change):.0%}" if self.is_ratio else f"{abs(change):.1f} {self.unit}"
        return f"{size} {self.words[change > 0]}"


_STRENGTH, _HUE = "Strength, as optical density", "Angle in CIELAB, in degrees"

WATCHED = {
    "hematoxylin_strength": Watched("Hematoxylin", _STRENGTH, "OD", 0.02, ("weaker", "stronger"), is_ratio=True),
    "eosin_strength": Watched("Eosin", _STRENGTH, "OD", 0.02, ("weaker", "stronger"), is_ratio=True),
    "hematoxylin_hue": Watched("Hematoxylin's hue", _HUE, "degrees", 1, ("bluer", "more purple")),
    "eosin_hue": Watched("Eosin's hue", _HUE, "degrees", 1, ("more violet", "more orange")),
    "dab_hue": Watched("DAB's hue", _HUE, "degrees", 1, ("redder", "yellower")),
    "glass_brightness": Watched("Bare glass", "Brightness, from 0 to 255", "levels", 1, ("darker", "brighter")),
}
"""Not DAB's strength, which is the result of the test."""


def watched_values(measures: Measures) -> dict[str, float]:
    """Those of WATCHED that a slide has. A grey slide, or one with too little tissue, has none."""
    if measures.hematoxylin_strength is None:
        return {}
    values = dict(measures) | {"glass_brightness": round(fmean(measures.glass), 2) if measures.glass_seen else None}
    return {name: value for name in WATCHED if (value := values[name]) is not None}


def observe(charts: Mapping[str, Chart], values: Mapping[str, float]) -> tuple[dict[str, Chart], dict[str, float]]:
    """The charts after one more slide, and the change in each measure that signals a new shift."""
    after, changes = dict(charts), {}
    for name, value in values.items():
        watched, chart = WATCHED[name], charts.get(name, Chart())
        after[name], is_new = advance(chart, watched.charted(value), watched.least_spread, watched.allowance)
        if is_new:
            changes[name] = watched.change(after[name].shift or 0)
    return after, changes


def tell(changes: Mapping[str, float]) -> str:
    shifted = [(watched, changes[name]) for name, watched in WATCHED.items() if name in changes]
    return " ".join(f"{watched.title} is about {watched.amount(change)}." for watched, change in shifted)
