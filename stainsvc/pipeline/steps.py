"""One slide, start to finish: open, sample, check, fit, check, render, publish."""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

from stainsvc.base.choices import Verdict
from stainsvc.base.errors import InputError, PluginError, StainsvcError, describe
from stainsvc.base.files import cannot_write, write_flushed
from stainsvc.base.staging import Staging, discard
from stainsvc.color.colormap import ColorMap
from stainsvc.color.profiles import srgb_profile
from stainsvc.outputs.formats import WRITERS
from stainsvc.outputs.provenance import Provenance
from stainsvc.outputs.writer import OutputInfo
from stainsvc.pipeline.fitting import Fit, fit_slide
from stainsvc.pipeline.job import Job
from stainsvc.pipeline.planning import Task, check_existing
from stainsvc.pipeline.rendering import lay_out, render
from stainsvc.pipeline.result import Result
from stainsvc.qc import rules
from stainsvc.qc.pictures import take_pictures
from stainsvc.qc.report import Report, SourceFacts
from stainsvc.slides.sample import Sample, sample_slide
from stainsvc.slides.slide import Slide

_LARGEST_RECORDED_TRANSFORM = 20_000  # bytes of JSON; a larger one holds a table or a profile


class SlideRun:
    """Runs one task. `advance` is told each further share of it that is done."""

    def __init__(self, job: Job, task: Task, staging: Staging, threads: int, advance: Callable[[float], None]) -> None:
        self._job = job
        self._task = task
        self._staging = staging
        self._threads = threads
        self._advance = advance
        self._draft = staging.new_path()
        self._timings: dict[str, float] = {}

    def run(self) -> Result:
        """Whatever goes wrong is returned as the result's error, and leaves nothing behind."""
        started, source = time.perf_counter(), self._task.source
        try:
            result = self._run()
        except StainsvcError as error:
            result = Result(source=source, error=error)
        except OSError as error:  # reading reports its own errors, so this is from writing
            result = Result(source=source, error=cannot_write(self._task.output, error))
        except Exception as error:  # noqa: BLE001 - one slide must not end a batch
            failure = InputError(
                source.path, f"failed unexpectedly ({describe(error)})", "Please report this as a bug."
            )
            failure.__cause__ = error
            result = Result(source=source, error=failure)
        finally:
            discard(self._draft)
        return replace(result, seconds=time.perf_counter() - started)

    def _run(self) -> Result:
        job, source = self._job, self._task.source
        with self._timed("open"):
            stamp, fingerprint = source.stamp(), source.fingerprint()
            slide = job.open(source)
        with slide:
            facts = _facts(slide, stamp, fingerprint)
            with self._timed("sample"):
                sample = sample_slide(slide, self._threads)
            with self._timed("fit_and_check"):
                fit = fit_slide(job, slide, sample)
            held = rules.verdict_of(fit.findings) is Verdict.HOLD and not job.settings.force
            if fit.transform and not held:
                with self._timed("render"):
                    self._render(slide, sample, fit.transform, facts)
        if source.stamp() != stamp:
            raise InputError(source.path, "changed while it was being read", "Run again once it is complete.")
        return self._publish(self._report(slide, sample, fit, facts, held))

    def _render(self, slide: Slide, sample: Sample, transform: ColorMap, facts: SourceFacts) -> None:
        job, recipe = self._job, self._task.recipe
        layout = lay_out(slide, recipe)
        info = OutputInfo(
            pyramid=layout.pyramid,
            pixel_size=layout.pixel_size,
            magnification=layout.magnification,
            profile=job.template.profile if job.normalizer.uses_template else srgb_profile(),
            provenance=Provenance(source=facts.fingerprint, offset=facts.offset, recipe=recipe).to_json(),
            quality=recipe.quality,
        )
        with closing(WRITERS[recipe.format](self._draft, info)) as writer:
            try:
                render(slide, transform, sample.glass, layout, writer, self._threads, self._advance)
            except PluginError as error:
                raise PluginError(f"{slide.path}: {error}") from error

    def _report(self, slide: Slide, sample: Sample, fit: Fit, facts: SourceFacts, held: bool) -> Report:
        with self._timed("pictures"):
            pictures = take_pictures(sample, fit.transform)
        findings = sorted(
            [*fit.findings, *rules.check_source(slide)], key=lambda found: found.verdict is not Verdict.HOLD
        )
        transform = fit.transform
        is_small = transform and len(transform.model_dump_json()) <= _LARGEST_RECORDED_TRANSFORM
        return Report(
            verdict=rules.verdict_of(findings),
            reasons=tuple(finding.reason for finding in findings),
            codes=tuple(finding.code for finding in findings),
            output=None if held else self._task.output.name,
            recipe=self._task.recipe,
            source=facts,
            measures=fit.measures,
            transform=transform.model_dump(mode="json") if transform and is_small else None,
            damage=tuple(sorted(slide.damage)),
            timings=self._timings,
            pictures=pictures,
        )

    def _publish(self, report: Report) -> Result:
        """The output first: a rerun makes up for a missing report, but would trust a report without an output."""
        task = self._task
        if done := check_existing(task, self._job.settings.overwrite):
            return done  # another run got there first
        result = Result(source=task.source, verdict=report.verdict, reasons=report.reasons, offset=report.source.offset)
        if report.output is None and task.output.exists():
            return replace(result, reasons=(*report.reasons, "The earlier result and its report were kept."))
        report_draft: Path = self._staging.new_path()
        write_flushed(report_draft, report.to_bytes())
        if report.output:
            self._staging.publish(self._draft, task.output)
        self._staging.publish(report_draft, task.report)
        return replace(result, output=task.output if report.output else None, report=task.report)

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self._timings[stage] = round(time.perf_counter() - started, 4)


def _facts(slide: Slide, stamp: str, fingerprint: str) -> SourceFacts:
    return SourceFacts(
        fingerprint=fingerprint,
        stamp=stamp,
        format=slide.info.format,
        width=slide.region.width,
        height=slide.region.height,
        offset=(slide.crop.x, slide.crop.y),
        pixel_size=slide.pixel_size,
        magnification=slide.info.magnification,
        has_profile=slide.info.profile is not None,
    )
