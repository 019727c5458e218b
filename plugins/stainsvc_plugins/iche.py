"""Intensity centering and histogram equalization, after Tam et al. 2016."""

from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from stainsvc.base.arrays import Floats, Pixels, Triple, to_levels
from stainsvc.base.compiled import kernel
from stainsvc.base.records import Array
from stainsvc.color.counterstain import Adjustable
from stainsvc.color.curves import GRID, STEP, bounded
from stainsvc.color.density import from_density, to_density
from stainsvc.methods.normalizer import DabKeeping
from stainsvc.methods.template import Template
from stainsvc.methods.tiling import TileTransform, Tiling
from stainsvc.slides.sample import Sample

Singles = NDArray[np.float32]

_WEIGHTS = np.array([0.4, 0.45, 0.15])  # of each channel's OD in a pixel's intensity
_BINS = len(GRID)
_FIRST_BIN, _BINS_PER_OD = np.float32(GRID[0]), np.float32(1 / STEP)
_LEAST_POWER = 0.7  # of the intensity, with which the result grows
_STRIDE = 1024  # pixels between tiles, as between an output's chunks
_LOWEST, _ENTRIES_PER_OD, _ENTRIES = np.float32(-1), np.float32(1024), 8192  # of the table from OD back to levels

_template_tissue = lru_cache(maxsize=8)(Adjustable.of)


