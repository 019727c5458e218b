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

from stainsvc.base.arrays import Floats, Mask, Triple
from stainsvc.color.stains import DAB, HEMATOXYLIN, unit
from stainsvc.color.tissue import chroma
from stainsvc.slides.blocks import STAINED, Blocks, find_blocks, stained_points
from stainsvc.slides.points import Points


class Label(IntEnum):
    UNSCANNED = 0
    GLASS = 1
    TISSUE = 2
    BLURRED = 3
    """Tissue that is out of focus. Its colours still count."""
    WASH = 4
    """Coloured like tissue but with no texture at all: far out of focus, or fluid."""
    INK = 5
    LEFT_OUT = 6
    """Folds, dust, coverslip edges, and the tissue right beside these and beside ink."""


_PALE, _DENSE, _BLACK = 0.5, 0.35, 2.1  # OD
_SMOOTH, _FLAT = 0.03, 0.008  # coarse detail relative to the light absorbed; tissue has 0.1 and more
_BLURRED = 0.2  # fine over coarse detail: 1/9 for a perfectly smooth image, 0.3 to 1 in focus
_GREY = 0.15  # chroma
_ACROSS_H_DAB = unit(np.cross(HEMATOXYLIN, DAB))
_HUE_BINS = 40  # for each of red's and blue's share of the OD; about 2.5 degrees wide
_DENSITY_BINS = 16  # a factor of 1.35 each, from STAINED up
_RARE_PERCENT = 5  # of the tissue's own points have a rarity above 1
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
    tissue, rarity = _grow_tissue(blocks, foreign, allowed=~grey)

    alien = blocks.mean(rarity > _ALIEN) > 0.5
    labels = np.full(len(tissue), Label.LEFT_OUT, np.uint8)
    labels[tissue] = Label.TISSUE
    labels[tissue & (smooth | (blocks.mean(blocks.fine) < _BLURRED * blocks.mean(blocks.coarse)))] = Label.BLURRED
    dense = blocks.color.max(axis=-1) > _DENSE
    labels[wash & dense] = Label.WASH
    labels[green_ink | (~tissue & dense & (alien | (wash & grey)))] = Label.INK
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
    like_he: Mask = (green > 1.03 * np.maximum(red, blue)) & (green < 1.8)
    return like_he & bool(smooth.mean() > 0.8 and like_he.mean() > 0.6)


def _grey_debris(blocks: Blocks, smooth: Mask) -> Mask:
    """Dust, shadows, edges and black ink; but nothing in a greyscale picture, where tissue is grey too."""
    grey = blocks.mean(chroma(np.moveaxis(blocks.density, 0, -1)) < _GREY) > 0.7
    textured = ~smooth
    is_greyscale = np.count_nonzero(grey & textured) > max(0.8 * textured.sum(), 0.1 * blocks.where.size)
    return grey & (not is_greyscale)


def _grow_tissue(blocks: Blocks, foreign: Mask, allowed: Mask) -> tuple[Mask, Floats]:
    """The tissue blocks, judged against the most typical ones, and each point's rarity among them."""
    tissue = _typical(blocks.color, among=allowed & ~blocks.spread(foreign))
    rarity: Floats = np.full(blocks.stained.shape, np.inf)
    if not tissue.any():
        return tissue, rarity
    is_he = np.mean(blocks.color[tissue].argmax(axis=1) == 1) > 0.5
    # DAB is focal and can be nearly black, so on other slides than H&E neither counts against a block.
    on_plane = np.abs(unit(blocks.color) @ _ACROSS_H_DAB) < 0.12
    excused = on_plane & (blocks.color[:, 2] > 0.8 * blocks.color[:, 0]) & (not is_he)
    black = (blocks.density.min(axis=0) > _BLACK) & is_he
    foreign = foreign | blocks.extensive(blocks.mean(black) > 0.25)
    may_be_ink = (blocks.density.max(axis=0) > _PALE) & ~excused[:, np.newaxis]
    floor = np.partition(blocks.density, 5, axis=-1)[..., 5]
    bins = _color_bins(blocks.density)
    for _ in range(2):
        tissue &= ~blocks.spread(foreign)
        if not tissue.any():
            break
        rarity = _rarity(bins, blocks.stained & tissue[:, np.newaxis]) * may_be_ink
        usual_floor = np.percentile(floor[:, tissue], 90, axis=1, keepdims=True)
        rare = blocks.mean(rarity > 1)
        # Dense tissue, such as epidermis, has few light points too. Its usual colours earn it more room.
        highest_floor = np.where(rare > 0.08, 1.2, 1.6) * (usual_floor + 0.125)
        veiled = (floor > highest_floor).any(axis=0) & ~excused
        foreign |= blocks.extensive(veiled | (rare > 0.3))
        tissue = allowed & ~blocks.spread(foreign)
    return tissue, np.where(black, np.inf, rarity)


def _typical(color: Floats, among: Mask) -> Mask:
    """Those of `among` that are not unusually far from their median colour."""
    if not among.any():
        return among
    features = np.column_stack([10 * unit(color), np.log(np.linalg.norm(color, axis=-1))])
    distance = np.linalg.norm(features - np.median(features[among], axis=0), axis=-1)
    typical: Mask = among & (distance <= np.percentile(distance[among], 85))
    return typical


def _color_bins(density: Floats) -> NDArray[np.int32]:
    """Each point's cell in a histogram over hue and density."""
    total = np.maximum(density.sum(axis=0), STAINED)
    red, blue = np.clip(density[::2] / total * _HUE_BINS + 2, 0, _HUE_BINS - 1).astype(np.int32)
    depth = np.minimum(np.log(total / STAINED) / 0.3, _DENSITY_BINS - 1).astype(np.int32)
    bins: NDArray[np.int32] = (red * _HUE_BINS + blue) * _DENSITY_BINS + depth
    return bins


def _rarity(bins: NDArray[np.int32], reference: Mask) -> Floats:
    """How many times less widespread each point's colour is than the reference points' rare ones."""
    # A block counts once in each cell, so that a colour must be widespread, not just plentiful, to be usual.
    ranked = np.sort(np.where(reference, bins, -1), axis=-1)
    once = ranked[np.diff(ranked, axis=-1, prepend=-1) > 0]
    counts = np.bincount(once, minlength=_HUE_BINS**2 * _DENSITY_BINS).astype(np.float32)
    counts = counts.reshape(_HUE_BINS, _HUE_BINS, _DENSITY_BINS)
    for axis in range(3):
        counts = counts + np.roll(counts, 1, axis) + np.roll(counts, -1, axis)
    usual = counts.take(bins)
    rarity: Floats = np.percentile(usual[reference][::3], _RARE_PERCENT) / np.maximum(usual, 0.5)
    return rarity
