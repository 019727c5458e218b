"""The colours of some tissue: what a slide's sample and a template have in common."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from stainsvc.base.arrays import Floats, Mask, Pixels, Triple
from stainsvc.color.density import to_density
from stainsvc.color.quantiles import percentile
from stainsvc.color.stains import DAB, EOSIN, HEMATOXYLIN, unit

_WELL_STAINED = 0.3  # OD in the strongest channel; about L* 80 on white glass
_SATURATED = 3.4  # OD; level 8 on white glass
_PIXELS_TO_JUDGE = 20_000
_LEAST_EOSIN = 0.04  # the share of pink pixels: 0.1 and more in H&E, 0.01 in hematoxylin alone after JPEG
_PINK = 0.3  # red in the mean hue, below which tissue is mainly eosin
_FEWEST_BROWN = 5  # pixels, about one positive nucleus
_MEASURABLE_DAB = 0.002  # the share of brown pixels from which their colour can be estimated
_HUE_NOISE = 3  # degrees; coarse JPEG turns the hue of one stain's darkest detail by up to about this
_GREY_CHROMA = 0.06  # the spread of OD over the channels, relative to the largest


class Stain(StrEnum):
    HE = "H&E"
    DAB = "H-DAB"
    """Immunohistochemistry: blue hematoxylin and brown DAB, either of which may be absent."""
    GREY = "greyscale"


def second_stain(stain: Stain | None) -> str:
    """The name of the one beside hematoxylin."""
    return "DAB" if stain is Stain.DAB else "eosin"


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
        return without_palest(self.measurable)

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
        # So can a purple counterstain. Beside eosin, brown is pigment; without it, any brown is DAB.
        return Stain.HE if self.has_eosin or self._brown_pixels < _FEWEST_BROWN else Stain.DAB

    @cached_property
    def has_eosin(self) -> bool:
        """False for a counterstain, but also for the odd H&E patch whose stains are evenly mixed."""
        return shows_eosin(self.well_stained[:_PIXELS_TO_JUDGE])

    @property
    def has_hematoxylin(self) -> bool:
        """Stricter than `lone_stain`, by which fits go: it also sees through the dark detail that JPEG makes."""
        return self.lone_stain != 1 and not _is_one_pink(self.well_stained[:_PIXELS_TO_JUDGE])

    @cached_property
    def _brown_pixels(self) -> int:
        return int(np.count_nonzero(is_brown(self.density)))

    @property
    def textbook_stains(self) -> Floats:
        """The (2, 3) stain matrix that the literature gives for this kind of staining."""
        return np.array([HEMATOXYLIN, DAB if self.stain is Stain.DAB else EOSIN])

    @cached_property
    def lone_stain(self) -> int | None:
        """0 if there seems to be hematoxylin only, 1 for eosin or DAB only, None if both are there."""
        density = self.well_stained[:_PIXELS_TO_JUDGE]
        usual = unit(density.mean(axis=0))[0]  # red's OD: 0.1 or 0.2 in eosin, 0.55 to 0.7 in hematoxylin
        if usual > 0.53:  # one even hue that is any pinker may be a mixture
            has_dab = self.stain is Stain.DAB and self._brown_pixels >= _MEASURABLE_DAB * len(self.pixels)
            return None if has_dab or self.has_eosin else 0
        return 1 if usual < _PINK and not _has_nuclei(density, usual) else None


def without_palest(density: Floats) -> Floats:
    """The (N, 3) ODs but those whose hue is mostly noise. At least half remain."""
    strength = density.max(axis=1)
    floor = min(_WELL_STAINED, float(percentile(strength, 50)))
    return np.compress(strength >= floor, density.T, axis=1).T


def shows_eosin(density: Floats) -> bool:
    """Whether enough of the (N, 3) well-stained ODs are plainly pink, or pinker than the nuclei.

    Some hematoxylins are as purple as some H&E, so hue alone cannot tell. But on the way from the nuclei, eosin
    loses red and gains green, while DAB and JPEG's fringes lose both.
    """
    red, green, blue = shares = density.T / np.maximum(density.sum(axis=1), 1e-3)
    nuclei = shares[:, _highest(density[:, 0], 0.1)].mean(axis=1)
    pink = (green > 2.2 * red) | ((red < nuclei[0] - 0.05) & (green > nuclei[1]))
    return bool(np.mean(pink & (green > 1.05 * blue)) > _LEAST_EOSIN)


def is_brown(density: Floats) -> Mask:
    """Where an OD is DAB's, alone or over some hematoxylin. Channels are last."""
    red, green, blue = np.moveaxis(density, -1, 0)
    brown: Mask = (blue > green) & (blue > 1.3 * red) & (blue > _WELL_STAINED)
    return brown


def brown_share(density: Floats) -> float:
    """Of a slide's (N, 3) ODs, those that are DAB or brown pigment, even over H&E, which takes them past `is_brown`."""
    if not len(density):
        return 0
    red, green, blue = density.T
    # Blue's OD over green's is 1.4 in DAB, and 0.3 to 0.7 in H&E, by the scanner; a mixture lies between.
    least_blue = min(float(percentile(blue / np.maximum(green, 0.01), 25)) + 0.3, 0.85)
    warm = (blue > least_blue * green) & (red < np.minimum(green, blue)) & (blue > _WELL_STAINED)
    duller_than_blood = blue + 2 * red > 1.6 * green  # red cells have about 1.3, and DAB 2.3
    return float(np.mean(warm & duller_than_blood & (chroma(density) > 0.3)))  # black ink and dust have less


def _is_one_pink(density: Floats) -> bool:
    """Whether tissue is pink, and what absorbs most red in it is no more than JPEG makes of eosin.

    JPEG keeps colour more coarsely than brightness. So fine detail keeps its hue, and turns greyer as often as it
    turns purer. Nuclei are bluer than eosin, or at least greyer with nothing purer to match.
    """
    mean = density.mean(axis=0)
    if unit(mean)[0] >= _PINK or _hue(density[_highest(density[:, 0], 0.02)].mean(axis=0)) > _hue(mean) + _HUE_NOISE:
        return False
    purest, usual, greyest = percentile(density[:, 0] * mean[1] - density[:, 1] * mean[0], [1, 50, 99])
    return bool(greyest - usual < 2 * (usual - purest))


def _hue(density: Floats) -> float:
    """Of one OD, in degrees from magenta towards blue. Adding grey leaves it as it is."""
    red, green, blue = density
    return float(np.degrees(np.arctan2(np.sqrt(3) * (red - blue), 2 * green - red - blue)))


def _has_nuclei(density: Floats, usual: float) -> bool:
    """Whether the pixels of pink tissue that absorb most red hold hematoxylin. `usual` is red in its mean hue."""
    nuclei = density[_highest(density[:, 0], 0.02)].mean(axis=0)
    densest = density[_highest(density[:, 1], 0.1)].mean(axis=0)
    # JPEG turns sharp edges grey, which absorbs red too. But unlike nuclei they are faint, and not the densest.
    may_be_edges = nuclei[0] < 0.25 and unit(densest)[0] < usual + 0.02
    return bool(unit(nuclei)[0] >= (0.42 if may_be_edges else max(0.25, usual + 0.07)))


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
