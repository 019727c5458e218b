"""Laying two scans of the same glass over each other: first as wholes, then tile by tile.

The source's pixels are never changed; the target is brought onto their grid. The scale is measured from the pictures,
so a pixel size that is missing or wrong does no harm. Importing this loads OpenCV.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from PIL import Image

from stainsvc.base.arrays import Floats, Mask, Pixels, over_glass
from stainsvc.base.errors import InputError
from stainsvc.slides.geometry import Region, ceil_div
from stainsvc.slides.matching import detail, find_shift, fit_affine, match_features, moved, stretches, translation, warp
from stainsvc.slides.slide import Slide
from stainsvc.slides.tile_grid import TILE_SIDE, tiles_at

MAX_SCALE = 5
"""The largest ratio of the two pixel sizes."""

_WHITE = (255.0, 255.0, 255.0)
_PROBES = 24
_LEAST_CORRELATION = 0.35  # of fine detail. Other tissue reaches about 0.1, and a blurred scan of the same 0.5
_LEAST_DETAIL = 2.0  # levels; the noise of bare glass is less
_LEAST_REACH, _MOST_REACH = 16, 384  # pixels
_FILL_WIDTH = 16  # pixels; an image that was aligned before has a rim of pure white where it had no data


class RegistrationError(InputError):
    """Two scans could not be laid over each other."""


@dataclass(frozen=True, eq=False)
class AlignedTile:
    region: Region
    """In the source."""
    source: Pixels
    target: Pixels
    """RGB of the same shape as `source`. Copied, unless the scans differ in scale or angle."""
    mask: Mask
    """Where both were scanned."""
    offset: Floats
    """x and y by which this tile lies off the affine of the whole, in the source's pixels."""
    correlation: float

    def cropped(self) -> "AlignedTile":
        """Cut down to a rectangle that lies wholly in the mask. It may be empty."""
        x, y, width, height = 0, 0, self.region.width, self.region.height
        while not (mask := self.mask[y : y + height, x : x + width]).all():
            edge = np.argmin([mask[0].mean(), mask[-1].mean(), mask[:, 0].mean(), mask[:, -1].mean()])
            x, y, width, height = x + int(edge == 2), y + int(edge == 0), width - int(edge > 1), height - int(edge < 2)
        inner = Region(x, y, width, height)
        source, target = self.source[inner.slices], self.target[inner.slices]
        return replace(self, region=inner.shifted(*self.region[:2]), source=source, target=target, mask=mask)


@dataclass(frozen=True, eq=False)
class Registration:
    """It reads from both slides, so they must stay open. Thread-safe."""

    source: Slide
    target: Slide
    affine: Floats
    """3 x 3, from the source's (x, y, 1) to the target's."""
    reach: int
    """How many pixels from that place a tile is looked for."""
    tissue: Floats = field(repr=False)
    """(N, 2) x and y of places in the source that show detail, and that the target has too."""

    @property
    def scale(self) -> float:
        """How many of the target's pixels span one of the source's."""
        return float(np.sqrt(stretches(self.affine).prod()))

    def regions(self, most: int) -> list[Region]:
        """Tiles of about `TILE_SIDE` with tissue in them, row by row: all of them, or a seeded choice of `most`."""
        return tiles_at(self.tissue, self.source.region[2:], most)

    def tiles(self, most: int) -> Iterator[AlignedTile]:
        """Those of `regions(most)` that are found in the target."""
        return filter(None, map(self.align, self.regions(most)))

    def align(self, region: Region) -> AlignedTile | None:
        """None if the region is not found: it is bare glass, or lies outside the target, or differs there."""
        rgba = self.source.read(region)
        rgb, scanned = over_glass(rgba, _WHITE), rgba[..., 3] == 255
        wanted = detail(rgb[..., 1], scanned)
        placed, whole_pixels = self._placement(region)
        around = placed @ translation((-self.reach, -self.reach))
        size = region.width + 2 * self.reach, region.height + 2 * self.reach
        corners = moved(around, np.array([(x, y) for x in (-4, size[0] + 4) for y in (-4, size[1] + 4)], float))
        (x, y), (right, bottom) = np.floor([corners.min(axis=0), corners.max(axis=0)]).astype(int).tolist()
        present = Region(x, y, right - x, bottom - y).overlap(self.target.region)
        if not present.area or wanted.std() < _LEAST_DETAIL / 2:
            return None
        pixels, into_pixels = self._read_target(present), translation((-present.x, -present.y))
        window, known = warp(pixels, into_pixels @ around, size)
        shift = find_shift(wanted, detail(window[..., 1], known))
        if not shift or shift.correlation < _LEAST_CORRELATION:
            return None
        found = placed @ translation(np.rint(shift.offset) if whole_pixels else shift.offset)
        target, known = warp(pixels, into_pixels @ found, (region.width, region.height))
        middle = _middle(region) - region[:2]
        offset = moved(np.linalg.inv(self.affine) @ placed, middle + shift.offset) - _middle(region)
        return AlignedTile(region, rgb, target, known & scanned, offset, shift.correlation)

    def _placement(self, region: Region) -> tuple[Floats, bool]:
        """The affine from a region's own pixels to the target's, and whether it only moves whole pixels.

        It does where no pixel of a tile ends more than about one from its place, since resampling would soften them.
        """
        placed = self.affine @ translation(region[:2])
        turned = np.rint(placed)
        slip = np.abs(placed - turned)[:2, :2].max() * TILE_SIDE / 2
        if slip > 1 or not np.allclose(stretches(turned), 1):
            return placed, False
        middle = _middle(region) - region[:2]
        turned[:2, 2] = np.rint(moved(placed, middle) - turned[:2, :2] @ middle)
        return turned, True

    def _read_target(self, region: Region) -> Pixels:
        rgba = self.target.read(region)
        _, _, width, height = self.target.region
        inner = Region(_FILL_WIDTH, _FILL_WIDTH, width - 2 * _FILL_WIDTH, height - 2 * _FILL_WIDTH).overlap(region)
        if inner != region:
            fill = (rgba[..., 0] & rgba[..., 1] & rgba[..., 2]) == 255
            fill[inner.within(region).slices] = False
            rgba[fill, 3] = 0
        return rgba


