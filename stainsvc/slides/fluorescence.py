"""Telling a picture that gives off light from one that is lit from behind.

Stains take light away, from all channels at once, so the lightest places are the whitest. Fluorophores add light to
black, each in its own channels. A black margin or a pen mimics that over a whole picture, but not from one cell to
the next, so the signs are sought within blocks that show detail.
"""

import numpy as np

from stainsvc.base.arrays import Floats, Mask
from stainsvc.slides.points import BLOCK_SIDE, Points, count_points, widened

_GLASS = 0.05  # of the area; less may be where bright fluorophores add up to white
_BLOCK = BLOCK_SIDE**2
_MOST_BLOCKS, _FEWEST_BLOCKS = 96, 4
_DARK, _LIGHT, _FULL = 50, 120, 250  # levels
_UNLIT = 64  # levels: the most that 14 bits reach when they are read as 16
_DETAIL = 2  # levels
_FLARE = 8  # levels added before a logarithm, in which the noise of black would otherwise be vast
_CONTRAST = 0.1  # the standard deviation in a block over its mean, which sensor noise does not reach
_TOGETHER, _ALIKE = 0.35, 0.95  # the least correlation of a channel with green: of stains, and in monochrome
_COLORED, _PURE = 0.25, 0.85  # tints; the second leaves a channel all but empty
_LEAST_BLUE, _MOST_BLUE = 0.2, 0.8  # in OD, relative to green; hematoxylin, eosin and their mixtures have 0.3 to 0.7


def is_dark_field(points: Points, glass: Mask) -> bool:
    """True for fluorescence, and for a picture that is all but black, or mostly black with no sign of stain."""
    scanned = np.count_nonzero(points.scanned)
    if np.count_nonzero(glass) >= _GLASS * scanned:
        return False
    if not (points.scanned & (points.rgb.max(axis=-1) > _UNLIT)).any():
        return True
    dark = points.scanned & ((points.rgb < _DARK).sum(axis=-1, dtype=np.uint8) >= 2)
    if (glows := _glows(_detailed_blocks(points, dark))) is not None:
        return glows
    if glass.any() or np.count_nonzero(dark) <= 0.5 * scanned:
        return False
    evenly_lit = points.scanned & (points.rgb.min(axis=-1) >= _LIGHT) & (points.fine < _DETAIL)  # as between strokes
    return bool(np.count_nonzero(evenly_lit) < _GLASS * scanned)


def _detailed_blocks(points: Points, dark: Mask) -> Floats:
    """(3, blocks, 64) levels from all over the picture, clear of even black, whose edge would pass for detail."""
    detailed = points.coarse >= _DETAIL
    is_void = count_points(~points.scanned | (dark & ~detailed)) > _BLOCK // 4
    by_void = widened(is_void)
    by_void[:, [0, -1]] = by_void[..., [0, -1]] = True  # a margin may be thinner than a block
    found = np.flatnonzero(~by_void & (count_points(detailed) > _BLOCK // 2))
    found = found[np.linspace(0, len(found) - 1, min(len(found), _MOST_BLOCKS)).astype(int)]
    rgb = np.moveaxis(points.rgb, -1, 0).reshape(3, -1, _BLOCK)[:, found].astype(np.float32)
    blocks: Floats = rgb[:, rgb.std(axis=-1).max(axis=0) > _CONTRAST * rgb.mean(axis=-1).max(axis=0)]
    return blocks


def _glows(rgb: Floats) -> bool | None:
    """None if colour cannot tell: there is too little detail, or it is grey."""
    if rgb.shape[1] < _FEWEST_BLOCKS:
        return None
    light = rgb.mean(axis=0)
    if np.quantile(light, 0.02) > _LIGHT:  # fluorescence has dark gaps, however dense it is
        return False
    tints = 1 - (rgb.min(axis=0) + 1) / (rgb.max(axis=0) + 1)
    by_light = tints.ravel()[light.argsort(axis=None, kind="stable")]
    darkest, lightest = np.median(by_light[: tints.size // 20]), np.median(by_light[-tints.size // 20 :])
    detail = np.log(rgb + _FLARE)  # from which the block's mean takes any pen or dim lamp
    detail -= detail.mean(axis=-1, keepdims=True)
    spread, products = detail.std(axis=-1) + 1e-6, (detail * detail[1]).mean(axis=-1)
    together = np.median((products / (spread * spread[1])).min(axis=0))
    if together > _ALIKE and max(darkest, lightest) < _COLORED:
        return None
    # Every stain takes some green, and a deep one some blue. Only red can be left at full scale, by eosin.
    full = np.mean(((rgb[1] >= _FULL) & (tints > _COLORED)) | ((rgb[2] >= _FULL) & (tints > 2 * _COLORED)))
    blue = np.median(products[2] / spread[1] ** 2)
    is_he = _LEAST_BLUE < blue < _MOST_BLUE and lightest < min(darkest + _COLORED, _PURE)
    is_green = np.mean(rgb[1] > np.maximum(rgb[0], rgb[2])) > 0.5  # as no stain is, but a negative of H&E
    whitens = lightest < 0.6 * darkest and not is_green
    # Overexposure, JPEG or a pen can fake one sign, or hide one, so they are counted.
    of_stain, of_glow = [is_he, whitens], [together < _TOGETHER, full > 0.01, full > 0.05]
    return bool(np.count_nonzero(of_glow) >= np.count_nonzero(of_stain))
