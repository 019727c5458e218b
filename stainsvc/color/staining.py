"""How some tissue is stained: with what, and how strongly."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from stainsvc.base.arrays import Floats
from stainsvc.color.quantiles import percentile
from stainsvc.color.stains import DAB, angle_between, concentrations, unit
from stainsvc.color.tissue import Stain, TissueColors

_LEAST_BROWN = 20  # degrees from DAB; a second stain further off is the noise that JPEG leaves in the counterstain


@dataclass(frozen=True, eq=False)
class Staining:
    stains: Floats
    """(2, 3)."""
    strengths: Floats
    """(2,) a high percentile of each concentration, or its dense mean; NaN for a stain that is not there."""

    def gains_to(self, other: "Staining") -> Floats:
        """What each concentration must be multiplied by to match; 1 where either lacks the stain."""
        ratios = other.strengths / self.strengths
        return np.where(np.isnan(ratios), 1.0, ratios)


def measure_staining(
    colors: TissueColors,
    estimate: Callable[[Floats], Floats],
    stand_ins: Floats,
    percent: float | None = 99,
    *,
    keep_dab: bool = False,
    power: int = 1,
) -> Staining:
    """A stain that is not there takes its row from `stand_ins`, since an estimate would only be noise.

    A `percent` of None takes the dense mean for the strengths, which weighs each concentration by its `power`.

    With `keep_dab`, the second row is the usual colour of positive cells, so that changing the first leaves them
    alone. DAB's hue varies with its depth: beside its most extreme one, all of it would seem to hold hematoxylin.
    """
    lone = colors.lone_stain
    if lone is None:
        stains = estimate(colors.well_stained)
        if (keep_dab or colors.stain is Stain.DAB) and angle_between(stains[1], DAB) > _LEAST_BROWN:
            lone = 0
        elif keep_dab:
            hematoxylin, dab = concentrations(colors.well_stained, stains).T
            if (positive := colors.well_stained[dab > hematoxylin]).size:
                stains = np.array([stains[0], unit(np.maximum(positive.mean(axis=0), 0))])
    if lone is not None:
        stains = stand_ins.copy()
        stains[lone] = unit(np.maximum(colors.well_stained.mean(axis=0), 0))
    amounts = concentrations(colors.measurable, stains)
    strengths = np.maximum(_dense_mean(amounts, power) if percent is None else percentile(amounts, percent), 1e-3)
    if lone is not None:
        strengths[1 - lone] = np.nan
    return Staining(stains, strengths)


def _dense_mean(amounts: Floats, power: int) -> Floats:
    """The mean of each column, weighted by itself to that power.

    Like a high percentile, it depends little on how much pale tissue there is. But it rests on many more
    pixels, so that a small dense area, or the ink that hides one, moves it far less.
    """
    weights = amounts**power
    mean: Floats = (weights * amounts).sum(axis=0) / np.maximum(weights.sum(axis=0), 1e-12)
    return mean
