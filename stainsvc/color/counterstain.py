"""Letting a method that knows nothing of stains change an immunostain's hematoxylin, and not its DAB."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stainsvc.base.arrays import Floats, mix
from stainsvc.color.estimation import macenko_stains
from stainsvc.color.staining import measure_staining
from stainsvc.color.stains import spread_apart
from stainsvc.color.tissue import TissueColors

_PIXELS = 32_768
_FEWEST = 100  # pixels of hematoxylin from which a histogram can be told
_LEAST_ANGLE = 25  # degrees between hematoxylin and DAB


@dataclass(frozen=True, eq=False)
class Adjustable:
    """The part of some tissue's density that a method may change."""

    part: Floats
    """(3, 3): `density @ part` is that part of any pixel."""
    density: Floats
    """(N, 3) that part, of the tissue's pixels that have it. Empty if too few do."""

    @classmethod
    def of(cls, colors: TissueColors, keep_dab: bool) -> Self:
        density = colors.density[:_PIXELS]
        if not keep_dab:
            return cls(np.eye(3), density)
        found = measure_staining(colors, macenko_stains, colors.textbook_stains, keep_dab=True).stains
        stains = spread_apart(found, _LEAST_ANGLE)
        separate = np.linalg.pinv(stains)
        part = np.eye(3) - np.outer(separate[:, 1], stains[1])
        hematoxylin, dab = mix(density, separate).T
        negative = density[hematoxylin > dab]  # or the share of positive cells would pass for a weak counterstain
        return cls(part, mix(negative if len(negative) >= _FEWEST else negative[:0], part))
