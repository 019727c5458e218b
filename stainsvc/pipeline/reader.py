"""`stainsvc.NormalizedReader`: a normalized slide that was never written, behind OpenSlide's interface."""

import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import openslide
from PIL import Image

from stainsvc.base.arrays import over_glass
from stainsvc.base.choices import Format
from stainsvc.base.errors import InputError, UsageError
from stainsvc.color.colormap import ColorMap
from stainsvc.methods.model import Model
from stainsvc.methods.template import Template
from stainsvc.pipeline.fitted import FittedSlide, SlideView
from stainsvc.pipeline.job import Job
from stainsvc.pipeline.keywords import check_keywords
from stainsvc.slides.geometry import Region, Size
from stainsvc.slides.limits import MAX_IMAGE_PIXELS
from stainsvc.slides.regions import RegionChoice
from stainsvc.slides.slide import open_slide
from stainsvc.slides.sources import source_at

_LARGEST_OVERVIEW = 8192 * 8192  # pixels


class NormalizedReader(openslide.AbstractSlide):
    """Takes the arguments of `normalize`, and reads what OpenSlide would from the lossless TIFF that it writes.

    So lower levels are averaged from level 0 as they are read. With `quick_overview`, those no larger than the
    source's smallest level are that level with its colours mapped, which is close and takes no time.

    Raises HeldError where `normalize` would hold the slide. It can be shared by threads, forked and pickled.
    """

    def __init__(
        self,
        slide: str | os.PathLike[str],
        method: str | None = None,
        template: Template | str | os.PathLike[str] | None = None,
        options: Mapping[str, Any] | None = None,
        *,
        model: Model | str | os.PathLike[str] | None = None,
        regions: str | os.PathLike[str] | None = None,
        include: Iterable[str] = (),
        exclude: Iterable[str] = (),
        quick_overview: bool = False,
        **settings: Any,
    ) -> None:
        super().__init__()
        check_keywords(NormalizedReader, settings)
        choice, source = RegionChoice.create(regions, include, exclude), source_at(Path(slide))
        job = Job.create(method, template, options, settings | {"format": Format.TIFF}, model, choice)
        with job.open(source) as opened:
            self._fitted = fitted = FittedSlide.of(job, source, opened, job.sample(opened, job.settings.threads))
        self.transform, self.verdict, self.reasons = fitted.transform, fitted.verdict, fitted.reasons
        self.offset = opened.crop.x, opened.crop.y
        """Where (0, 0) lies in the source's level 0."""
        self._profile, self._quick_overview = job.profile_for(opened), quick_overview
        self._pyramid, self._is_closed = fitted.layout.pyramid, False
        self._views: dict[int, SlideView] = {}  # by process

    def __repr__(self) -> str:
        return f"NormalizedReader({str(self._fitted.source.path)!r})"

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_views": {}}

    @classmethod
    def detect_format(cls, filename: Any) -> str | None:
        try:
            with open_slide(os.fsdecode(filename)) as slide:
                return slide.info.format
        except InputError:
            return None

    def close(self) -> None:
        self._is_closed = True
        if view := self._views.pop(os.getpid(), None):
            view.close()

    @property
    def level_count(self) -> int:
        return len(self._pyramid.stored)

    @property
    def level_dimensions(self) -> tuple[Size, ...]:
        return tuple(map(self._pyramid.level_size, self._pyramid.stored))

    @property
    def level_downsamples(self) -> tuple[float, ...]:
        return tuple(float(1 << times) for times in self._pyramid.stored)

    @property
    def properties(self) -> Mapping[str, str]:
        layout = self._fitted.layout
        across, down = layout.pixel_size or (None, None)
        facts: dict[str, object] = {
            openslide.PROPERTY_NAME_VENDOR: "stainsvc",
            openslide.PROPERTY_NAME_MPP_X: across,
            openslide.PROPERTY_NAME_MPP_Y: down,
            openslide.PROPERTY_NAME_OBJECTIVE_POWER: layout.magnification and f"{layout.magnification:g}",
            "openslide.level-count": self.level_count,
            "stainsvc.verdict": self.verdict,
        }
        for level, (size, downsample) in enumerate(zip(self.level_dimensions, self.level_downsamples, strict=True)):
            about = {"width": size[0], "height": size[1], "downsample": downsample}
            facts |= {f"openslide.level[{level}].{name}": value for name, value in about.items()}
        return {name: str(value) for name, value in facts.items() if value is not None}

    @property
    def associated_images(self) -> Mapping[str, Image.Image]:
        """None: a label may name the patient."""
        return {}

    def get_best_level_for_downsample(self, downsample: float) -> int:
        return max(sum(each <= downsample for each in self.level_downsamples) - 1, 0)

    def read_region(self, location: tuple[int, int], level: int, size: Size) -> Image.Image:
        """RGBA, transparent outside the slide. `location` is in level 0, and moves to the level's nearest pixel."""
        width, height = map(int, size)
        if not 0 <= level < self.level_count:
            raise UsageError(f"{self._fitted.source.path} has levels 0 to {self.level_count - 1}, not {level}.")
        if min(width, height) < 0 or width * height > MAX_IMAGE_PIXELS:
            raise UsageError(f"A region must have 0 to {MAX_IMAGE_PIXELS:,} pixels, not {width} x {height}.")
        view, times = self._view(), self._pyramid.stored[level]
        x, y = ((int(position) + (1 << times) // 2) >> times for position in location)
        wanted, whole = Region(x, y, width, height), self.level_dimensions[level]
        present, rgba = wanted.overlap(Region(0, 0, *whole)), np.zeros((height, width, 4), np.uint8)
        if present.area:
            if self._quick_overview and times and self._overview and whole[0] <= self._overview.width + 1:
                pixels = np.asarray(self._overview.resize(whole, Image.Resampling.BOX))[present.slices]
            else:
                pixels = view.read_halved(present, times, self._fitted.job.settings.threads)
            rgba[present.within(wanted).slices] = pixels
        return Image.fromarray(rgba)

    @cached_property
    def _overview(self) -> Image.Image | None:
        """None also for a tile transform, which suits one resolution only."""
        rgba = self._view().slide.read_smallest_level(_LARGEST_OVERVIEW)
        if rgba is None or not isinstance(self.transform, ColorMap):
            return None
        return Image.fromarray(self.transform.model_copy()(over_glass(rgba, self._fitted.glass))).convert("RGBA")

    def _view(self) -> SlideView:
        if self._is_closed:
            raise UsageError(f"{self!r} is closed. Open it again.")
        process = os.getpid()
        if process not in self._views:
            view = SlideView(self._fitted)
            if self._views.setdefault(process, view) is not view:  # another thread was first
                view.close()
        return self._views[process]
