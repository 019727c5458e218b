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
_NUCLEAR_HUE = np.cos(np.radians(8))
_SHORTEST_FOLD = 4  # blocks; smaller dense spots are common, and would come and go with any change elsewhere
_HUE_BINS = 40  # for each of red's and blue's share of the OD; about 2.5 degrees wide
_DENSITY_BINS = 16  # a factor of 1.35 each, from STAINED up
_RARE_PERCENT = 5  # of the tissue's own points have a rarity above 1


def grow_tissue(blocks: Blocks, foreign: Mask, strokes: Mask, allowed: Mask) -> tuple[Mask, Floats]:
    """The (B, 64) points that lie in tissue, judged against its most typical blocks, and each one's rarity there.

    `foreign` blocks are known not to be tissue, and taint their neighbours; others outside `allowed` do not.
    `strokes` are left out too, but not followed any further, since some are vessels.
    """
    tissue = _typical(blocks.color, among=allowed & ~blocks.spread(foreign | strokes))
    rarity: Floats = np.full(blocks.stained.shape, np.inf, np.float32)
    if not tissue.any():
        return np.zeros_like(blocks.stained), rarity
    red, green, blue = blocks.density
    # Hematoxylin alone can absorb green most, too. Without eosin, brown is DAB: focal, and at times nearly black.
    has_eosin = blocks.mean(green > _PINK * red)[tissue].mean() > _LEAST_PINK
    is_he = has_eosin and np.mean(blocks.color[tissue].argmax(axis=1) == 1) > 0.5
    excused = may_be_dab(blocks.color) & (not is_he)
    unlike_he = ((green < 0.9 * red) | (green < 1.15 * blue)) & is_he
    black = (blocks.density.min(axis=0) > _BLACK) & is_he
    may_be_ink = (blocks.density.max(axis=0) > _PALE) & ~excused[:, np.newaxis]
    floor = np.sort(blocks.density, axis=-1)[..., 5] * ~excused  # each channel's lightest tenth
    bins = _color_bins(blocks.density)
    # A block counts once in each bin, so that a colour must be widespread, not just plentiful, to be usual.
    ranked = np.sort(np.where(blocks.stained, bins, -1), axis=-1)
    once = np.diff(ranked, axis=-1, prepend=np.int32(-1)) > 0

    is_windowed = len(blocks.where) > 1
    as_dark_as_ink = _as_dark_as_ink(blocks, foreign)
    foreign = foreign | blocks.extensive(blocks.mean(black) > 0.25)
    for _ in range(2):  # the second time, against all that the first admitted
        tissue &= ~blocks.spread(foreign)
        if not tissue.any():
            break
        usual = _prevalence(ranked[once & tissue[:, np.newaxis]]).take(bins)
        rarity = np.percentile(usual[tissue][blocks.stained[tissue]][::7], _RARE_PERCENT) / usual * may_be_ink
        is_rare = rarity > 1
        rare, strange = blocks.mean(is_rare), blocks.mean(is_rare & unlike_he)
        # Dense tissue, such as epidermis, has few light points too. Usual colours earn it more room.
        usual_floor = np.percentile(floor[:, tissue], 90, axis=1, keepdims=True)
        veiled = (floor > np.where(rare > 0.08, 1.2, 1.6) * (usual_floor + STAINED)).any(axis=0)
        odd = blocks.extensive(veiled | (rare > 0.4) | (strange > 0.2))
        if odd.any() and (tissue & ~odd).any():
            crowded = _crowded_nuclei(blocks, tissue & ~odd)
            odd, rare = odd & ~crowded, rare * ~crowded
        foreign |= blocks.extensive(odd, 1 if is_windowed else _SHORTEST_FOLD) | (strange > 0.5)
        # What is as dark as the ink, but in H&E's hues, is only under it if it is joined to it.
        foreign |= blocks.mean(as_dark_as_ink & is_rare & unlike_he) > 0.15
        foreign = blocks.joined(foreign, blocks.mean(as_dark_as_ink & is_rare) > 0.15, steps=100)
        foreign = blocks.joined(foreign, rare > 0.22, steps=8)  # into the fainter parts of a stroke or fold
        tissue = allowed & ~blocks.spread(foreign | strokes)
    clear = (allowed & tissue.any())[:, np.newaxis] & ~blocks.near(foreign | strokes)
    return clear, np.where(black, np.inf, rarity)


def _crowded_nuclei(blocks: Blocks, tissue: Mask) -> Mask:
    """Blocks that are dense only because nuclei fill them, as in a lymphoid follicle.

    They have the hue of the nuclei elsewhere, and no darker points, while folds and ink darken nuclei too.
    """
    points = blocks.density[:, tissue].reshape(3, -1)[:, ::5]
    nuclei = points[:, points[0] >= np.percentile(points[0], 98)].mean(axis=1)
    alike = unit(blocks.color) @ unit(nuclei) > _NUCLEAR_HUE
    darker = blocks.mean(blocks.density.sum(axis=0) > 1.35 * nuclei.sum()) > 0.1
    detail = blocks.mean(blocks.coarse)
    crowded: Mask = alike & ~darker & (detail > 0.6 * np.median(detail[tissue]))
    return crowded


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


def _prevalence(bins: NDArray[np.int32]) -> Floats:
    """How often each bin, or one beside it, occurs; never quite 0."""
    counts = np.bincount(bins, minlength=_HUE_BINS**2 * _DENSITY_BINS).astype(np.float32)
    counts = counts.reshape(_HUE_BINS, _HUE_BINS, _DENSITY_BINS)
    for axis in range(3):
        counts = counts + np.roll(counts, 1, axis) + np.roll(counts, -1, axis)
    return np.maximum(counts, 0.5)
