"""The colours of some tissue: what a slide's sample and a template have in common."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

import numpy as np

from stainsvc.base.arrays import Floats, Pixels, Triple
from stainsvc.color.density import to_density
from stainsvc.color.stains import DAB, EOSIN, HEMATOXYLIN, unit

PINK = 1.25
"""Green's OD over red's, above which a pixel holds more than hematoxylin."""

_WELL_STAINED = 0.3  # OD in the strongest channel; about L* 80 on white glass
_SATURATED = 3.4  # OD; level 8 on white glass
_PIXELS_TO_JUDGE = 20_000
_TRACE = 0.002  # the share of brown pixels from which a counterstain alone becomes an immunostain
_PIGMENT = 0.02  # the share of brown pixels that H&E may have, however weak its eosin
_GREY_CHROMA = 0.06  # the spread of OD over the channels, relative to the largest


class Stain(StrEnum):
    HE = "H&E"
    DAB = "H-DAB"
    """Immunohistochemistry: blue hematoxylin and brown DAB, either of which may be absent."""
    GREY = "greyscale"


@dataclass(frozen=True, eq=False, kw_only=True)
class TissueColors:
    pixels: Pixels = field(repr=False)
    """(N, 3) stored values of tissue, shuffled, so that any first few are a fair sample. Read-only."""
    glass: Triple
    """The colour of bare glass, in levels."""
    profile: bytes | None = field(default=None, repr=False)
    """The ICC profile that describes the stored values."""

    def __post_init__(self) -> None:
        self.pixels.setflags(write=False)

    @cached_property
    def density(self) -> Floats:
        """(N, 3) optical density of `pixels`, relative to `glass`. Read-only."""
        density = to_density(self.pixels, self.glass)
        density.setflags(write=False)
        return density

    @cached_property
    def measurable(self) -> Floats:
        """`density` without pixels so dark in a channel that one level, or JPEG's ringing, changes it greatly."""
        strength = self.density.max(axis=1)
        ceiling = max(_SATURATED, np.median(strength))
        return np.compress(strength <= ceiling, self.density.T, axis=1).T

    @cached_property
    def well_stained(self) -> Floats:
        """`measurable` without the palest pixels, whose hue is mostly noise."""
        strength = self.measurable.max(axis=1)
        floor = min(_WELL_STAINED, np.median(strength))
        return np.compress(strength >= floor, self.measurable.T, axis=1).T

    @cached_property
    def stain(self) -> Stain | None:
        """None where there are no pixels."""
        if not len(self.pixels):
            return None
        density = self.well_stained[:_PIXELS_TO_JUDGE]
        if np.percentile(chroma(density), 75) < _GREY_CHROMA:
            return Stain.GREY
        red, green, blue = density.T
        # Nearly all of H&E absorbs green most. So can a purplish counterstain, but then brown outweighs pink.
        purple_or_pink = (green > red) & (green > blue)
        pink, brown = purple_or_pink & (green > PINK * red), (blue > green) & (green > red)
        eosin = (green > 1.7 * red) & (green > 1.2 * blue)  # pinker than any hematoxylin, with or without DAB
        most_brown = min(max(_TRACE, pink.mean()), max(_PIGMENT, eosin.mean()))
        is_he = purple_or_pink.mean() > 0.4 and brown.mean() < most_brown
        return Stain.HE if is_he else Stain.DAB

    @property
    def textbook_stains(self) -> Floats:
        """The (2, 3) stain matrix that the literature gives for this kind of staining."""
        return np.array([HEMATOXYLIN, DAB if self.stain is Stain.DAB else EOSIN])

    @cached_property
    def lone_stain(self) -> int | None:
        """0 if there seems to be hematoxylin only, 1 for eosin or DAB only, None if both are there.

        JPEG scatters one stain's hues as widely as two stains do. But with one stain, the usual hue is
        that of a pure stain, and the densest pixels, which would be the nuclei, have that hue too.
        """
        density = self.well_stained[:_PIXELS_TO_JUDGE]
        redness = unit(density)[np.argsort(density.sum(axis=1), kind="stable"), 0]  # palest first
        usual = np.median(redness)
        densest = np.median(redness[len(redness) * 97 // 100 :])
        scatter = redness[len(redness) // 2 :].std()
        if abs(densest - usual) > 0.03 or scatter > 0.09:
            return None
        # A purple hematoxylin has the hue of some H&E, but H&E always scatters by 0.02 or more.
        return 0 if usual > (0.5 if scatter < 0.015 else 0.57) else 1 if usual < 0.3 else None


def chroma(density: Floats) -> Floats:
    """0 for grey, towards 1 for a pure colour. Channels are last."""
    strongest = np.maximum(density.max(axis=-1), 1e-3)
    spread: Floats = (strongest - density.min(axis=-1)) / strongest
    return spread


def interleave(groups: Sequence[Pixels], limit: int) -> Pixels:
    """Up to `limit` pixels, taken from each shuffled group in turn, so that all weigh the same."""
    turns = np.concatenate([np.arange(len(group)) for group in groups])
    return np.concatenate(groups)[np.argsort(turns, kind="stable")[:limit]]
