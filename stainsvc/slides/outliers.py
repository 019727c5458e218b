"""Finding the blocks that do not belong with the rest of a slide's own tissue: translucent ink, folds and dust."""

import numpy as np
from numpy.typing import NDArray

from stainsvc.base.arrays import Floats, Mask
from stainsvc.color.quantiles import percentile
from stainsvc.color.stains import DAB, HEMATOXYLIN, unit
from stainsvc.color.tissue import chroma, is_brown
from stainsvc.slides.blocks import STAINED, Blocks

_PALE = 0.3  # OD; ink that is any paler, or far paler than the tissue, cannot sway a fit
_BLACK = 2.1  # OD, in every channel
_ACROSS_H_DAB = unit(np.cross(HEMATOXYLIN, DAB))
_NUCLEAR_HUE = np.cos(np.radians(8))
_SHORTEST_FOLD = 4  # blocks; smaller dense spots are common, and would come and go with any change elsewhere
_HUE_BINS = 40  # for each of red's and blue's share of the OD; about 2.5 degrees wide
_DENSITY_BINS = 16  # a factor of 1.35 each, from STAINED up
_BINS = _HUE_BINS**2 * _DENSITY_BINS
_INKED_SHARE = 0.2  # of all the points of a colour; much less, and a vessel would lead on into all the stroma
_ALL_INK = 0.8  # the share from which a block need not even be joined to the ink
_PUREST_NUCLEI = 0.6  # chroma; where they are few, what absorbs most red is dense eosin, which is purer
_SPECK = 8  # a rarity at which a point is left out, but not yet taken for ink
_RARE_PERCENT = 4  # of the tissue's own points, the pale ones aside, have a rarity above 1


def grow_tissue(blocks: Blocks, foreign: Mask, allowed: Mask, doubted: Mask, leads: Mask) -> tuple[Mask, Floats]:
    """The (B, 64) points that lie in tissue, judged against its most typical blocks, and each one's rarity there.

    `foreign` blocks are known not to be tissue, and taint their neighbours; others outside `allowed` do not.
    `doubted` points may be ink, so they do not make a colour usual. Whatever runs on from the blocks of `leads`
    in their colours is left out.
    """
    candidates = allowed & ~blocks.spread(foreign)
    tissue = _typical(blocks.color, among=candidates)
    rarity: Floats = np.full(blocks.stained.shape, np.inf, np.float32)
    if not tissue.any():
        return np.zeros_like(blocks.stained), rarity
    red, green, blue = blocks.density
    # Without eosin, brown is DAB: focal, and at times nearly black.
    is_he = blocks.looks_like_he(candidates)
    excused = may_be_dab(blocks.color) & (not is_he)
    unlike_he = ((green < 0.9 * red) | (green < 1.15 * blue)) & is_he
    black = (blocks.density.min(axis=0) > _BLACK) & is_he
    dab = np.zeros_like(black) if is_he else excused[:, np.newaxis] | is_brown(np.moveaxis(blocks.density, 0, -1))
    pale = max(_PALE, 0.4 * float(percentile(blocks.color[tissue].max(axis=-1), 50)))
    may_be_ink = (blocks.density.max(axis=0) > pale) & ~dab
    floor = np.sort(blocks.density, axis=-1)[..., 5] * ~excused  # each channel's lightest tenth
    bins = _color_bins(blocks.density)
    # A block counts once in each bin, so that a colour must be widespread, not just plentiful, to be usual.
    trusted = blocks.stained & ~doubted
    ranked = np.sort(np.where(trusted, bins.astype(np.int32), -1), axis=-1)
    once = np.diff(ranked, axis=-1, prepend=np.int32(-1)) > 0

    if blocks.is_windowed and foreign.any():  # a window's edge can cut off a piece of a stroke, too small to tell
        foreign = foreign | (_inked(blocks, foreign, bins, dab) > _ALL_INK)
    foreign = sure = foreign | blocks.extensive(blocks.mean(black) > 0.25)
    for _ in range(2):  # the second time, against all that the first admitted
        tissue &= ~blocks.spread(foreign)
        witnesses = trusted & may_be_ink & tissue[:, np.newaxis]
        if not tissue.any():
            break
        usual = _prevalence(ranked[once & tissue[:, np.newaxis]]).take(bins)
        least_usual = percentile(usual[witnesses][::7], _RARE_PERCENT) if witnesses.any() else 0
        rarity = float(least_usual) / usual * may_be_ink
        is_rare = rarity > 1
        rare, strange = blocks.mean(is_rare), blocks.mean(is_rare & unlike_he)
        # Dense tissue, such as epidermis, has few light points too. Usual colours earn it more room.
        usual_floor = percentile(floor[:, tissue].T, 90)[:, np.newaxis]
        veiled = (floor > np.where(rare > 0.08, 1.2, 1.6) * (usual_floor + STAINED)).any(axis=0)
        # Ink dulls detail, so rich detail earns more room too.
        richness = np.maximum(blocks.detail / max(float(percentile(blocks.detail[tissue], 50)), 1), 1)
        odd = blocks.extensive(veiled | (rare > 0.4 * richness**2) | (strange > 0.2))
        if odd.any() and (tissue & ~odd).any():
            odd &= ~_crowded_nuclei(blocks, tissue & ~odd)
        foreign = foreign | blocks.extensive(odd, 1 if blocks.is_windowed else _SHORTEST_FOLD) | (strange > 0.5)
        sure = sure | (foreign & (veiled | (strange > 0.2)))
        tissue = allowed & ~blocks.spread(foreign)
    # Blocks that are merely rare may be a capsule or necrosis, all of which would come and go if it were followed.
    followed = _followed(blocks, sure | leads, bins, spared=dab, bridges=blocks.mean(doubted) > 0.7)
    left_out = foreign | (followed & ~leads)
    # A stroke's ragged rim is left out with it, unless tissue lies beyond: there its colours give it away.
    by_tissue = ~left_out & blocks.spread(tissue & ~blocks.spread(left_out))
    clear = (allowed & tissue.any())[:, np.newaxis] & (by_tissue[:, np.newaxis] | ~blocks.near(left_out))
    if is_he and witnesses.any():
        rarity = np.maximum(rarity, _greyness(blocks, witnesses) * may_be_ink)
    return clear, np.where(black, np.inf, rarity)


