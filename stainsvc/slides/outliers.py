"""Finding the blocks that do not belong with the rest of a slide's own tissue: translucent ink, and folds."""

import numpy as np
from numpy.typing import NDArray

from stainsvc.base.arrays import Floats, Mask
from stainsvc.color.stains import DAB, HEMATOXYLIN, unit
from stainsvc.color.tissue import chroma
from stainsvc.slides.blocks import STAINED, Blocks

_PALE = 0.5  # OD; ink over tissue is never paler
_BLACK = 2.1  # OD, in every channel
_PINK = 1.25  # green's OD over red's, above which a point holds more than hematoxylin
_LEAST_PINK = 0.1  # of the points of tissue that has eosin; JPEG turns less of hematoxylin alone pink
_ACROSS_H_DAB = unit(np.cross(HEMATOXYLIN, DAB))
_HUE_BINS = 40  # for each of red's and blue's share of the OD; about 2.5 degrees wide
_DENSITY_BINS = 16  # a factor of 1.35 each, from STAINED up
_RARE_PERCENT = 5  # of the tissue's own points have a rarity above 1


def grow_tissue(blocks: Blocks, foreign: Mask, allowed: Mask) -> tuple[Mask, Floats]:
    """The tissue blocks, judged against the most typical ones, and each point's rarity among them.

    `foreign` blocks are known not to be tissue, and taint their neighbours; others outside `allowed` do not.
    """
    tissue = _typical(blocks.color, among=allowed & ~blocks.spread(foreign))
    rarity: Floats = np.full(blocks.stained.shape, np.inf)
    if not tissue.any():
        return tissue, rarity
    red, green, blue = blocks.density
    # Hematoxylin alone can absorb green most, too. Without eosin, brown is DAB: focal, and at times nearly black.
    has_eosin = blocks.mean(green > _PINK * red)[tissue].mean() > _LEAST_PINK
    is_he = has_eosin and np.mean(blocks.color[tissue].argmax(axis=1) == 1) > 0.5
    excused = may_be_dab(blocks.color) & (not is_he)
    unlike_he = ((green < 0.9 * red) | (green < 1.15 * blue)) & is_he
    black = (blocks.density.min(axis=0) > _BLACK) & is_he
    may_be_ink = (blocks.density.max(axis=0) > _PALE) & ~excused[:, np.newaxis]
    floor = np.partition(blocks.density, 5, axis=-1)[..., 5] * ~excused  # each channel's lightest tenth
    bins = _color_bins(blocks.density)

    as_dark_as_ink = _as_dark_as_ink(blocks, foreign)
    foreign = foreign | blocks.extensive(blocks.mean(black) > 0.25)
    for _ in range(2):  # the second time, against all that the first admitted
        tissue &= ~blocks.spread(foreign)
        if not tissue.any():
            break
        rarity = _rarity(bins, blocks.stained & tissue[:, np.newaxis]) * may_be_ink
        rare, strange = blocks.mean(rarity > 1), blocks.mean((rarity > 1) & unlike_he)
        # Dense tissue, such as epidermis, has few light points too. Usual colours earn it more room.
        usual_floor = np.percentile(floor[:, tissue], 90, axis=1, keepdims=True)
        veiled = (floor > np.where(rare > 0.08, 1.2, 1.6) * (usual_floor + STAINED)).any(axis=0)
        foreign |= blocks.extensive(veiled | (rare > 0.4) | (strange > 0.2)) | (strange > 0.5)
        foreign |= blocks.mean(as_dark_as_ink & (rarity > 1)) > 0.15
        for _ in range(8 if foreign.any() else 0):  # follow a stroke or fold into its fainter parts
            foreign |= blocks.spread(foreign) & (rare > 0.22)
        tissue = allowed & ~blocks.spread(foreign)
    return tissue, np.where(black, np.inf, rarity)


def _as_dark_as_ink(blocks: Blocks, foreign: Mask) -> Mask:
    """Vivid ink that is plain to see on glass also darkens all the tissue under it, by at least its own density."""
    inks = blocks.color[foreign & (blocks.color.max(axis=1) > 2 * _PALE) & (chroma(blocks.color) > 0.7)]
    if len(inks) < 8:
        return np.zeros_like(blocks.stained)
    covered: Mask = (blocks.density > 0.85 * np.median(inks, axis=0)[:, np.newaxis, np.newaxis]).all(axis=0)
    return covered


def may_be_dab(color: Floats) -> Mask:
    """Whether each (B, 3) OD could be DAB, alone or over hematoxylin."""
    brownish: Mask = (np.abs(unit(color) @ _ACROSS_H_DAB) < 0.12) & (color[:, 2] > 0.8 * color[:, 0])
    return brownish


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
