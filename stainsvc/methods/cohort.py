"""Which of a cohort's slides are typical of it, and which stand out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from stainsvc.base.arrays import Floats
from stainsvc.base.errors import InputError
from stainsvc.base.threads import ordered_map
from stainsvc.color.tissue import Stain
from stainsvc.color.traits import TRAIT_WORDS, USUAL_SPREAD, traits
from stainsvc.methods.vetting import color_faults, scan_faults
from stainsvc.slides.sample import sample_slide
from stainsvc.slides.slide import open_slide
from stainsvc.slides.sources import Source

OUTLYING = 4.0  # spreads; one normal slide in a thousand is further out, over three traits
_MOST_INK = 0.05  # of what is on the glass; no reason to refuse a slide, but one to suggest another


@dataclass(frozen=True)
class Standing:
    source: Source
    distance: float | None = None
    """From the cohort's median, in units of its spread. None for a slide that cannot be compared."""
    outlier: str | None = None
    """In what way it is one."""
    fault: str | None = None
    """Why it would make a poor template."""


def rank_cohort(sources: Sequence[Source], threads: int) -> list[Standing]:
    """The most typical first. A slide that cannot be read is an outlier, and does not stop the others."""
    examined = list(ordered_map(_examine, sources, threads))
    stains = Counter(stain for _, stain, _ in examined if stain)
    usual_stain = stains.most_common(1)[0][0] if stains else None
    alike = [(standing, found) for standing, stain, found in examined if stain and stain is usual_stain]
    others = [
        replace(standing, outlier=standing.outlier or f"looks like {stain}, and most others like {usual_stain}")
        for standing, stain, _ in examined
        if not stain or stain is not usual_stain
    ]
    if not alike:
        return others
    values = np.array([found for _, found in alike])
    distances = np.linalg.norm(_offsets(values, values), axis=1)
    offsets = _offsets(values, values[distances <= max(OUTLYING, np.median(distances))])
    ranked = [_placed(standing, offset) for (standing, _), offset in zip(alike, offsets, strict=True)]
    return [*sorted(ranked, key=lambda standing: standing.distance or 0), *others]


def most_typical(ranked: Sequence[Standing], count: int) -> list[Standing]:
    return [standing for standing in ranked if not standing.outlier and not standing.fault][:count]


def _examine(source: Source) -> tuple[Standing, Stain | None, Floats]:
    try:
        with open_slide(source) as slide:
            sample = sample_slide(slide)
    except InputError as error:
        return Standing(source, outlier=error.cause), None, np.zeros(3)
    if not sample.has_tissue or sample.stain is Stain.GREY:
        return Standing(source, outlier="shows no stained tissue"), None, np.zeros(3)
    inked = ["it has pen ink"] if sample.coverage.ink > _MOST_INK else []
    fault = next(iter([*color_faults(sample), *scan_faults(sample.coverage), *inked]), None)
    return Standing(source, fault=fault), sample.stain, traits(sample.density.mean(axis=0))


def _offsets(values: Floats, usual: Floats) -> Floats:
    """In spreads, by the median. In a very even cohort, a slight difference is still no outlier."""
    centre = np.median(usual, axis=0)
    spread = np.maximum(1.4826 * np.median(np.abs(usual - centre), axis=0), USUAL_SPREAD / 2)
    offsets: Floats = (values - centre) / spread
    return offsets


def _placed(standing: Standing, offset: Floats) -> Standing:
    distance = float(np.linalg.norm(offset))
    least = min(distance / 2, OUTLYING)
    marked = [words[int(value > 0)] for words, value in zip(TRAIT_WORDS, offset, strict=True) if abs(value) > least]
    outlier = f"is much {' and '.join(marked)} than the others" if distance > OUTLYING else None
    return replace(standing, distance=round(distance, 2), outlier=outlier)
