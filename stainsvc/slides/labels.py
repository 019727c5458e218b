"""Deciding which points are tissue, so that ink, folds, dust and coverslip edges do not steer a fit.

Pens come in every colour, H&E's included, so no list of colours can do it. Instead a block is foreign if:

- it is green, grey or black, as no stain is;
- it is smooth, as ink on bare glass is, unless this slide's tissue is smooth too;
- many of its colours are rare in the rest of this slide's tissue;
- it lies on a band that differs from the tissue on both sides; or
- even its lightest points are dark, as under translucent ink and in a fold.

A nucleus can look like any of these, but it is small, while strokes and folds run on. What is found is then followed
through the blocks that share its colours.

A faint band may be ink or tissue, so it loses only a share of its points, which grows with its boldness. Were it all
in or all out, a stroke elsewhere could tip it over, and move the fit.
"""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from stainsvc.base.arrays import Floats, Mask, Triple
from stainsvc.color.tissue import chroma, is_brown
from stainsvc.slides.blocks import Blocks, find_blocks, stained_points
from stainsvc.slides.outliers import grow_tissue, may_be_dab
from stainsvc.slides.points import Points, count_points, widened
from stainsvc.slides.strokes import BOLD, FAINT, band_boldness, strand_boldness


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
    DOUBTED = 7
    """Tissue on a faint band, or in a lone strand. It is measured as tissue, but fitted on only for want of other."""


_DENSE = 0.35  # the OD from which hue means something
_BLURRED = 0.2  # fine over coarse detail: 1/9 for a perfectly smooth image, 0.3 to 1 in focus
_CRISP = 10  # levels of fine detail, which only an edge in focus reaches
_DENSEST_SMOOTH = 1.6  # OD of green; blur averages nuclei with paler tissue, which leaves it below this
_HUE_SPREAD = 0.025  # the standard deviation of red's share of the OD, which is 0.1 in eosin and 0.4 in hematoxylin
_FEWEST_WITNESSES = 8  # blocks
_GREY = 0.15  # chroma
_SOLID_STRAND = 0.75  # boldness times the stained share; fat and fibres leave gaps, which ink does not
_ALIEN = 16  # the rarity of a colour that the tissue all but lacks

# Each of a block's 64 points has limits of its own, so that what is near a limit leaves the fit by degrees.
_DITHER = np.arange(64) * 39 % 64  # by the golden ratio, which spreads any first few evenly
_DOUBTED_FROM = np.linspace(FAINT, 1, 64, endpoint=False)[_DITHER]  # a boldness
_SCARCE = np.geomspace(1.5, 6, 64)[_DITHER]  # a rarity; one vessel's blood would sway a fit by whether ink hides it
_STRICTER = 0.05  # a factor on that in a wholly doubted block, so that what remains of a band has common colours


def label_points(points: Points, glass: Triple, bands: Floats | None = None) -> NDArray[np.uint8]:
    """A `Label` for each point. Windows are too small to show `bands`, so each block's boldness is then given."""
    stained = stained_points(points, glass)
    labels = np.where(stained, np.uint8(Label.LEFT_OUT), points.scanned.astype(np.uint8))
    blocks = find_blocks(points, stained, glass)
    if blocks.where.any():
        found = _label_picture(blocks) if bands is None else _label_blocks(blocks, bands[blocks.where])
        labels[blocks.where] = np.where(blocks.stained, found, labels[blocks.where])
    return labels


def is_tissue(labels: NDArray[np.uint8]) -> Mask:
    tissue: Mask = (labels == Label.TISSUE) | (labels == Label.BLURRED)
    return tissue


def may_be_tissue(labels: NDArray[np.uint8]) -> Mask:
    tissue: Mask = is_tissue(labels) | (labels == Label.DOUBTED)
    return tissue


def inked_blocks(labels: NDArray[np.uint8]) -> Mask:
    """On a slide that shows ink: the blocks that are left out whole, and the small gaps that they enclose."""
    if not (ink := labels == Label.INK).any():
        return np.zeros(labels.shape[:-1], bool)
    lacks_tissue = count_points(may_be_tissue(labels)) == 0
    is_covered = count_points(ink | (labels == Label.LEFT_OUT)) > labels.shape[-1] // 2  # more than by a speck
    inked: Mask = lacks_tissue & ~widened(~widened(lacks_tissue & is_covered))
    return inked


def _label_picture(blocks: Blocks) -> NDArray[np.uint8]:
    """As `_label_blocks`, for one window that shows its own bands and strands."""
    bands = band_boldness(blocks)
    strands = strand_boldness(blocks, bands)
    labels = _label_blocks(blocks, bands, strands)
    in_strands = np.count_nonzero(blocks.stained[strands > FAINT])
    if np.count_nonzero(is_tissue(labels) & blocks.stained) < in_strands / 4:
        return _label_blocks(blocks, bands)  # what seemed solid tissue was ink, so the strands are the section
    return labels


