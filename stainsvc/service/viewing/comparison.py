"""One job's slide before and after, on one grid of tiles: that of the original as the job framed it."""

import ctypes
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Literal, TypeAlias

import numpy as np

from stainsvc.base.arrays import Pixels, without_alpha
from stainsvc.base.errors import ConflictError, InputError, NotFoundError, StainsvcError, describe
from stainsvc.catalog.jobs import JobRecord
from stainsvc.color.colormap import ColorMap
from stainsvc.pipeline.fitted import FittedSlide
from stainsvc.pipeline.normalized import NormalizedSlide
from stainsvc.pipeline.zooms import Zooms
from stainsvc.qc.report import Report
from stainsvc.service.context import Service
from stainsvc.service.jobs.results import provenance_of
from stainsvc.service.jobs.running import job_for, regions_for, source_of
from stainsvc.service.orders import order_taken
from stainsvc.service.viewing.evidence import report_of, thumbnail
from stainsvc.service.viewing.keeping import Kept
from stainsvc.service.viewing.marks import Layer, layers_of
from stainsvc.service.viewing.photographs import refuse_photograph
from stainsvc.slides.slide import Slide, open_slide
from stainsvc.slides.sources import Source

Side: TypeAlias = Literal["original", "normalized"]

_Tiles: TypeAlias = Callable[[int, int, int], Pixels]


class Comparison:
    """The normalized side is the published result if that is there, and otherwise a preview. Thread-safe."""

    def __init__(self, service: Service, job: JobRecord) -> None:
        self._opened, self._zooms = ExitStack(), list[Zooms]()
        self._builders: list[threading.Thread] = []
        weakref.finalize(self, _close, self._zooms, self._builders, self._opened)
        if (report := report_of(service, job)) is None or job.slide is None:
            raise NotFoundError(f"Job {job.id} has no QC report, or no longer its own, so its slide cannot be shown.")
        refuse_photograph(service.storage.path_of(job.slide), report.recipe.framing, report.source.pixel_size)
        self.size, self.pixel_size = (report.source.width, report.source.height), report.source.pixel_size
        self.tiles: dict[Side, _Tiles] = {}
        """Each takes a zoom, a column and a row, as `Zooms.tile` does."""
        self.problems: dict[Side, str] = {}
        """Why a side has no tiles."""
        self.preview: Literal["exact", "approximate"] | None = None
        """A network's is approximate, since it is made for full resolution only."""
        self.layers: list[Layer] = layers_of(report, None)
        source = slide = None
        try:
            source, slide = self._open_original(service, job, report)
        except StainsvcError as error:
            self.problems["original"] = str(error)
        try:
            if not self._open_result(service, job, report):
                if source is None or slide is None:
                    raise NotFoundError("There is no result to show, and a preview needs the original.")
                self._open_preview(service, job, report, source, slide)
        except StainsvcError as error:
            self.problems["normalized"] = str(error)
        for zooms in self._zooms:
            self._builders.append(threading.Thread(target=zooms.build, name="zooms", daemon=True))
            self._builders[-1].start()

    def progress(self, patience: float) -> float:
        """Of the far zooms, from 0 to 1, after waiting for up to `patience` seconds for each side's."""
        for builder in self._builders:
            builder.join(patience)
        return min((zooms.progress for zooms in self._zooms), default=1)

    def _open_original(self, service: Service, job: JobRecord, report: Report) -> tuple[Source, Slide]:
        (source, stamp), recipe = source_of(service, job), report.recipe
        try:
            if stamp != report.source.stamp and source.fingerprint() != report.source.fingerprint:
                raise ConflictError("The slide's file has changed since this job read it. Submit it again.")
        except OSError as error:
            raise InputError(source.path.name, describe(error), "It may have been archived.") from error
        slide = open_slide(source, crop=recipe.crop, mpp=recipe.source_mpp, fill_damage=True, framing=recipe.framing)
        self._opened.enter_context(slide)
        self._zooms.append(Zooms(slide, report.measures.glass, thumbnail(report, "before"), self.size))
        self.tiles["original"], self.layers = self._zooms[-1].tile, layers_of(report, slide.window)
        return source, slide

    def _open_result(self, service: Service, job: JobRecord, report: Report) -> bool:
        provenance = None
        if job.output:
            with suppress(OSError):
                provenance = provenance_of(path := service.storage.path_of(job.output))
        if not provenance or (provenance.source, provenance.recipe) != (report.source.fingerprint, report.recipe):
            return False
        slide = self._opened.enter_context(open_slide(path, crop=False, fill_damage=True))
        factors = 1.0, 1.0
        if (target := report.recipe.target_mpp) and self.pixel_size:
            factors = target / self.pixel_size[0], target / self.pixel_size[1]
        glass = report.measures.glass_after or report.measures.glass
        self._zooms.append(Zooms(slide, glass, thumbnail(report, "after"), self.size, factors))
        self.tiles["normalized"] = self._zooms[-1].tile
        return True

    def _open_preview(self, service: Service, record: JobRecord, report: Report, source: Source, slide: Slide) -> None:
        """With the fit that releasing the job would make."""
        order = order_taken(record.request)
        job = job_for(service, order, regions_for(service, order), force=True, threads=1, device="cpu")
        fitted = FittedSlide.of(job, source, slide, job.sample(slide))
        self.preview = "exact" if isinstance(fitted.transform, ColorMap) else "approximate"
        normalized = NormalizedSlide(slide, fitted.transform, fitted.glass, checked=False)
        self.tiles["normalized"] = partial(_preview_tile, self._zooms[0], fitted, normalized)


_views = Kept[Comparison](most=6, idle_seconds=600, most_idle=2)  # each may have a few hundred megabytes


def view_of(service: Service, job: JobRecord) -> Comparison:
    """The same one, until the job is run again, rejected or purged."""
    key = service.uid, job.slide_id, job.id, job.run, job.slide, job.output, job.report
    return _views.get(key, lambda: Comparison(service, job))


def close_views(service: Service, slide_id: int | None) -> None:
    """Windows can neither rename nor remove a result while it is open."""
    _views.drop(lambda key: key[:2] == (service.uid, slide_id))


def _preview_tile(
    original: Zooms, fitted: FittedSlide, normalized: NormalizedSlide, times: int, column: int, row: int
) -> Pixels:
    if times == 0:
        return without_alpha(normalized.read(original.region(times, column, row)))
    return np.asarray(fitted.transform(original.tile(times, column, row)))


def _close(all_zooms: list[Zooms], builders: list[threading.Thread], opened: ExitStack) -> None:
    for zooms in all_zooms:
        zooms.stop()
    for builder in builders:
        if builder is not threading.current_thread():  # a collection can happen on any thread
            builder.join()
    opened.close()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)  # glibc would keep the freed tiles, in a heap for each thread that ever made one
