"""Why some tissue would make a poor template. Every slide normalized to it would inherit the fault."""

from collections.abc import Iterator

import numpy as np

from stainsvc.color.estimation import macenko_stains
from stainsvc.color.stains import angle_between
from stainsvc.color.tissue import Stain, TissueColors
from stainsvc.slides.coverage import Coverage

_FEWEST_PIXELS = 1000
_FAINTEST = 0.27  # OD in the strongest channel, of the densest hundredth; nuclei have 1 to 3
_NEARLY_BLACK = 12  # levels
_MOST_BLACK = 0.3  # of the tissue, in any channel
_FURTHEST_STAIN = 48  # degrees from the textbook's


def color_faults(colors: TissueColors) -> Iterator[str]:
    """Each completes the sentence "It would make a poor template, since ..."."""
    if len(colors.pixels) < _FEWEST_PIXELS:
        yield f"it has only {len(colors.pixels)} pixels of tissue"
    elif np.percentile(colors.density.max(axis=1), 99) < _FAINTEST:
        yield "its staining is too faint"
    elif (black := np.mean(colors.pixels.min(axis=1) < _NEARLY_BLACK)) > _MOST_BLACK:
        yield f"it is overstained or underexposed: {black:.0%} of its tissue lets through no light of some colour"
    elif colors.stain is Stain.HE and colors.lone_stain is not None:
        yield f"it has hardly any {('eosin', 'hematoxylin')[colors.lone_stain]}"
    elif colors.lone_stain is None:
        found = macenko_stains(colors.well_stained[:20_000])
        if max(map(angle_between, found, colors.textbook_stains)) > _FURTHEST_STAIN:
            yield f"its colours are not those of {colors.stain}"


def scan_faults(coverage: Coverage) -> Iterator[str]:
    if coverage.blur > 0.75:
        yield f"{coverage.blur:.0%} of its tissue is out of focus, which washes out the nuclei"
    if coverage.ink > 0.5:
        yield f"{coverage.ink:.0%} of what it shows looks like pen ink"
