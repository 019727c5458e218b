"""Batches to train on. With one seed, every arm gets the same crops in the same order."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from stainsvc.base.arrays import Pixels
from stainsvc.color.density import to_density
from stainsvc.color.jitter import Jitter, apply_jitters
from stainsvc.evaluation.segmentation.labelled import Labelled
from stainsvc.evaluation.segmentation.settings import Regimen
from stainsvc.learning.balancing import DomainBalancedSampler
from stainsvc.methods.augmentation import draw_change
from stainsvc.methods.augmenter import Augmenter
from stainsvc.methods.patches import apply_once
from stainsvc.slides.blocks import STAINED
from stainsvc.slides.geometry import ceil_div
from stainsvc.slides.glance import scattered

_PATCH_SIDE, _LEAST_PATCH_SIDE = 256, 32
_MOST_PATCHES = 1000


class Crops(NamedTuple):
    rgb: Pixels
    cover: Pixels
    sites: list[int]


def draw_crops(images: Sequence[Labelled], regimen: Regimen, augmenter: Augmenter | None, seed: int) -> Iterator[Crops]:
    """One batch for each step, turned and mirrored at random, in which all sites weigh the same."""
    random, side = np.random.default_rng([seed, 0, 1]), regimen.side
    sites = np.unique([image.site for image in images], return_inverse=True)[1].tolist()
    recoloring = _Recoloring(augmenter, images, seed) if augmenter else None

    def crop(index: int) -> list[Pixels]:
        image = images[index]
        y, x, turns, mirrored = random.integers([*(length - side + 1 for length in image.cover.shape), 4, 2])
        planes = (plane[y : y + side, x : x + side] for plane in (image.rgb, image.cover))
        return [np.rot90(plane, turns)[:: -1 if mirrored else 1] for plane in planes]

    for indices in DomainBalancedSampler(sites, regimen.batch, batches=regimen.steps, seed=seed):
        rgb, cover = (np.ascontiguousarray(planes) for planes in zip(*map(crop, indices), strict=True))
        yield Crops(recoloring(rgb, indices) if recoloring else rgb, cover, [sites[each] for each in indices])


def tissue_patches(images: Sequence[Labelled], shrink: int) -> Pixels:
    """For an augmenter to measure: up to 1,000 squares, of 256 pixels before shrinking, that are not bare glass."""
    side = min(max(_PATCH_SIDE // shrink, _LEAST_PATCH_SIDE), *(min(image.cover.shape) for image in images))
    squares = [
        (image, image.rgb[y : y + side, x : x + side])
        for image in images
        for y, x in product(*(range(0, length - side + 1, side) for length in image.cover.shape))
    ]
    chosen = squares[:: ceil_div(len(squares), _MOST_PATCHES)]
    shares = np.array([np.mean(to_density(rgb, image.sample.glass).max(axis=-1) >= STAINED) for image, rgb in chosen])
    return np.stack([chosen[index][1] for index in np.flatnonzero(shares >= shares.max() / 2)])


class _Recoloring:
    """Each crop gets a change that is drawn for its whole image, being too small to tell its own stains or moments."""

    def __init__(self, augmenter: Augmenter, images: Sequence[Labelled], seed: int) -> None:
        self._augmenter, self._random = augmenter, np.random.default_rng([seed, 0, 2])
        self._pixels = [image.rgb.reshape(-1, 3)[scattered(image.cover.size)] for image in images]
        self._fits = [augmenter.fit(image.sample) if augmenter.needs_fit else None for image in images]

    def __call__(self, crops: Pixels, indices: Sequence[int]) -> Pixels:
        changes = [draw_change(self._augmenter, self._random, self._pixels[at], self._fits[at]) for at in indices]
        if len(jitters := [change for change in changes if isinstance(change, Jitter)]) == len(crops):
            return np.reshape(apply_jitters(jitters, crops.reshape(len(crops), -1, 3)), crops.shape)
        return np.stack([apply_once(each, crop) if each else crop for each, crop in zip(changes, crops, strict=True)])
