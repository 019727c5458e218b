"""A quick look at one patch in memory: its glass and a few thousand stained pixels, and nothing about ink or blur."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from stainsvc.base.arrays import Pixels, Triple, as_triple
from stainsvc.slides.blocks import STAINED
from stainsvc.slides.glass import GAP_TINT, STRONG_TINT, tint
from stainsvc.slides.overview import Overview
from stainsvc.slides.sample import Coverage, Sample

GLANCE_PIXELS = 2048

_LEAST_TISSUE = 0.03  # of the pixels; less is too few to fit
_BAND = 10  # levels below the lightest, in which glass lies with its noise
_DARKEST_GLASS = 160  # levels; without a look at texture, anything darker may as well be tissue
_USUAL_GLASS = 240.0
_NO_OVERVIEW = Overview(np.zeros((1, 1, 3), np.uint8), np.zeros((0, 5), np.float32))


@lru_cache(maxsize=16)
def scattered(count: int) -> NDArray[np.intp]:
    """Up to `GLANCE_PIXELS` of `count` positions, one from each equal stretch, shuffled."""
    random, picks = np.random.RandomState(0), min(count, GLANCE_PIXELS)
    edges = np.arange(picks + 1) * count // max(picks, 1)
    return random.permutation(random.randint(edges[:-1], edges[1:], dtype=np.intp))


def glance(pixels: Pixels, picture: Pixels | None = None) -> Sample:
    """From a patch's (N, 3) `scattered` pixels. A method that needs texture also needs the whole `picture`."""
    planes = np.ascontiguousarray(pixels.T)
    glass, glass_pixels = _find_glass(planes)
    lightest = np.array([[math.ceil(level * math.exp(-STAINED))] for level in glass], np.uint8)
    tissue = planes.compress((planes < lightest).any(axis=0), axis=1).T
    share = len(tissue) / len(pixels)
    return Sample(
        pixels=tissue if share >= _LEAST_TISSUE else tissue[:0],
        glass=glass,
        glass_pixels=glass_pixels,
        pixel_size=None,
        coverage=Coverage(scanned=1, tissue=share, ink=0, left_out=0, blur=0, dark_field=False),
        patches=() if picture is None else (picture,),
        overview=_NO_OVERVIEW,
        picture=picture,
    )


def _find_glass(planes: Pixels) -> tuple[Triple, Pixels]:
    """The lightest pixels are glass if they pile up at a neutral colour. A larger pile may be more tinted."""
    green = planes[1]  # which every stain absorbs
    top = int(np.searchsorted(np.bincount(green).cumsum(), 0.995 * len(green)))
    pile = planes.compress(green >= max(top - _BAND, 0), axis=1)
    color, share = as_triple(pile.mean(axis=1).round(1)), pile.shape[1] / len(green)
    if min(color) >= _DARKEST_GLASS and share >= 0.02 and tint(color) <= (STRONG_TINT if share > 0.5 else GAP_TINT):
        return color, pile.T
    assumed = max(_USUAL_GLASS, *color)
    return (assumed, assumed, assumed), pile.T[:0]
