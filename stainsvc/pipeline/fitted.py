"""A slide with its one fit, from which any part of the result can be read without writing it."""

from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Self

import numpy as np

from stainsvc.base.arrays import Pixels, Triple
from stainsvc.base.choices import Verdict
from stainsvc.base.threads import ordered_map
from stainsvc.color.transform import Transform
from stainsvc.outputs.pyramid import CHUNK, Chunk, Pyramid
from stainsvc.outputs.resampling import read_resampled
from stainsvc.pipeline.fitting import fit_slide
from stainsvc.pipeline.job import Job
from stainsvc.pipeline.layout import Layout, lay_out
from stainsvc.pipeline.normalized import NormalizedSlide
from stainsvc.pipeline.preparing import check_unchanged
from stainsvc.qc import rules
from stainsvc.slides.geometry import Region
from stainsvc.slides.sample import Sample
from stainsvc.slides.slide import Slide
from stainsvc.slides.sources import Source


@dataclass(frozen=True, kw_only=True)
class FittedSlide:
    """It holds nothing open, so it can be sent to another process."""

    job: Job
    source: Source
    stamp: str
    transform: Transform
    glass: Triple
    layout: Layout
    verdict: Verdict
    reasons: tuple[str, ...]

    @classmethod
    def of(cls, job: Job, source: Source, slide: Slide, sample: Sample) -> Self:
        """Raises HeldError where `normalize` would hold the slide before rendering it."""
        layout, fit = lay_out(slide, job.recipe_for(slide)), fit_slide(job, slide, sample)
        findings = [*fit.findings, *rules.check_source(slide)]
        return cls(
            job=job,
            source=source,
            stamp=source.stamp(),
            transform=fit.usable(job, slide).model_copy(),
            glass=fit.measures.glass,
            layout=layout,
            verdict=rules.verdict_of(findings),
            reasons=tuple(finding.reason for finding in findings),
        )


class SlideView:
    """A fitted slide, opened. It belongs to the process that opened it, whose threads may share it."""

    def __init__(self, fitted: FittedSlide) -> None:
        self._layout = fitted.layout
        with ExitStack() as stack:
            self.slide = stack.enter_context(fitted.job.open(fitted.source))
            check_unchanged(fitted.source, fitted.stamp)
            self._opened = stack.pop_all()
        # A copy, so that its lookup table goes when the view does.
        self._normalized = NormalizedSlide(self.slide, fitted.transform.model_copy(), fitted.glass, checked=False)

    def close(self) -> None:
        self._opened.close()

    def read(self, region: Region) -> Pixels:
        """Opaque RGBA for a region inside the result's level 0."""
        if self._layout.factors:
            return read_resampled(self._normalized.read, self.slide.region, self._layout.factors, region)
        return self._normalized.read(region)

    def read_halved(self, region: Region, times: int, threads: int = 1) -> Pixels:
        """For a region inside level 0 halved so many `times`. Its memory does not depend on the area under it."""
        under = Region(*(length << times for length in region)).overlap(Region(0, 0, *self._layout.pyramid.size))
        if times == 0 and under.area <= CHUNK**2:
            return self.read(region)
        pyramid = Pyramid((under.width, under.height), stored=(), top=times)

        def read_chunk(chunk: Chunk) -> Pixels:
            return self.read(pyramid.region(chunk).shifted(under.x, under.y))

        chunks = [chunk for root in pyramid.roots() for chunk in pyramid.descendants(root, 0)]
        rgba = np.empty((region.height, region.width, 4), np.uint8)
        with closing(ordered_map(read_chunk, chunks, min(threads, len(chunks)))) as read:
            for root in pyramid.roots():
                rgba[pyramid.region(root).slices] = pyramid.build(root, 0, lambda _: next(read), lambda *_: None)
        return rgba
