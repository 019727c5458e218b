"""Restained copies: the same tissue in several known looks, which a perfect method would make identical.

Matching each picture's mean colour wins on a cohort's spread by construction. It does not win here, since copies are
compared pixel by pixel. Half of the looks follow Beer and Lambert's law, and half are what scanners do, which does not.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from stainsvc.base.arrays import Floats, Pixels, Triple, to_levels
from stainsvc.base.errors import UsageError
from stainsvc.color.density import from_density, to_density
from stainsvc.color.lab import to_lab
from stainsvc.color.stains import DAB, HEMATOXYLIN, concentrations, unit
from stainsvc.color.tissue import Stain
from stainsvc.evaluation.tissue import tissue_places
from stainsvc.qc.structure import structure_kept
from stainsvc.slides.sample import Sample, sample_slide
from stainsvc.slides.slide import open_slide

_SCANNED_EOSIN = unit(np.array([0.15, 0.9, 0.4]))  # with the textbook's, less eosin would leave tissue yellow


class Restaining(NamedTuple):
    gains: tuple[float, float] = (1, 1)
    """Of hematoxylin, and of eosin or DAB."""
    hues: tuple[Triple, Triple] = ((0, 0, 0), (0, 0, 0))
    """Added to their unit vectors of optical density."""
    gamma: float = 1
    saturation: float = 1
    light: Triple = (1, 1, 1)

    def apply(self, rgb: Pixels, sample: Sample) -> Pixels:
        """Stains are told apart by fixed vectors, so that no method's own estimate is favoured."""
        stains = np.array([HEMATOXYLIN, DAB if sample.stain is Stain.DAB else _SCANNED_EOSIN])
        density = to_density(rgb.reshape(-1, 3), sample.glass)
        change = unit(np.maximum(stains + self.hues, 0)) * np.array(self.gains)[:, np.newaxis] - stains
        amounts = concentrations(density, stains)
        # What the two stains leave unexplained is stain too, and fades with them.
        rest = (density - amounts @ stains) * (np.mean(self.gains) - 1)
        levels = 255 * (from_density(density + amounts @ change + rest, sample.glass) / 255) ** self.gamma
        grey = levels.mean(axis=1, keepdims=True)
        return to_levels((grey + self.saturation * (levels - grey)) * self.light).reshape(rgb.shape)


RESTAININGS = {
    "more hematoxylin": Restaining(gains=(1.35, 0.7)),
    "more eosin": Restaining(gains=(0.7, 1.35)),
    "faded": Restaining(gains=(0.55, 0.65)),
    "other dyes": Restaining(hues=((-0.1, 0.08, 0.08), (0.05, 0, 0.2))),
    "dark scanner": Restaining(gamma=1.35, light=(0.94, 0.95, 0.98)),
    "vivid scanner": Restaining(saturation=1.35, gamma=1.1),
    "dull, warm scanner": Restaining(saturation=0.75, gamma=0.85, light=(1, 0.97, 0.92)),
    "other lab and scanner": Restaining((1.15, 0.85), ((0.08, -0.04, -0.08), (0.1, 0, 0)), 1.15, 1.15, (0.96, 0.98, 1)),
}


class Agreement(NamedTuple):
    distance: float
    """In CIELAB, between the same tissue pixel in two copies: the mean over all pixels and pairs of copies."""
    structure: float
    """Kept from each copy to its result."""
    contrast: float
    """In CIELAB, of a result's tissue pixels from their mean. Washing pictures out lowers it with the distance."""
    by_restaining: dict[str, float]
    """Each copy's distance from the original, both normalized."""


@dataclass(frozen=True, eq=False)
class Copies:
    pictures: dict[str, Pixels]
    """The original first."""
    tissue: NDArray[np.intp]

    @classmethod
    def of(cls, rgb: Pixels) -> Self:
        """From an (H, W, 3) picture, best of 500 to 1000 pixels a side."""
        with open_slide(rgb) as slide:
            sample = sample_slide(slide)
        if not sample.has_tissue:
            raise UsageError("A picture without tissue cannot be restained.")
        restained = {name: restaining.apply(rgb, sample) for name, restaining in RESTAININGS.items()}
        return cls({"original": rgb} | restained, tissue_places(rgb.reshape(-1, 3), sample.glass))

    def agreement(self, normalize: Callable[[Pixels], Pixels]) -> Agreement:
        """`normalize` is given each copy alone: it fits to that picture, and returns it normalized."""
        results = [normalize(picture) for picture in self.pictures.values()]
        colors = [to_lab(result.reshape(-1, 3)[self.tissue]) for result in results]
        return Agreement(
            distance=float(np.mean([_apart(*pair) for pair in combinations(colors, 2)])),
            structure=float(np.mean(list(map(structure_kept, self.pictures.values(), results)))),
            contrast=float(np.mean([_apart(each, each.mean(axis=0)) for each in colors])),
            by_restaining={name: _apart(colors[0], each) for name, each in zip(RESTAININGS, colors[1:], strict=True)},
        )


def _apart(first: Floats, second: Floats) -> float:
    return float(np.linalg.norm(first - second, axis=1).mean())
