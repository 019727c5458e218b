"""A quick look at one patch in memory: its glass and a few thousand stained pixels, and nothing about ink or blur."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from stainsvc.base.arrays import Pixels, Triple
from stainsvc.slides.blocks import STAINED
from stainsvc.slides.coverage import Coverage
from stainsvc.slides.glass import BAND, GAP_TINT, STRONG_TINT, USUAL_GLASS, has_tint_up_to
from stainsvc.slides.overview import Overview
from stainsvc.slides.sample import Sample

_PIXELS = 2048

_LEAST_TISSUE = 0.03  # of the pixels; less is too few to fit
_SURE_GLASS = 0.05  # of the pixels; less may be the halos of sharpening, and must not overrule a model's glass
_DARKEST_GLASS = 160  # levels; without a look at texture, anything darker may as well be tissue
_NO_OVERVIEW = Overview(np.zeros((1, 1, 3), np.uint8), np.zeros((0, 5), np.float32))


@lru_cache(maxsize=16)
def scattered(count: int) -> NDArray[np.intp]:
    """Up to 2,048 of `count` positions, one from each equal stretch, shuffled."""
    random, picks = np.random.RandomState(0), min(count, _PIXELS)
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
        glass_pixels=glass_pixels if len(glass_pixels) >= _SURE_GLASS * len(pixels) else glass_pixels[:0],
        pixel_size=None,
        coverage=Coverage(scanned=1, tissue=share, ink=0, left_out=0, blur=0, dark_field=False),
        patches=() if picture is None else (picture,),
        overview=_NO_OVERVIEW,
        picture=picture,
    )


def _find_glass(planes: Pixels) -> tuple[Triple, Pixels]:
    """Glass is the usual colour of the light, neutral pixels. It may be tinted if it is most of the patch.

    Unlike `glass.find_glass`, it needs no pixel's neighbours, and so works on a scattered few.
    """
    brightest, darkest = planes.max(axis=0), planes.min(axis=0)
    for most_tint, least_share in ((GAP_TINT, 0.004), (STRONG_TINT, 0.8)):
        light = (darkest >= _DARKEST_GLASS) & has_tint_up_to(most_tint, brightest, darkest)
        if count := np.count_nonzero(light):
            usual = int(np.bincount(darkest[light]).cumsum().searchsorted(2 * count // 3, "right"))
            shown = planes.compress(light & (darkest >= usual - BAND) & (darkest <= min(usual + BAND, 255)), axis=1)
            if shown.shape[1] >= least_share * len(light):
                red, green, blue = (round(total / shown.shape[1], 1) for total in shown.sum(axis=1).tolist())
                return (red, green, blue), shown.T
    assumed = max(USUAL_GLASS, float(np.bincount(brightest).cumsum().searchsorted(0.995 * len(brightest))))
    return (assumed, assumed, assumed), planes.T[:0]
