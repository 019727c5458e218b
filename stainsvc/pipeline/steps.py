"""One slide, start to finish, in this process."""

import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from stainsvc.base.errors import InputError, StainsvcError, describe
from stainsvc.base.files import cannot_write, write_flushed
from stainsvc.base.staging import discard, publish
from stainsvc.pipeline.job import Job
from stainsvc.pipeline.planning import Task, check_existing
from stainsvc.pipeline.preparing import check_unchanged, prepare
from stainsvc.pipeline.rendering import Rendering
from stainsvc.pipeline.result import Result
from stainsvc.qc.report import Report


def run_task(job: Job, task: Task, draft: Path, threads: int, advance: Callable[[float], None]) -> Result:
    """Whatever goes wrong is returned as the result's error, and leaves nothing behind.

    `draft` is an unused name in a staging folder. `advance` is told each further share of the task that is done.
    """
    started, source = time.perf_counter(), task.source
    try:
        stamp = source.stamp()
        with job.open(source) as slide:
            prepared = prepare(job, source, slide, stamp, task.output.name, threads)
            observed = []
            if prepared.transform:
                with closing(Rendering(job, slide, prepared, draft, threads, advance)) as rendering:
                    rendering.render_whole()
                    observed.append(rendering.observed())
        check_unchanged(source, stamp)
        report = prepared.completed(observed, job.settings.force)
        result = check_existing(task, job.settings.overwrite) or _publish(task, draft, report)
    except Exception as error:  # noqa: BLE001 - one slide must not end a batch
        result = Result(source=source, error=explain(error, source.path, task.output))
    finally:
        discard(draft)
    return replace(result, seconds=time.perf_counter() - started)


def explain(error: Exception, source: Path, output: Path) -> StainsvcError:
    """Any error of a run, in our own words."""
    if isinstance(error, StainsvcError):
        return error
    if isinstance(error, OSError) and error.filename and Path(error.filename).is_relative_to(source):
        explained: StainsvcError = InputError(source, describe(error), "Check the path and its permissions.")
    elif isinstance(error, OSError):
        explained = cannot_write(output, error)
    elif isinstance(error, MemoryError):
        explained = InputError(source, "needs more memory than is free", "Use fewer --threads, or a machine with more.")
    else:
        explained = InputError(source, f"failed unexpectedly ({describe(error)})", "Please report this as a bug.")
    explained.__cause__ = error
    return explained


def _publish(task: Task, draft: Path, report: Report) -> Result:
    """The output first: a rerun makes up for a missing report, but would trust a report without an output."""
    result = Result(source=task.source, verdict=report.verdict, reasons=report.reasons, offset=report.source.offset)
    if report.output is None and (task.output.exists() or _has_its_result(task.report)):
        return replace(result, reasons=(*report.reasons, "The earlier result and its report were kept."))
    report_draft, spare = draft.with_suffix(".report"), draft.with_suffix(".spare")
    write_flushed(report_draft, report.to_bytes())
    if report.output:
        publish(draft, task.output, spare)
    publish(report_draft, task.report, spare)
    return replace(result, output=task.output if report.output else None, report=task.report)


def _has_its_result(report: Path) -> bool:
    with suppress(InputError):
        return (name := Report.load(report).output) is not None and report.with_name(name).exists()
    return False