def register(source: Slide, target: Slide) -> Registration:
    """Raises RegistrationError unless both show the same tissue, at any angle, overlap and scale up to `MAX_SCALE`."""

    def refusal(cause: str) -> RegistrationError:
        remedy = f"Check that both show the same glass, with pixel sizes at most {MAX_SCALE} times apart."
        return RegistrationError(source.path, f"did not register with {target.path}: {cause}", remedy)

    (small, enlarge), (other_small, other_enlarge) = _overview(source), _overview(target)
    between = match_features(small, other_small)
    if between is None:
        raise refusal("they have too few features in common")
    affine = other_enlarge @ between @ np.linalg.inv(enlarge)
    most, least = stretches(affine)
    if not 1 / (1.02 * MAX_SCALE) <= least <= most <= min(1.02 * MAX_SCALE, 1.2 * least):
        raise refusal(f"the best match would scale it by {least:.2g} to {most:.2g}")
    tissue = moved(enlarge, np.argwhere(np.abs(detail(small)) > 2 * _LEAST_DETAIL)[:, ::-1].astype(float))
    partners = moved(affine, tissue)
    tissue = tissue[((partners >= 0) & (partners < target.region[2:])).all(axis=1)]
    doubt = 3 * max(enlarge[0, 0], other_enlarge[0, 0] / most)  # three pixels of the coarser overview
    rough = Registration(source, target, affine, min(_LEAST_REACH + math.ceil(doubt), _MOST_REACH), tissue)
    regions = rough.regions(_PROBES)
    probes = list(filter(None, map(rough.align, regions)))
    if not probes or len(probes) < len(regions) / 3:
        raise refusal(f"only {len(probes)} of {len(regions)} tiles were found in it")
    return _refined(rough, probes)


def _refined(rough: Registration, probes: list[AlignedTile]) -> Registration:
    """With the affine fitted again to tiles at full resolution, and a search just wide enough for their scatter."""
    middles = np.array([_middle(probe.region) for probe in probes])
    found = middles + [probe.offset for probe in probes]
    correction = fit_affine(middles, found, tolerance=rough.reach / 4)
    if correction is None or np.ptp(middles, axis=0).min() < 2 * TILE_SIDE:  # a strip does not fix an affine
        return rough
    scatter = np.abs(moved(correction, middles) - found).max()
    return replace(rough, affine=rough.affine @ correction, reach=min(2 * _LEAST_REACH + int(2 * scatter), rough.reach))


def _middle(region: Region) -> Floats:
    return np.array([region.x + (region.width - 1) / 2, region.y + (region.height - 1) / 2])


def _overview(slide: Slide) -> tuple[Pixels, Floats]:
    """The green channel, where stains absorb most, at up to 1024 pixels a side; and the affine to the slide."""
    _, _, width, height = slide.region
    longest = max(width, height)
    side = min(longest, max(512, min(longest // 4, 1024)))
    level = slide.read_smallest_level(16_000_000)
    if level is not None and 2 * max(level.shape) >= side:
        green = _green(level)
    else:  # no level suits, so the slide is read once, a piece at a time
        factor = max(longest // (2 * side), 1)
        green = Image.new("L", (ceil_div(width, factor), ceil_div(height, factor)))
        step = factor * max(2048 // factor, 1)
        for piece in slide.region.pieces((step, step)):
            green.paste(_green(slide.read(piece)).reduce(factor), (piece.x // factor, piece.y // factor))
    green.thumbnail((side, side), Image.Resampling.HAMMING)
    across, down = width / green.width, height / green.height
    return np.array(green), np.array([[across, 0, (across - 1) / 2], [0, down, (down - 1) / 2], [0, 0, 1]])


def _green(rgba: Pixels) -> Image.Image:
    return Image.fromarray(np.maximum(rgba[..., 1], ~rgba[..., 3]))  # white where nothing was scanned
