"""The colours of some tissue: what a slide's sample and a template have in common."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from stainsvc.base.arrays import Floats, Pixels, Triple
from stainsvc.color.density import to_density
from stainsvc.color.quantiles import percentile
from stainsvc.color.stains import DAB, EOSIN, HEMATOXYLIN, unit

_WELL_STAINED = 0.3  # OD in the strongest channel; about L* 80 on white glass
_SATURATED = 3.4  # OD; level 8 on white glass
_PIXELS_TO_JUDGE = 20_000
_JPEG_SHIFT = 0.045  # the most by which compression alone lowers red's share of the OD in dense pixels
_AMPLE_EOSIN = 0.15  # the share of pink pixels beside which brown is pigment, not DAB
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
        ceiling = max(_SATURATED, float(percentile(strength, 50)))
        return np.compress(strength <= ceiling, self.density.T, axis=1).T

    @cached_property
    def well_stained(self) -> Floats:
        """`measurable` without the palest pixels, whose hue is mostly noise."""
        strength = self.measurable.max(axis=1)
        floor = min(_WELL_STAINED, float(percentile(strength, 50)))
        return np.compress(strength >= floor, self.measurable.T, axis=1).T

    @cached_property
    def stain(self) -> Stain | None:
        """None where there are no pixels."""
        if not len(self.pixels):
            return None
        density = self.well_stained[:_PIXELS_TO_JUDGE]
        if percentile(chroma(density), 75) < _GREY_CHROMA:
            return Stain.GREY
        red, green, blue = density.T
        if np.mean((green > red) & (green > blue)) <= 0.4:  # nearly all of H&E absorbs green most
            return Stain.DAB
        # So can a purple counterstain. But on the way from hematoxylin, eosin gains green, and DAB does not.
        less_red, more_green = self._second_stain
        has_eosin = np.mean((green > 1.7 * red) & (green > 1.2 * blue)) > _AMPLE_EOSIN
        return Stain.DAB if less_red > _JPEG_SHIFT and more_green < 0.1 * less_red and not has_eosin else Stain.HE

    @cached_property
    def _second_stain(self) -> tuple[float, float]:
        """How much less red's share of the OD is, and how much more green's, in the pixels least like hematoxylin."""
        density = self.well_stained[:_PIXELS_TO_JUDGE]
        total = np.maximum(density.sum(axis=1), 1e-3)
        red, green, blue = np.compress(total >= np.median(total), density.T / total, axis=1)
        far = _highest(blue / 2 - red, 0.004)
        return float(np.median(red) - red[far].mean()), float(green[far].mean() - np.median(green))

    @property
    def textbook_stains(self) -> Floats:
        """The (2, 3) stain matrix that the literature gives for this kind of staining."""
        return np.array([HEMATOXYLIN, DAB if self.stain is Stain.DAB else EOSIN])

    @cached_property
    def lone_stain(self) -> int | None:
        """0 if there seems to be hematoxylin only, 1 for eosin or DAB only, None if both are there.

        JPEG scatters one stain's hues as widely as two stains do, so only dense pixels count. Without eosin, none
        of them is much pinker than usual. Without hematoxylin, even the darkest, which would be nuclei, are pink.
        """
        density = self.well_stained[:_PIXELS_TO_JUDGE]
        usual = unit(density.mean(axis=0))[0]  # red's OD: 0.1 or 0.2 in eosin, 0.5 to 0.7 in hematoxylin
        if usual > 0.45:  # a purple hematoxylin has the hue of some H&E, which leaves less room
            return 0 if self._second_stain[0] < (_JPEG_SHIFT if usual > 0.54 else 0.03) else None
        in_red = unit(density[_highest(density[:, 0], 0.02)].mean(axis=0))[0]
        in_green = unit(density[_highest(density[:, 1], 0.1)].mean(axis=0))[0]
        # JPEG turns sharp edges grey, which absorbs red too, but unlike a nucleus it then absorbs less green.
        pinkest_nuclei = 0.36 if in_green < usual + 0.005 else max(0.25, usual + 0.07)
        return 1 if usual < 0.3 and in_red < pinkest_nuclei else None


def _highest(values: Floats, share: float) -> NDArray[np.intp]:
    """Where that share of the values is; at least one."""
    first = int(len(values) * (1 - share))
    return np.argpartition(values, first)[first:]


def chroma(density: Floats) -> Floats:
    """0 for grey, towards 1 for a pure colour. Channels are last."""
    strongest = np.maximum(density.max(axis=-1), 1e-3)
    spread: Floats = (strongest - density.min(axis=-1)) / strongest
    return spread


def interleave(groups: Sequence[Pixels], limit: int) -> Pixels:
    """Up to `limit` pixels, taken from each shuffled group in turn, so that all weigh the same."""
    turns = np.concatenate([np.arange(len(group)) for group in groups])
    return np.concatenate(groups)[np.argsort(turns, kind="stable")[:limit]]