def _label_blocks(blocks: Blocks, bands: Floats, strands: Floats | float = 0) -> NDArray[np.uint8]:
    """(B, 64) labels, of which only those of stained points mean anything."""
    red, green, blue = blocks.density
    green_ink = blocks.mean((green < 0.85 * np.minimum(red, blue)) & (np.maximum(red, blue) > _DENSE)) > 0.15
    smooth = blocks.smooth
    soft = blocks.mean(blocks.fine) < _BLURRED * blocks.detail
    wash = blocks.extensive(smooth | (soft & (np.mean(soft & ~smooth) < 0.1)))  # a thin stroke is all soft edge
    wash &= ~_smooth_tissue(blocks, wash)
    grey = _grey_debris(blocks)
    foreign = green_ink | wash | blocks.extensive(grey)
    marked = foreign | (bands >= BOLD)
    doubted = np.maximum(bands, strands)[:, np.newaxis] > _DOUBTED_FROM
    if doubted.any() and _is_immunostain(blocks, ~blocks.spread(marked)):
        doubted[:] = False  # its few positive or negative cells often lie in bands
    solid_strands = (strands * blocks.stained.mean(axis=-1) > _SOLID_STRAND) & doubted.any()
    clear, rarity = grow_tissue(blocks, marked, ~grey, doubted, leads=solid_strands)
    tissue = count_points(clear) > 0

    if _is_only_fringe(blocks, tissue, foreign):
        tissue, rarity = np.zeros_like(tissue), np.full_like(rarity, np.inf)
    strength = blocks.color.max(axis=-1)
    paint = wash & (strength > _DENSEST_SMOOTH) & (blocks.mean(blocks.coarse <= 1) > 0.6)  # flatter than any blur
    alien = (blocks.mean(rarity > _ALIEN) > 0.5) | blocks.extensive(grey) | paint
    ink = green_ink | (~tissue & (strength > _DENSE) & alien)
    in_focus = blocks.spread(count_points(blocks.fine >= _CRISP) >= 2)
    blurred = (smooth & ~in_focus) | soft
    labels = np.select(
        [ink, tissue & blurred, tissue, blurred & ~grey & ~blocks.spread(ink)],
        [Label.INK, Label.BLURRED, Label.TISSUE, Label.WASH],
        Label.LEFT_OUT,
    ).astype(np.uint8)
    speck = ((rarity > _SCARCE) | ~clear) & tissue[:, np.newaxis]
    doubted |= rarity > _SCARCE * _STRICTER ** doubted.mean(axis=-1, keepdims=True, dtype=np.float32)
    doubted &= tissue[:, np.newaxis] & ~ink[:, np.newaxis]
    return np.where(speck, np.uint8(Label.LEFT_OUT), np.where(doubted, np.uint8(Label.DOUBTED), labels[:, np.newaxis]))


def _is_only_fringe(blocks: Blocks, tissue: Mask, foreign: Mask) -> bool:
    """Whether what seems tissue is the ragged edge of a stroke. A small biopsy in a broad ring lies clear of it."""
    if np.count_nonzero(tissue) >= 0.05 * np.count_nonzero(foreign):
        return False
    apart = tissue & ~blocks.smooth & (blocks.stained.mean(axis=-1) > 0.5) & ~blocks.spread(blocks.spread(foreign))
    return bool(np.count_nonzero(apart) < _FEWEST_WITNESSES)


def _is_immunostain(blocks: Blocks, among: Mask) -> bool:
    return not blocks.looks_like_he(among) and bool(is_brown(np.moveaxis(blocks.density, 0, -1)).any())


def _smooth_tissue(blocks: Blocks, wash: Mask) -> Mask:
    """The blocks that may be smooth without being ink, on a slide whose tissue is blurred or of even colour.

    Ink on glass has one hue, so blocks with several are surely tissue. A stroke passes by few of those; if
    most of them lie in or beside `wash`, the tissue itself is smooth.
    """
    red, green, blue = blocks.color.T
    like_he = (green > 0.85 * red) & (green > 1.2 * blue)
    like_counterstain = (green > 0.55 * red) & (red > blue) & (red < 2 * _DENSE)  # pale blue
    like_stain = (like_he | like_counterstain | may_be_dab(blocks.color)) & (green < _DENSEST_SMOOTH)
    full = like_stain & (blocks.stained.mean(axis=-1) > 0.9)
    if not wash.any() or like_stain.mean() <= 0.6 or _is_one_stroke(blocks, full):
        return np.zeros_like(wash)
    redness = blocks.density[0] / np.maximum(blocks.density.sum(axis=0), _DENSE)
    varied = blocks.mean(redness**2) - blocks.mean(redness) ** 2 > _HUE_SPREAD**2
    witnesses = full & varied & (green > _DENSE)
    if np.count_nonzero(witnesses) < _FEWEST_WITNESSES:
        witnesses = np.ones_like(witnesses)
    smooth: Mask = like_stain & (blocks.spread(wash)[witnesses].mean() > 0.4)
    return smooth


def _is_one_stroke(blocks: Blocks, full: Mask) -> bool:
    """Whether the `full` blocks are all of one flat colour, on a slide that is mostly glass."""
    inner = ~blocks.spread(~full)  # a stroke's edge is soft
    if not inner.any() or np.count_nonzero(full) > blocks.where.size / 2:
        return False
    color = np.median(blocks.color[inner], axis=0)
    distance = np.linalg.norm(blocks.density[:, inner][:, blocks.stained[inner]].T - color, axis=-1)
    return bool(np.mean(distance > 0.3 * np.linalg.norm(color)) < 0.01)


def _grey_debris(blocks: Blocks) -> Mask:
    """Dust, shadows, edges and black ink; but nothing in a greyscale picture, where tissue is grey too."""
    grey = blocks.mean(chroma(np.moveaxis(blocks.density, 0, -1)) < _GREY) > 0.7
    textured = ~blocks.smooth
    filled = textured & (blocks.stained.mean(axis=-1) > 0.7)  # which specks, however many, seldom are
    is_plentiful = np.count_nonzero(grey & textured) > 0.1 * blocks.where.size
    is_greyscale = is_plentiful and np.count_nonzero(grey & filled) > 0.8 * filled.sum()
    return grey & (not is_greyscale)
