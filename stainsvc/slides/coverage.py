"""How much of a slide is tissue, ink, blur or dust."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from stainsvc.base.arrays import Pixels
from stainsvc.color.density import to_density
from stainsvc.color.quantiles import percentile
from stainsvc.color.tissue import brown_share
from stainsvc.slides.labels import Label, may_be_tissue
from stainsvc.slides.points import Points, count_points, widened
from stainsvc.slides.survey import Survey

_DUST_SQUARE, _FEWEST_SQUARES = 8, 16  # blocks a side, or a whole window
_PATTERN = 1.25  # levels of coarse detail beyond noise; scanned glass has up to 1


@dataclass(frozen=True, kw_only=True)
class Coverage:
    """What a slide shows, as shares from 0 to 1."""

    scanned: float
    """Of the whole area."""
    tissue: float
    """Of the scanned area."""
    ink: float
    """Of all that is not glass."""
    left_out: float
    """Of all that is not glass: folds, dust and edges."""
    blur: float
    """Of the tissue."""
    dark_field: bool
    """It is fluorescence, or mostly black. Such a slide has no tissue, ink or glass to measure."""
    brown: float = 0
    """Of all that is not glass, since much of it may be left out of the tissue: DAB or pigment."""
    dust: float = 0
    """Of the bare glass. As much is likely to lie on the tissue, where it can pass for nuclei."""
    textured: float = 0
    """Of the scanned area, where no tissue was found: what has a pattern all the same, as faint tissue has."""


def measure_coverage(survey: Survey, labels: NDArray[np.uint8], stained: Pixels, *, dark_field: bool) -> Coverage:
    """`stained` is a fair sample of all that is not glass."""
    counts = [int(np.count_nonzero(labels == label)) for label in Label]
    fitted = counts[Label.TISSUE] + counts[Label.BLURRED]
    marked = max(sum(counts[Label.TISSUE :]), 1)
    scanned = labels.size - counts[Label.UNSCANNED] + survey.blank_points
    return Coverage(
        scanned=scanned / survey.all_points,
        tissue=(fitted + counts[Label.DOUBTED]) / max(scanned, 1),
        ink=counts[Label.INK] / marked,
        left_out=counts[Label.LEFT_OUT] / marked,
        blur=(counts[Label.BLURRED] + counts[Label.WASH]) / max(fitted + counts[Label.WASH], 1),
        dark_field=dark_field,
        brown=brown_share(to_density(stained, survey.glass)),
        dust=_dust_share(labels, survey.blank_points),
        textured=0 if fitted else _textured_share(survey.points),
    )


def _dust_share(labels: NDArray[np.uint8], blank_points: int) -> float:
    """The median over squares of bare glass, since dust lies all over and a pen stroke does not."""
    is_bare = (count_points(may_be_tissue(labels)) == 0) & (count_points(labels == Label.GLASS) > 0)
    specks = count_points((labels == Label.INK) | (labels == Label.LEFT_OUT)) / labels.shape[-1]
    is_bare &= ~widened((specks > 0.9) | (count_points(labels == Label.WASH) > 0), 2)  # the fringe of ink or blur
    if not is_bare.any():
        return 0
    sums = np.stack([is_bare, specks * is_bare])
    for axis in (2, 3):
        sums = np.add.reduceat(sums, np.arange(0, sums.shape[axis], _DUST_SQUARE), axis)
    bare, dusty = sums[:, sums[0] > _DUST_SQUARE]
    shares = np.append(dusty / bare, np.zeros(blank_points // labels[0].size))
    return float(percentile(shares, 50)) if len(shares) >= _FEWEST_SQUARES else 0


def _textured_share(points: Points) -> float:
    """Noise is as strong at any reach, whereas a pattern of cells is stronger at the longer one."""
    whole = points.scanned.all(axis=-1)
    coarse, fine = points.coarse[whole].mean(axis=-1), points.fine[whole].mean(axis=-1)
    return int(np.count_nonzero(coarse**2 - fine**2 > _PATTERN**2)) / max(len(coarse), 1)
