"""One attempt at one part of a slide's job.

An attempt writes only into a folder of its own, inside the job's staging folder, and that folder counts only
once the catalog has recorded it under a lease that still holds. So a worker that was given up for dead, and
wakes, can spoil nothing.
"""

import math
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from pathlib import Path, PurePosixPath

from stainsvc.base.choices import State, Verdict
from stainsvc.base.errors import SourceChangedError, StainsvcError, UnavailableError
from stainsvc.base.files import flush_folder, write_flushed
from stainsvc.base.staging import publish
from stainsvc.catalog import outputs, queue, reviews
from stainsvc.catalog.jobs import JobRecord
from stainsvc.catalog.location import Location
from stainsvc.catalog.queue import Lease
from stainsvc.color.transform import Transform
from stainsvc.methods.tiling import TileTransform
from stainsvc.outputs.pyramid import CHUNK, Chunk, Pyramid
from stainsvc.pipeline.job import Job
from stainsvc.pipeline.layout import lay_out
from stainsvc.pipeline.preparing import Observed, Prepared, check_unchanged, prepare
from stainsvc.pipeline.rendering import Rendering
from stainsvc.pipeline.splitting import CHUNKS, assemble, render_part, split
from stainsvc.pipeline.steps import explain
from stainsvc.qc.report import Report
from stainsvc.service.context import Service
from stainsvc.service.jobs.running import job_for, regions_for, source_of
from stainsvc.service.orders import Request, Route, StainName
from stainsvc.slides.regions import RegionChoice
from stainsvc.slides.sample import sample_slide
from stainsvc.slides.slide import Slide
from stainsvc.slides.sources import Source
from stainsvc_worker.attempt import Attempt
from stainsvc_worker.naming import check_still_free, reserve_name
from stainsvc_worker.pacing import pixels_in_a_part
from stainsvc_worker.plan import Plan, Rendered, Staged, load_prepared, save_prepared
from stainsvc_worker.pulse import Pulse

_DRAFT, _REPORT = "output", "qc"
_REJECTED = "rejected"  # the code of a reason


class SkippedError(StainsvcError):
    """A rule of the watched folder leaves this slide out."""