class BlockEqualizer(TileTransform):
    """Each block has its own curve for intensity, and a pixel mixes those of the four blocks nearest to it.

    Blocks lie on one grid for the whole slide and the halo is a block wide, so tiles need no blending.
    """

    source_glass: Triple
    target_glass: Triple
    part: Array
    """Of a pixel's density that is scaled."""
    source_shares: Array = Field(repr=False)
    """The histogram of intensity over all of the slide's tissue."""
    target_shares: Array = Field(repr=False)
    centring_gain: float
    block: int
    clip_limit: float
    equalization: float
    max_gain: float

    @property
    def tiling(self) -> Tiling:
        return Tiling(size=(_STRIDE // self.block + 2) * self.block, overlap=0, halo=self.block, alignment=self.block)

    def map_tiles(self, tiles: Pixels) -> Pixels:
        density, bin_of, levels = self._tables
        part, mapped = self.part.astype(np.float32), np.empty(tiles.shape, np.uint8)
        for tile, result in zip(np.ascontiguousarray(tiles), mapped, strict=True):
            gains = self._gains(_count(tile, self.block, bin_of))
            _scale(tile, self.block, gains, density, bin_of, part, levels, result)
        return mapped

    def _gains(self, shares: Floats) -> Singles:
        """From each block's histogram, the factor for the density of each bin."""
        kept = np.minimum(shares, self.clip_limit) * (self.source_shares > 0)
        # What is clipped or is not tissue is spread as the slide's tissue is, so a flat block gets the slide's curve.
        kept += (1 - kept.sum(axis=-1, keepdims=True)) * self.source_shares
        filled = self.target_shares > 0
        equalized = np.interp(_ranks(kept), _ranks(self.target_shares)[filled], GRID[filled])
        first, last = np.flatnonzero(self.source_shares)[[0, -1]]
        equalized[..., :first] = equalized[..., first, np.newaxis] * GRID[:first] / GRID[first]
        equalized[..., last:] = equalized[..., last, np.newaxis] * GRID[last:] / GRID[last]
        centred = self.centring_gain * GRID
        curves = bounded(centred + self.equalization * (equalized - centred), 1 / self.max_gain, self.max_gain)
        gains = np.ones(curves.shape, np.float32)
        # Were the gain to fall faster than this, more eosin would lighten red by more than it darkens green.
        stained = GRID > 0
        level = curves[..., stained] / GRID[stained] ** _LEAST_POWER
        raised, lowered = np.maximum.accumulate(level, axis=-1), np.minimum.accumulate(level[..., ::-1], axis=-1)
        gains[..., stained] = np.sqrt(raised * lowered[..., ::-1]) * GRID[stained] ** (_LEAST_POWER - 1)
        return gains

    @cached_property
    def _tables(self) -> tuple[Singles, Singles, Pixels]:
        """For each channel: a level's OD, what it adds to a pixel's bin, and the level for an OD."""
        density = to_density(np.arange(256.0).repeat(3).reshape(-1, 3), self.source_glass)
        bin_of = (density * (self.part @ _WEIGHTS) - _FIRST_BIN / 3) * _BINS_PER_OD + 0.5 / 3
        entries = (np.arange(_ENTRIES) + 0.5) / _ENTRIES_PER_OD + _LOWEST
        levels = to_levels(from_density(entries[:, np.newaxis], self.target_glass))
        return density.T.astype(np.float32, "C"), bin_of.T.astype(np.float32, "C"), levels.T.copy()


class Iche(DabKeeping):
    """Centres the tissue's intensity on the template's, then equalizes it block by block (Tam 2016)."""

    block: int = Field(128, ge=32, le=512, description="The side, in pixels, of a block with a histogram of its own.")
    clip_limit: float = Field(0.01, gt=0, le=1, description="The largest share of a block that one bin counts for.")
    equalization: float = Field(0.5, ge=0, le=1, description="0 only centres the intensity; 1 equalizes in full.")
    max_gain: float = Field(3.0, ge=1, le=100, description="The most that contrast is multiplied or divided by.")

    def fit(self, sample: Sample, template: Template) -> BlockEqualizer:
        keep_dab = self.keeps_dab(template)
        source, target = Adjustable.of(sample, keep_dab), _template_tissue(template, keep_dab)
        source_shares, target_shares = _histogram(source.density), _histogram(target.density)
        gain = float(target_shares @ GRID / (source_shares @ GRID))
        return BlockEqualizer(
            source_glass=sample.glass,
            target_glass=template.glass,
            part=source.part if len(source.density) and len(target.density) else np.zeros((3, 3)),
            source_shares=source_shares,
            target_shares=target_shares,
            centring_gain=min(max(gain, 1 / self.max_gain), self.max_gain),
            **self.model_dump(exclude={"rescale_dab"}),
        )


def _histogram(density: Floats) -> Floats:
    """The share of pixels at each intensity of `GRID`, all darker than glass."""
    intensity = np.clip(density @ _WEIGHTS if len(density) else [1.0], STEP, GRID[-1])
    shares: Floats = np.bincount(np.rint((intensity - GRID[0]) / STEP).astype(int), minlength=_BINS) / len(intensity)
    return shares


def _ranks(shares: Floats) -> Floats:
    """The share of pixels below the middle of each bin."""
    ranks: Floats = shares.cumsum(axis=-1) - shares / 2
    return ranks


@kernel
def _count(tile: Pixels, block: int, bin_of: Singles) -> Floats:
    """(rows, columns, bins) shares of each block, from every other pixel of every other row."""
    shares = np.zeros((tile.shape[0] // block, tile.shape[1] // block, _BINS))
    weight = 1 / ((block + 1) // 2) ** 2
    for row in range(shares.shape[0]):
        for column in range(shares.shape[1]):
            for y in range(row * block, (row + 1) * block, 2):
                for x in range(column * block, (column + 1) * block, 2):
                    position = bin_of[0, tile[y, x, 0]] + bin_of[1, tile[y, x, 1]] + bin_of[2, tile[y, x, 2]]
                    shares[row, column, min(max(int(position), 0), _BINS - 1)] += weight
    return shares


@kernel
def _scale(
    tile: Pixels,
    block: int,
    gains: Singles,
    density: Singles,
    bin_of: Singles,
    part: Singles,
    levels: Pixels,
    result: Pixels,
) -> None:
    rows, columns = gains.shape[:2]
    half, width = block // 2, tile.shape[1]
    for y in range(tile.shape[0]):
        # Counted from the middle of the first block. Outside the outer blocks' middles, their curves hold alone.
        row, down = (y - half) // block, np.float32(((y - half) % block + 0.5) / block)
        above, below = gains[max(row, 0)], gains[min(row + 1, rows - 1)]
        mixed = above + down * (below - above)
        for column in range(-1, columns):
            left, right = mixed[max(column, 0)], mixed[min(column + 1, columns - 1)]
            start = column * block + half
            for x in range(max(start, 0), min(start + block, width)):
                r, g, b = tile[y, x, 0], tile[y, x, 1], tile[y, x, 2]
                index = min(max(int(bin_of[0, r] + bin_of[1, g] + bin_of[2, b]), 0), _BINS - 1)
                across = (np.float32(x - start) + np.float32(0.5)) / np.float32(block)
                extra = left[index] + across * (right[index] - left[index]) - np.float32(1)
                own = density[0, r], density[1, g], density[2, b]
                for channel in range(3):
                    scaled = own[0] * part[0, channel] + own[1] * part[1, channel] + own[2] * part[2, channel]
                    entry = int((own[channel] + extra * max(scaled, np.float32(0)) - _LOWEST) * _ENTRIES_PER_OD)
                    result[y, x, channel] = levels[channel, min(max(entry, 0), _ENTRIES - 1)]
