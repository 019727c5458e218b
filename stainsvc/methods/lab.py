"""One lab's slides, as something to learn from."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from stainsvc.base.arrays import Floats, Pixels, Triple, as_triple, to_levels
from stainsvc.base.errors import InputError, UsageError
from stainsvc.base.threads import ordered_map
from stainsvc.color.tissue import Stain
from stainsvc.slides.excerpts import read_excerpt, tissue_centres
from stainsvc.slides.pixel_size import is_plausible
from stainsvc.slides.sample import Sample, pool_samples, sample_slide
from stainsvc.slides.sketches import sketch_of
from stainsvc.slides.slide import open_slide
from stainsvc.slides.sources import Source, find_sources

MAX_SLIDES = 200_000

_MOST_PLACES = 1_000_000  # for a whole lab
_WHITE = 253  # levels, in every channel
_GREY = 245  # levels, in the darkest channel
_MOSTLY_TISSUE = 0.75  # of a picture


@dataclass(frozen=True, eq=False)
class Member:
    source: Source
    fingerprint: str
    sketch: NDArray[np.uint8] = field(repr=False)
    sample: Sample
    """Thinned, and so without patches."""
    pixel_size: float | None
    """In µm; None if it is unknown or absurd."""
    places: Floats = field(repr=False)
    """(N, 2) x and y of some tissue, as shares of the slide's width and height."""


@dataclass(frozen=True, eq=False)
class Lab:
    members: tuple[Member, ...]
    """Those that show tissue."""
    left_out: tuple[Source, ...] = ()
    """Those that show none."""

    @classmethod
    def gather(cls, inputs: Sequence[Path], threads: int = 1, pixel_size: float | None = None) -> Self:
        """From slides, images or folders of them. `pixel_size` overrides what they say."""
        sources = find_sources(inputs)
        named = ", ".join(map(str, inputs))
        if not 0 < len(sources) <= MAX_SLIDES:
            raise UsageError(f"{named} holds {len(sources):,} slides or images, but must hold 1 to {MAX_SLIDES:,}.")

        def examine(source: Source) -> Member | None:
            with open_slide(source, mpp=pixel_size) as slide:
                sample = sample_slide(slide, max(threads // len(sources), 1))
            if not sample.has_tissue or sample.stain is Stain.GREY:
                return None
            places = tissue_centres(sample)
            places = places[:: len(places) * len(sources) // _MOST_PLACES + 1].copy()
            size = sample.pixel_size[0] if sample.pixel_size and is_plausible(sample.pixel_size) else None
            sketch = sketch_of(sample.overview.rgb)
            return Member(source, source.fingerprint(), sketch, sample.thinned(len(sources)), size, places)

        examined = list(ordered_map(examine, sources, threads))
        if not any(examined):
            raise InputError(named, "shows no stained tissue to learn from", "Choose slides that do.")
        left_out = tuple(source for source, member in zip(sources, examined, strict=True) if not member)
        members = list(filter(None, examined))
        if seen := [member.sample.glass for member in members if len(member.sample.glass_pixels)]:
            usual = as_triple(np.median(seen, axis=0).round(1))
            members = [replace(member, sample=with_lab_glass(member.sample, usual)) for member in members]
        return cls(tuple(members), left_out)

    @property
    def sources(self) -> list[Source]:
        return [member.source for member in self.members]

    @property
    def identity(self) -> list[tuple[str, float | None]]:
        """The same for the same slides at the same pixel sizes, wherever they are kept."""
        return [(member.fingerprint, member.pixel_size) for member in self.members]

    def only(self, members: Sequence[Member]) -> Self:
        return replace(self, members=tuple(members))

    def without(self, sources: Collection[Source]) -> Self:
        unwanted = set(sources)
        return self.only([member for member in self.members if member.source not in unwanted])

    @cached_property
    def pooled(self) -> Sample:
        """The tissue of all slides, in which each weighs the same, under the lab's usual light."""
        return pool_samples([member.sample for member in self.members])

    def glass_of(self, member: Member) -> Triple:
        """Its own where it shows any, or else the lab's."""
        return with_lab_glass(member.sample, self.pooled.glass).glass

    @cached_property
    def pixel_size(self) -> float | None:
        """The usual one among the slides that have one."""
        known = sorted(member.pixel_size for member in self.members if member.pixel_size)
        return known[len(known) // 2] if known else None

    def tiles(self, count: int, side: int, pixel_size: float | None, seed: int, threads: int = 1) -> Pixels:
        """(count, side, side, 3) tiles around tissue, shuffled, and as many from each slide.

        They are resampled to `pixel_size`, except where that or a slide's own is None.
        """
        random = np.random.RandomState(seed)
        tiles = np.empty((count, side, side, 3), np.uint8)
        owners = np.resize(random.permutation(len(self.members)), count)[random.permutation(count)]
        picks, shifts = random.random_sample(count), random.uniform(-0.4, 0.4, (count, 2))
        shares: dict[int, list[int]] = defaultdict(list)
        for index, owner in enumerate(owners.tolist()):
            shares[owner].append(index)

        def read(owner: int) -> None:
            member = self.members[owner]
            scale = pixel_size / member.pixel_size if pixel_size and member.pixel_size else 1.0
            with open_slide(member.source) as slide:
                for index in shares[owner]:
                    place = member.places[int(picks[index] * len(member.places))] * slide.region[2:]
                    x, y = place + shifts[index] * side * scale
                    tiles[index] = read_excerpt(slide, (x, y), side, scale, member.sample.glass)

        list(ordered_map(read, shares, threads))
        return tiles

    def glass_tiles(self, count: int, side: int, seed: int) -> Pixels:
        """(count, side, side, 3) tiles of the lab's bare glass, with its noise."""
        random, pooled = np.random.RandomState(seed), self.pooled
        colors = pooled.glass_pixels if len(pooled.glass_pixels) else to_levels(np.array([pooled.glass]))
        return colors[random.randint(len(colors), size=(count, side, side))]


def with_lab_glass(sample: Sample, usual: Triple) -> Sample:
    """The sample, with its lab's `usual` glass if it shows none of its own.

    Where a lab's glass is grey, a little pure white is what an export padded a picture with.
    """
    is_fill = min(usual) <= _GREY and min(sample.glass) >= _WHITE and sample.coverage.tissue > _MOSTLY_TISSUE
    if len(sample.glass_pixels) and not is_fill:
        return sample
    return replace(sample, glass=usual, glass_pixels=sample.glass_pixels[:0])
