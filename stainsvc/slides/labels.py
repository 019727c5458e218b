"""Deciding which points are tissue, so that ink, folds, dust and coverslip edges do not steer a fit.

Pens come in every colour, H&E's included, so no list of colours can do it. Instead a block is foreign if:

- it is green, grey or black, as no stain is;
- it is smooth, as ink on bare glass is and tissue is not;
- many of its colours are rare in the rest of this slide's tissue; or
- even its lightest points are dark, as under translucent ink and in a fold.

A nucleus can look like any of these, but it is small, while strokes and folds run on.
"""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from stainsvc.base.arrays import Mask, Triple
from stainsvc.color.tissue import chroma
from stainsvc.slides.blocks import Blocks, find_blocks, stained_points
from stainsvc.slides.outliers import grow_tissue
from stainsvc.slides.points import Points


class Label(IntEnum):
    UNSCANNED = 0
    GLASS = 1
    TISSUE = 2
    BLURRED = 3
    """Tissue that is out of focus. Its colours still count."""
    WASH = 4
    """Coloured like tissue, but too smooth to be told from ink: far out of focus, or fluid."""
    INK = 5
    LEFT_OUT = 6
    """Folds, dust, coverslip edges, and the tissue right beside these and beside ink."""


_DENSE = 0.35  # the OD from which hue means something
_SMOOTH, _FLAT = 0.03, 0.008  # coarse detail relative to the light absorbed; tissue has 0.1 and more
_BLURRED = 0.2  # fine over coarse detail: 1/9 for a perfectly smooth image, 0.3 to 1 in focus
_GREY = 0.15  # chroma
_ALIEN = 16  # the rarity of a colour that the tissue all but lacks


def label_points(points: Points, glass: Triple) -> NDArray[np.uint8]:
    """A `Label` for each point."""
    stained = stained_points(points, glass)
    labels = np.where(stained, np.uint8(Label.LEFT_OUT), points.scanned.astype(np.uint8))
    blocks = find_blocks(points, stained, glass)
    if blocks.where.any():
        labels[blocks.where] = np.where(blocks.stained, _label_blocks(blocks), labels[blocks.where])
    return labels


def is_tissue(labels: NDArray[np.uint8]) -> Mask:
    tissue: Mask = (labels == Label.TISSUE) | (labels == Label.BLURRED)
    return tissue


def _label_blocks(blocks: Blocks) -> NDArray[np.uint8]:
    """(B, 64) labels, of which only those of stained points mean anything."""
    red, green, blue = blocks.density
    green_ink = blocks.mean((green < 0.85 * np.minimum(red, blue)) & (np.maximum(red, blue) > _DENSE)) > 0.15
    smooth = _smooth(blocks)
    wash = blocks.extensive(smooth) & ~_blurred_throughout(blocks, smooth)
    grey = _grey_debris(blocks, smooth)
    foreign = green_ink | wash | blocks.extensive(grey)
    tissue, rarity = grow_tissue(blocks, foreign, allowed=~grey)

    if np.count_nonzero(tissue) < 0.05 * np.count_nonzero(foreign):  # only the ragged edges of a stroke
        tissue, rarity = np.zeros_like(tissue), np.full_like(rarity, np.inf)
    dense = blocks.color.max(axis=-1) > _DENSE
    ink = green_ink | (~tissue & dense & ((blocks.mean(rarity > _ALIEN) > 0.5) | blocks.extensive(grey)))
    blurred = smooth | (blocks.mean(blocks.fine) < _BLURRED * blocks.mean(blocks.coarse))
    labels = np.select(
        [ink, tissue & blurred, tissue, blurred & ~grey & ~blocks.spread(ink)],
        [Label.INK, Label.BLURRED, Label.TISSUE, Label.WASH],
        Label.LEFT_OUT,
    ).astype(np.uint8)
    speck = (rarity > _ALIEN) & tissue[:, np.newaxis]
    return np.where(speck, np.uint8(Label.LEFT_OUT), labels[:, np.newaxis])


def _smooth(blocks: Blocks) -> Mask:
    """Blocks with little texture overall, or none at all in some part."""
    slight = blocks.coarse <= _SMOOTH * blocks.absorbed + 0.5
    none = (blocks.coarse <= _FLAT * blocks.absorbed + 0.5) & (blocks.fine <= 1)
    return (blocks.mean(slight) > 0.6) | (blocks.mean(none) > 0.2)


def _blurred_throughout(blocks: Blocks, smooth: Mask) -> Mask:
    """Where nearly nothing has texture and most is coloured like H&E, that much is tissue out of focus."""
    red, green, blue = blocks.color.T
    like_he: Mask = (green > red) & (green > 1.2 * blue) & (green < 1.6)
    return like_he & bool(smooth.mean() > 0.8 and like_he.mean() > 0.6)


def _grey_debris(blocks: Blocks, smooth: Mask) -> Mask:
    """Dust, shadows, edges and black ink; but nothing in a greyscale picture, where tissue is grey too."""
    grey = blocks.mean(chroma(np.moveaxis(blocks.density, 0, -1)) < _GREY) > 0.7
    textured = ~smooth
    is_greyscale = np.count_nonzero(grey & textured) > max(0.8 * textured.sum(), 0.1 * blocks.where.size)
    return grey & (not is_greyscale)
