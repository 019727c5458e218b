"""One image, opened and ready for any number of treatments."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from stainsvc.base.arrays import Pixels, Triple, as_triple
from stainsvc.base.errors import InputError, UsageError
from stainsvc.color.lab import to_lab
from stainsvc.evaluation.restained import Agreement, Copies
from stainsvc.evaluation.settings import Settings
from stainsvc.evaluation.subjects import Subject
from stainsvc.evaluation.tissue import tissue_places
from stainsvc.evaluation.treatments import Treated, Treatment, unchanged
from stainsvc.qc.measures import normalized_median_intensity
from stainsvc.qc.structure import structure_kept
from stainsvc.slides.excerpts import read_excerpt, tissue_centres
from stainsvc.slides.geometry import Region
from stainsvc.slides.registration import register
from stainsvc.slides.sample import Sample, sample_slide
from stainsvc.slides.slide import Slide, open_slide
from stainsvc.slides.tile_grid import tiles_at

WHOLE_BELOW = 16_000_000  # pixels; a smaller image is treated whole, so that its seconds are the whole job's
RESTAINED_SIDE = 768
_LEAST_SIDE = 32  # pixels, of a tile that is scored


@dataclass(frozen=True, eq=False)
class Specimen:
    slide: Slide
    sample: Sample
    sampling_seconds: float
    regions: list[Region]
    """The tiles that are scored."""
    targets: list[Pixels]
    """The other scan at each region; none without one."""
    unmatched: int
    """Tiles that were not found in the other scan."""

    def treat(self, treatment: Treatment) -> Treated:
        if self.slide.region.area >= WHOLE_BELOW:
            return treatment(self.slide, self.sample, self.regions)
        (whole,), findings = treatment(self.slide, self.sample, [self.slide.region])
        return Treated([whole[region.slices].copy() for region in self.regions], findings)

    @cached_property
    def tiles(self) -> list[Pixels]:
        return self.treat(unchanged).pictures

    def describe(self, treated: list[Pixels]) -> tuple[Triple, dict[str, float]]:
        """The treated tissue's mean colour in CIELAB, and what else can be measured without a target."""
        tissue = _flat(treated)[self._tissue]
        structure = float(np.mean(list(map(structure_kept, self.tiles, treated))))
        return as_triple(to_lab(tissue).mean(axis=0)), {
            "nmi": normalized_median_intensity(tissue),
            "structure": structure,
        }

    def restained(self, treatment: Treatment) -> Agreement:
        def treat(rgb: Pixels) -> Pixels:
            with open_slide(rgb, mpp=self.slide.pixel_size[0] if self.slide.pixel_size else None) as copy:
                sample = replace(sample_slide(copy), profile=self.sample.profile)
                return treatment(copy, sample, [copy.region]).pictures[0]

        return self._copies.agreement(treat)

    @cached_property
    def richest(self) -> int:
        """Which tile is most stained; among many, not the very most, which may be a fold."""
        return int(np.argsort([tile.mean() for tile in self.tiles])[len(self.tiles) // 4])

    @cached_property
    def _tissue(self) -> NDArray[np.intp]:
        return tissue_places(_flat(self.tiles), self.sample.glass)

    @cached_property
    def _copies(self) -> Copies:
        x, y, width, height = self.regions[self.richest]
        side = min(RESTAINED_SIDE, *self.slide.region[2:])
        try:
            return Copies.of(read_excerpt(self.slide, (x + width / 2, y + height / 2), side, 1, self.sample.glass))
        except UsageError as error:
            raise InputError(self.slide.path, "shows too little tissue to restain", "Leave it out.") from error


@contextmanager
def open_specimen(subject: Subject, settings: Settings) -> Iterator[Specimen]:
    """Raises InputError for one that cannot be read, shows no tissue or does not register."""
    with open_slide(subject.source, mpp=settings.source_mpp) as slide:
        started = time.perf_counter()
        sample = sample_slide(slide, settings.threads)
        seconds = time.perf_counter() - started
        if not sample.has_tissue:
            raise InputError(slide.path, "shows no tissue to score", "Leave it out.")
        if subject.target is None:
            size = slide.region[2:]
            yield Specimen(slide, sample, seconds, tiles_at(tissue_centres(sample) * size, size, settings.tiles), [], 0)
            return
        with open_slide(subject.target) as target:
            registration = register(slide, target)
            regions = registration.regions(settings.tiles)
            found = [tile.cropped() for tile in map(registration.align, regions) if tile]
        found = [tile for tile in found if min(tile.region[2:]) >= _LEAST_SIDE]
        if not found:
            raise InputError(
                slide.path, f"has no tile in common with {target.path}", "Score more tiles, or leave it out."
            )
        targets = [tile.target for tile in found]
        yield Specimen(slide, sample, seconds, [tile.region for tile in found], targets, len(regions) - len(found))


def _flat(tiles: list[Pixels]) -> Pixels:
    return np.concatenate([tile.reshape(-1, 3) for tile in tiles])