class SlideAttempt(Attempt):
    def __init__(self, service: Service, lease: Lease, record: JobRecord, pulse: Pulse) -> None:
        super().__init__(service, lease, record, pulse)
        with service.catalog.reading() as connection:
            plans = queue.results(connection, lease, "prepare") if lease.step != "prepare" else []
        self._request = Request.model_validate(self.record.request)
        self._plan = Plan.model_validate(plans[0]) if plans else None
        self.route = self._request.taken
        self._opened: tuple[Source, str] | None = None

    def run(self) -> None:
        if self.record.state is State.PUBLISHING:  # a worker died between the renames
            with self._service.catalog.reading() as connection:
                staged = Staged.model_validate(queue.results(connection, self._lease, self._lease.step)[0])
                # Its slide may have been replaced, and done, since.
                is_overtaken = outputs.is_overtaken(connection, self._lease.job_id)
            self._rename(staged, replace=not is_overtaken)
        elif self._plan is None:
            self._prepare()
        elif self._lease.step == "render":
            self._render(self._plan)
        else:
            self._finish(self._plan)

    def diagnose(self, error: Exception) -> StainsvcError:
        storage, slide = self._service.storage, self.record.slide
        try:
            if slide:
                storage.check_present(slide.root)
            storage.check_present(self.route.output.root, may_be_empty=self._plan is None)
            with suppress(OSError):
                if self._opened:
                    check_unchanged(*self._opened)
        except (UnavailableError, SourceChangedError) as cause:
            return cause
        return explain(error, storage.path_of(slide) if slide else Path(), storage.path_of(self.route.output))

    def _prepare(self) -> None:
        source, stamp = self._find_source()
        if self._request.by_stain:
            self.route = self._route_by_stain(source)
        job = self._job(regions_for(self._service, self.route.order))
        with job.open(source) as slide:
            recipe = job.recipe_for(slide)
            pyramid = lay_out(slide, recipe).pyramid
            folder = self._make_folder()
            output, report_at = reserve_name(self._service, self.record, self.route.output, recipe)
            prepared = prepare(job, source, slide, stamp, PurePosixPath(output.path).name, self._threads)
            if held := self._held_as_rejected(prepared.report):
                prepared = Prepared(None, held)
            if prepared.transform and len(parts := self._split(job, slide, prepared.transform, pyramid)) > 1:
                save_prepared(prepared, prepared.transform, folder)
                plan = Plan(folder=folder.name, parts=parts, output=output, report=report_at)
                self._complete(plan.model_dump(mode="json"), renders=len(parts))
                return
            observed = []
            if prepared.transform:
                with self._rendering(job, slide, prepared, folder / _DRAFT) as rendering:
                    rendering.render_whole()
                    observed.append(rendering.observed())
        check_unchanged(source, stamp)
        self._publish(self._report(prepared, observed), folder, output, report_at)

    def _split(self, job: Job, slide: Slide, transform: Transform, pyramid: Pyramid) -> list[list[Chunk]]:
        most = self._service.config.part_megapixels * 10**6
        if isinstance(transform, TileTransform) and pyramid.top and max(pyramid.size) > CHUNK:  # else it is one part
            scale = math.prod(pyramid.size) / slide.region.area  # a transform maps pixels before they are resampled
            most = max(min(most, int(pixels_in_a_part(job, transform) * scale)), 1)
        return split(pyramid, most)

    def _render(self, plan: Plan) -> None:
        with self._resumed(plan) as (job, slide, prepared):
            folder = self._make_folder()
            with self._rendering(job, slide, prepared, folder / CHUNKS) as rendering:
                render_part(rendering, plan.parts[self._lease.number], folder)
                rendered = Rendered(folder=folder.name, observed=rendering.observed())
        self._complete(rendered.model_dump(mode="json"))

    def _finish(self, plan: Plan) -> None:
        with self._service.catalog.reading() as connection:
            parts = [Rendered.model_validate(result) for result in queue.results(connection, self._lease, "render")]
        with self._resumed(plan) as (job, slide, prepared):
            folder = self._make_folder()
            with self._rendering(job, slide, prepared, folder / _DRAFT) as rendering:
                assemble(
                    rendering,
                    [(roots, folder.with_name(part.folder)) for roots, part in zip(plan.parts, parts, strict=True)],
                )
        report = self._report(prepared, [part.observed for part in parts])
        self._publish(report, folder, plan.output, plan.report)

    def _report(self, prepared: Prepared, observed: list[Observed]) -> Report:
        report = prepared.completed(observed, self.route.order.force or self._is_released(prepared.report))
        return self._held_as_rejected(report) or report  # again, since a reviewer may have decided meanwhile

    def _is_released(self, report: Report) -> bool:
        """A release does not cover another scan that has taken the slide's place."""
        return self._request.released == report.source.fingerprint

    def _held_as_rejected(self, report: Report) -> Report | None:
        """Where a reviewer has rejected this very result. `force` does not outweigh a person."""
        if self._is_released(report) or _REJECTED in report.codes:
            return None
        with self._service.catalog.reading() as connection:
            job = reviews.standing_rejection(connection, self.record.slide_id, report.source.fingerprint, report.recipe)
        if job is None:
            return None
        reason = f"A reviewer rejected the same result in job {job}. To publish it all the same, release this job."
        found = {"reasons": (reason, *report.reasons), "codes": (_REJECTED, *report.codes)}
        return report.model_copy(update={"verdict": Verdict.HOLD, "output": None, **found})

    def _publish(self, report: Report, folder: Path, output: Location, report_at: Location) -> None:
        is_held = report.output is None
        if not is_held:
            check_still_free(self._service.storage.path_of(output), report.recipe)
        keeps_earlier = is_held and self._service.storage.path_of(output).exists()  # a result, with its own report
        staged = Staged(
            folder=self._staging._replace(path=f"{self._staging.path}/{folder.name}"),
            output=None if is_held else output,
            report=None if keeps_earlier else report_at,
            is_held=is_held,
        )
        write_flushed(folder / _REPORT, report.to_bytes())
        flush_folder(folder)
        self._pulse.write(
            lambda connection: queue.begin_publishing(
                connection, self._lease, report, staged.output, staged.report, staged.model_dump(mode="json")
            )
        )
        self._rename(staged)

    def _rename(self, staged: Staged, *, replace: bool = True) -> None:
        """May be repeated: what has left the staging folder has its name already."""
        storage = self._service.storage
        storage.check_present(staged.folder.root)
        folder = storage.path_of(staged.folder)
        for draft, final in [(folder / _DRAFT, staged.output), (folder / _REPORT, staged.report)]:
            if final and ((replace and draft.exists()) or not storage.path_of(final).exists()):
                publish(draft, storage.path_of(final), spare=folder / f"replaced-{self._lease.token}")
        state = State.HELD if staged.is_held else State.DONE
        self._pulse.write(lambda connection: queue.end_job(connection, self._lease, state))

    def _complete(self, result: dict[str, object], renders: int = 0) -> None:
        progress = self._pulse.progress
        self._pulse.write(lambda connection: queue.complete(connection, self._lease, result, progress, renders))
        self._service.broker.wake(max(renders - 1, 0))  # this worker takes one itself

    def _find_source(self) -> tuple[Source, str]:
        """With its stamp."""
        if self.record.slide is None:
            raise SkippedError("The slide was purged.")
        self._service.storage.check_present(self.record.slide.root)
        source, stamp = source_of(self._service, self.record)
        self._opened = self._opened or (source, stamp)
        return source, stamp

    def _route_by_stain(self, source: Source) -> Route:
        with self._job().open(source) as slide:
            sample = sample_slide(slide, self._threads)
        stain: StainName = (
            "fluorescence" if sample.coverage.dark_field else sample.stain.value if sample.stain else "none"
        )
        self._pulse.write(lambda connection: queue.note_stain(connection, self._lease, stain))
        route = self._request.by_stain.get(stain, self._request.route)
        if route is None:
            raise SkippedError(f"Skipped by a rule of its watched folder, since its stain is {stain}.")
        return route

    def _job(self, regions: RegionChoice | None = None) -> Job:
        force = self.route.order.force or bool(self._request.released)
        return job_for(
            self._service, self.route.order, regions, force=force, threads=self._threads, device=self._device
        )

    @contextmanager
    def _resumed(self, plan: Plan) -> Iterator[tuple[Job, Slide, Prepared]]:
        """Checks before and after that the slide is still the one that was fitted."""
        source, _ = self._find_source()
        self._service.storage.check_present(self._staging.root)
        job = self._job()  # which loads the plugin that defines the transform
        prepared = load_prepared(self._service.storage.path_of(self._staging) / plan.folder)
        check_unchanged(source, prepared.report.source.stamp)
        with job.open(source) as slide:
            yield job, slide, prepared
        check_unchanged(source, prepared.report.source.stamp)

    @contextmanager
    def _rendering(self, job: Job, slide: Slide, prepared: Prepared, path: Path) -> Iterator[Rendering]:
        """Progress comes by the chunk, and a network may need long for one that is resampled from many."""
        with (
            self._pulse.computing() if isinstance(prepared.transform, TileTransform) else nullcontext(),
            closing(Rendering(job, slide, prepared, path, self._threads, self._pulse.advance)) as rendering,
        ):
            yield rendering

    @property
    def _output(self) -> Location:
        return self.route.output

    def _make_folder(self) -> Path:
        """Only the first step makes the staging folder, so a late worker cannot bring back one that was cleared."""
        is_first = self._lease.step == "prepare"
        staging = self._make_staging() if is_first else self._service.storage.path_of(self._staging)
        (staging / self._lease.token).mkdir()
        return staging / self._lease.token