def _greyness(blocks: Blocks, witnesses: Mask) -> Floats:
    """As a rarity: how much greyer each point is than the nuclei. Specks of dust can be too many to be rare."""
    chromas, red = chroma(np.moveaxis(blocks.density, 0, -1)), blocks.density[0][witnesses][::7]
    of_nuclei = min(float(percentile(chromas[witnesses][::7][red >= percentile(red, 80)], 50)), _PUREST_NUCLEI)
    greyness: Floats = np.minimum((0.85 * of_nuclei / np.maximum(chromas, 0.05)) ** 6, _SPECK)
    return greyness


def _crowded_nuclei(blocks: Blocks, tissue: Mask) -> Mask:
    """Blocks that are dense only because nuclei fill them, as in a lymphoid follicle.

    They have the hue of the nuclei elsewhere, and no darker points, while folds and ink darken nuclei too.
    """
    points = blocks.density[:, tissue].reshape(3, -1)[:, ::5]
    nuclei = points[:, points[0] >= percentile(points[0], 98)].mean(axis=1)
    alike = unit(blocks.color) @ unit(nuclei) > _NUCLEAR_HUE
    darker = blocks.mean(blocks.density.sum(axis=0) > 1.35 * nuclei.sum()) > 0.1
    crowded: Mask = alike & ~darker & (blocks.detail > 0.6 * np.median(blocks.detail[tissue]))
    return crowded


def _followed(blocks: Blocks, marked: Mask, bins: NDArray[np.intp], spared: Mask, bridges: Mask) -> Mask:
    """The `marked` blocks, and those joined to them whose colours are found mainly there: the rest of a stroke.

    It has other colours where it crosses a piece of tissue, so it may pass over `bridges`, which stay unmarked.
    """
    if not marked.any() or marked.all():
        return marked
    for _ in range(3):
        inked = _inked(blocks, marked, bins, spared)
        # A wide blurred area holds much of every colour, which singles out no block.
        alike = inked > _INKED_SHARE + percentile(inked[~marked], 50)
        before, marked = marked, blocks.joined(marked, alike | bridges, steps=100) & (marked | alike)
        if marked.all() or np.array_equal(marked, before):
            break
    return marked


def _inked(blocks: Blocks, marked: Mask, bins: NDArray[np.intp], spared: Mask) -> Floats:
    """For each block: of all the points that have its colours, the share that lies in the `marked` blocks."""
    overall = np.bincount(bins[blocks.stained], minlength=_BINS) + 3  # or a colour seen once would be all ink
    share = np.bincount(bins[marked][blocks.stained[marked]], minlength=_BINS) / overall
    return blocks.mean(share.astype(np.float32).take(bins) * ~spared)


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
    typical: Mask = among & (distance <= percentile(distance[among], 85))
    return typical


def _color_bins(density: Floats) -> NDArray[np.intp]:
    """Each point's cell in a histogram over hue and density."""
    total = np.maximum(density.sum(axis=0), STAINED)
    red, blue = np.clip(density[::2] / total * _HUE_BINS + 2, 0, _HUE_BINS - 1).astype(np.int32)
    depth = np.minimum(np.log(total / STAINED) / 0.3, _DENSITY_BINS - 1).astype(np.int32)
    bins: NDArray[np.intp] = ((red * _HUE_BINS + blue) * _DENSITY_BINS + depth).astype(np.intp)
    return bins


def _prevalence(bins: NDArray[np.int32]) -> Floats:
    """How often each bin, or one beside it, occurs; never quite 0."""
    counts = np.bincount(bins, minlength=_BINS).astype(np.float32)
    for step in (1, _DENSITY_BINS, _HUE_BINS * _DENSITY_BINS):  # to the next bin in density, blue and red
        counts[step:-step] += counts[: -2 * step] + counts[2 * step :]
    return np.maximum(counts, 0.5)
