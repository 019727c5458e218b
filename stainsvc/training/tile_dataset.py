"""`stainsvc.TileDataset`: normalized tissue tiles for torch, straight from slides."""

import os
from collections import OrderedDict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import Field
from torch.utils.data import Dataset

from stainsvc.base.arrays import without_alpha
from stainsvc.base.errors import HeldError, UsageError
from stainsvc.base.records import Record
from stainsvc.base.threads import ordered_map
from stainsvc.color.colormap import ColorMap
from stainsvc.methods.augmentation import Augmentation
from stainsvc.methods.model import Model
from stainsvc.methods.template import Template
from stainsvc.pipeline.fitted import FittedSlide, SlideView
from stainsvc.pipeline.job import Job
from stainsvc.pipeline.keywords import check_keywords
from stainsvc.slides.geometry import Region
from stainsvc.slides.regions import RegionChoice
from stainsvc.slides.sample import Sample
from stainsvc.slides.sources import Source, find_sources
from stainsvc.slides.tissue_grid import tissue_tiles

_OPEN_SLIDES = 16  # in each process; each may hold a lookup table of up to 64 MB
_THINNING = 32  # leaves each slide's augmenter about 6,000 pixels


class _Grid(Record):
    tile_size: int = Field(ge=1, le=8192)
    stride: int = Field(ge=1)
    min_tissue: float = Field(ge=0, le=1)


@dataclass(frozen=True)
class _Member:
    fitted: FittedSlide
    corners: NDArray[np.int32]
    augmenter: Augmentation | None


class TileDataset(Dataset[dict[str, Any]]):
    """Takes the arguments of `normalize`, fits each slide once, here, and reads tiles with the same pixels.

    An item has `image`, a uint8 CHW tensor; `slide`, an index into `slides`; and `x` and `y` in the normalized slide.
    `augmenter` comes after normalizing, and finds stains once for each slide. `transform` then gets the tensor.
    A slide that `normalize` would hold raises HeldError, or with `skip_held` is left out and listed in `held`.
    """

    def __init__(
        self,
        slides: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
        method: str | None = None,
        template: Template | str | os.PathLike[str] | None = None,
        options: Mapping[str, Any] | None = None,
        *,
        model: Model | str | os.PathLike[str] | None = None,
        regions: str | os.PathLike[str] | None = None,
        include: Iterable[str] = (),
        exclude: Iterable[str] = (),
        tile_size: int = 256,
        stride: int | None = None,
        min_tissue: float = 0.5,
        augmenter: Augmentation | None = None,
        transform: Callable[[torch.Tensor], Any] | None = None,
        skip_held: bool = False,
        **settings: Any,
    ) -> None:
        check_keywords(TileDataset, settings)
        asked = {"tile_size": tile_size, "stride": tile_size if stride is None else stride, "min_tissue": min_tissue}
        self._grid, self.transform = _Grid.from_user("TileDataset", asked), transform
        if not isinstance(augmenter, Augmentation | None):
            raise UsageError("`augmenter` takes what stainsvc.augmenter(NAME) returns. Pass others as `transform`.")
        choice = RegionChoice.create(regions, include, exclude)
        job = Job.create(method, template, options, settings | {"format": "zarr"}, model, choice)
        sources = find_sources(map(Path, [slides] if isinstance(slides, str | os.PathLike) else slides))
        if not sources:
            raise UsageError("A TileDataset needs at least one slide.")
        self.held: dict[Path, str] = {}

        def examine(source: Source) -> _Member | None:
            try:
                return self._examine(job, source, augmenter, max(job.settings.threads // len(sources), 1))
            except HeldError as error:
                if not skip_held:
                    raise HeldError(f"{error} To leave such slides out, pass skip_held=True.") from None
                self.held[source.path] = str(error)
                return None

        self._members = list(filter(None, ordered_map(examine, sources, job.settings.threads)))
        self.slides = [member.fitted.source.path for member in self._members]
        self.verdicts = [member.fitted.verdict for member in self._members]
        self.reasons = [member.fitted.reasons for member in self._members]
        self.tiles = np.concatenate(
            [np.empty((0, 3), np.int32)]
            + [np.insert(member.corners, 0, index, axis=1) for index, member in enumerate(self._members)]
        )
        """(N, 3) each item's slide, x and y, for labels and samplers."""
        self._views: dict[int, OrderedDict[int, SlideView]] = {}  # by process, then by slide

    def _examine(self, job: Job, source: Source, augmenter: Augmentation | None, threads: int) -> _Member:
        grid = self._grid
        with job.open(source) as slide:
            sample = job.sample(slide, threads)
            fitted = FittedSlide.of(job, source, slide, sample)
            size = fitted.layout.pyramid.size
            corners = tissue_tiles(slide, sample.glass, size, grid.tile_size, grid.stride, grid.min_tissue, threads)
        return _Member(fitted, corners, augmenter and augmenter.for_slide(_normalized(sample, fitted)))

    def __len__(self) -> int:
        return len(self.tiles)

    def __getitem__(self, index: int) -> dict[str, Any]:
        slide, x, y = self.tiles[index].tolist()
        side, augmenter = self._grid.tile_size, self._members[slide].augmenter
        rgb = without_alpha(self._view(slide).read(Region(x, y, side, side)))
        image = torch.from_numpy(np.moveaxis(augmenter(rgb) if augmenter else rgb, -1, 0).copy())
        return {"image": self.transform(image) if self.transform else image, "slide": slide, "x": x, "y": y}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_views": {}}

    def close(self) -> None:
        """Close the slides that this process has open. They open again when they are needed."""
        for view in self._views.pop(os.getpid(), {}).values():
            view.close()

    def __del__(self) -> None:
        if hasattr(self, "_views"):
            self.close()

    def _view(self, slide: int) -> SlideView:
        views = self._views.setdefault(os.getpid(), OrderedDict())
        if slide not in views:
            views[slide] = SlideView(self._members[slide].fitted)
            if len(views) > _OPEN_SLIDES:
                views.popitem(last=False)[1].close()
        views.move_to_end(slide)
        return views[slide]


def _normalized(sample: Sample, fitted: FittedSlide) -> Sample:
    """The slide's colours as its tiles will have them. A tile transform can only be trusted to reach its goal."""
    small, job = sample.thinned(_THINNING), fitted.job
    glass = job.template.glass if job.normalizer.uses_template else sample.glass
    if isinstance(fitted.transform, ColorMap):
        return replace(small, pixels=fitted.transform.model_copy()(small.pixels), glass=glass)
    return replace(small, pixels=job.template.pixels[: len(small.pixels)], glass=glass)
