"""Streaming every pixel through a frozen transform and into a writer."""

import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np

from stainsvc.base.arrays import Pixels, reuse_freed_memory
from stainsvc.base.errors import PluginError
from stainsvc.base.threads import ordered_map
from stainsvc.color.colormap import GlassMap
from stainsvc.color.density import WHITE
from stainsvc.outputs.formats import WRITERS
from stainsvc.outputs.provenance import Provenance
from stainsvc.outputs.pyramid import CHUNK, Chunk, Pyramid
from stainsvc.outputs.resampling import read_resampled
from stainsvc.outputs.writer import EncodedTile, OutputInfo
from stainsvc.pipeline.job import Job
from stainsvc.pipeline.layout import lay_out
from stainsvc.pipeline.normalized import NormalizedSlide
from stainsvc.pipeline.preparing import Observed, Prepared
from stainsvc.slides.geometry import Region
from stainsvc.slides.slide import Slide

_LARGEST_BRANCH_LEVEL = 2  # 4096 pixels a side: larger ones share few more tiles, and leave threads idle at the end


def load_kernels() -> None:
    """Start numba and load the compiled loops now, rather than during a long-running process's first slide."""
    rgba = np.full((CHUNK, CHUNK, 4), 255, np.uint8)
    GlassMap(source_glass=WHITE, target_glass=WHITE).apply_in_place(rgba)
    Pyramid.halving((CHUNK, CHUNK)).build(Chunk(1, 0, 0), 0, lambda chunk: rgba, lambda chunk, pixels: None)


class Rendering:
    """Writes all or part of one output at `path`. `advance` is told each further share of the whole that is done."""

    def __init__(
        self, job: Job, slide: Slide, prepared: Prepared, path: Path, threads: int, advance: Callable[[float], None]
    ) -> None:
        if prepared.transform is None:
            raise ValueError("a held slide is not rendered")
        report = prepared.report
        layout = lay_out(slide, report.recipe)
        self._slide, self._started = slide, time.perf_counter()
        self._normalized = NormalizedSlide(slide, job.placed(prepared.transform), report.measures.glass, threads)
        self._factors, self._threads, self._advance = layout.factors, threads, advance
        self.pyramid = layout.pyramid
        provenance = Provenance(source=report.source.fingerprint, offset=report.source.offset, recipe=report.recipe)
        info = OutputInfo(
            pyramid=layout.pyramid,
            pixel_size=layout.pixel_size,
            magnification=layout.magnification,
            profile=job.profile_for(slide),
            provenance=provenance.to_json(),
            quality=report.recipe.quality,
        )
        self.writer = WRITERS[report.recipe.format](path, info)
        reuse_freed_memory()

    def close(self) -> None:
        self.writer.close()

    def observed(self) -> Observed:
        """So far."""
        damage, changed = (tuple(sorted(regions)) for regions in (self._slide.damage, self._normalized.changed))
        return Observed(damage=damage, changed=changed, seconds=time.perf_counter() - self._started)

    def render_whole(self) -> None:
        (apex,) = deque(self.render(self.pyramid.roots(), self.writer.append), maxlen=1)
        self.writer.finish(apex)

    def render(
        self, roots: Sequence[Chunk], append: Callable[[list[EncodedTile]], None]
    ) -> Generator[Pixels, None, None]:
        """Write some chunks of one level, with all the chunks under them, and yield the pixels of each.

        Threads render branches: a chunk of a middle level with everything under it. This thread takes the
        branches in order and builds the few levels above them, so memory does not depend on the slide's size.
        """
        pyramid = self.pyramid
        for level in range(min(_LARGEST_BRANCH_LEVEL, roots[0].level), -1, -1):
            branches = [branch for root in roots for branch in pyramid.descendants(root, level)]
            if len(branches) >= 8 * self._threads:
                break
        width, height = pyramid.level_size(level)
        with closing(ordered_map(self._render_branch, branches, min(self._threads, len(branches)))) as rendered:

            def next_branch(branch: Chunk) -> Pixels:
                rgba, tiles = next(rendered)
                append(tiles)
                self._advance(pyramid.region(branch).area / (width * height))
                return rgba

            for root in roots:
                yield pyramid.build(root, level, next_branch, lambda *made: append(self.writer.write(*made)))

    def _render_branch(self, branch: Chunk) -> tuple[Pixels, list[EncodedTile]]:
        tiles: list[EncodedTile] = []

        def emit(chunk: Chunk, rgba: Pixels) -> None:
            tiles.extend(self.writer.write(chunk, rgba))

        def render_chunk(chunk: Chunk) -> Pixels:
            region = self.pyramid.region(chunk)
            if self._factors:
                rgba = read_resampled(self._normalized.read, self._slide.region, self._factors, region)
            else:
                if branch.level and chunk.row % 2 == chunk.column % 2 == 0:  # the first of four
                    self._normalized.read_ahead(Region(*region[:2], 2 * CHUNK, 2 * CHUNK).overlap(self._slide.region))
                rgba = self._normalized.read(region)
            emit(chunk, rgba)
            return rgba

        try:
            return self.pyramid.build(branch, 0, render_chunk, emit), tiles
        except PluginError as error:
            raise PluginError(f"{self._slide.path}: {error}") from error
