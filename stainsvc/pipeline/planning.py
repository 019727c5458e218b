"""Everything that can be decided before work starts: names, clashes, and what is already done."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from stainsvc.base.choices import Format
from stainsvc.base.errors import InputError, OutputError, StainsvcError, describe
from stainsvc.outputs.formats import WRITERS, expected_bytes
from stainsvc.outputs.provenance import Provenance, Recipe
from stainsvc.pipeline.job import Job
from stainsvc.pipeline.layout import lay_out
from stainsvc.pipeline.result import Result
from stainsvc.qc.report import SUFFIX, Report
from stainsvc.slides.sources import Source

OVERWRITE_REMEDY = "Choose another output folder, or use --overwrite."


@dataclass(frozen=True, kw_only=True)
class Task:
    """One input that is still to be normalized."""

    source: Source
    recipe: Recipe
    output: Path
    report: Path
    pixels: int
    """Of the source."""
    expected_bytes: int
    expected_bytes_as_tiff: int


class Namesakes:
    """The sources of a batch by output name, to find those that would overwrite each other."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self._by_name: dict[str, list[Source]] = defaultdict(list)
        for source in sources:
            self._by_name[comparable_name(source)].append(source)

    def check_alone(self, source: Source, verb: str) -> None:
        """Raises InputError. `verb` is what the command does to its inputs."""
        if other := next((other for other in self._by_name[comparable_name(source)] if other != source), None):
            cause = f"would share the output name '{source.name}' with {other.path}"
            raise InputError(source.path, cause, f"Rename one, or {verb} them into separate folders.")


class Planner:
    """Knows all of a batch's sources, every shard's, so that no output can clash with or replace one."""

    def __init__(self, job: Job, sources: Sequence[Source], out_dir: Path) -> None:
        self._job = job
        self._out_dir = out_dir
        self._namesakes = Namesakes(sources)
        files = {path.resolve() for source in sources for path in (source.path, *source.files[:4096])}
        self._untouchable = {_identity(path) for path in files.union(*(path.parents for path in files))} - {None}

    def plan(self, source: Source) -> Task | Result:
        """A result straight away for an input that is refused or already done."""
        try:
            task = self._task_for(source)
            return check_existing(task, self._job.settings.overwrite) or task
        except StainsvcError as error:
            return Result(source=source, error=error)
        except OSError as error:
            path = error.filename or source.path
            return Result(source=source, error=InputError(path, describe(error), "Check the path and its permissions."))

    def _task_for(self, source: Source) -> Task:
        with self._job.open(source) as slide:
            recipe = self._job.recipe_for(slide)
            width, height = lay_out(slide, recipe).pyramid.size
        self._namesakes.check_alone(source, "normalize")
        name = f"{source.name}{self._job.normalizer.output_suffix}"
        output = self._out_dir / f"{name}{WRITERS[recipe.format].suffix}"
        if _identity(output) in self._untouchable or source.path.resolve() in output.resolve().parents:
            raise OutputError(output, "would change a source slide", "Choose another output folder.")
        density = sum(path.stat().st_size for path in source.files) / slide.region.area
        return Task(
            source=source,
            recipe=recipe,
            output=output,
            report=self._out_dir / f"{name}{SUFFIX}",
            pixels=slide.region.area,
            expected_bytes=expected_bytes(recipe.format, recipe.quality is None, width * height, density),
            expected_bytes_as_tiff=expected_bytes(Format.TIFF, False, width * height, density),
        )


def check_existing(task: Task, overwrite: bool) -> Result | None:
    """The result if the task is already done, None if it may go ahead; OutputError if something is in the way."""
    if overwrite:
        return None
    report = None
    if os.path.lexists(task.report):
        try:
            report = Report.load(task.report)
        except InputError as error:
            raise OutputError(
                task.report, "already exists and is not a QC report of this version", OVERWRITE_REMEDY
            ) from error
    exists = os.path.lexists(task.output)
    described = _identity(task.report.with_name(report.output)) if report and report.output else None
    describes_other = described not in (None, _identity(task.output))
    if not (exists or describes_other):
        return None
    fingerprint = (
        report.source.fingerprint
        if report and report.source.stamp == task.source.stamp()
        else task.source.fingerprint()
    )
    report_holds = bool(
        report and report.source.fingerprint == fingerprint and report.recipe.same_colors_as(task.recipe)
    )
    if exists:
        _check_is_same(task, fingerprint)
    if report and describes_other and not report_holds:
        cause = f"already reports on {report.output}, which is from another slide or recipe"
        raise OutputError(task.report, cause, OVERWRITE_REMEDY)
    if not (exists and report and report_holds and report.output):
        return None  # another format of the same result, or a run that died before writing the report
    return Result(
        source=task.source,
        output=task.output,
        verdict=report.verdict,
        reasons=report.reasons,
        report=task.report,
        offset=report.source.offset,
        skipped=True,
    )


def _check_is_same(task: Task, fingerprint: str) -> None:
    try:
        made = Provenance.model_validate_json(WRITERS[task.recipe.format].read_provenance(task.output))
    except Exception as error:  # whatever the file is, it is not ours
        raise OutputError(task.output, "already exists and was not made by stainsvc", OVERWRITE_REMEDY) from error
    if made.source != fingerprint:
        raise OutputError(
            task.output, "already exists, from another slide or an earlier state of this one", OVERWRITE_REMEDY
        )
    if changed := [name for name, value in task.recipe if getattr(made.recipe, name) != value]:
        raise OutputError(
            task.output, f"already exists, from another recipe (other {', '.join(changed)})", OVERWRITE_REMEDY
        )


def comparable_name(source: Source) -> str:
    """Windows and macOS ignore case, and macOS how accents are composed; outputs get copied to both."""
    return unicodedata.normalize("NFC", str(source.name)).casefold()


def _identity(path: Path) -> tuple[int, int] | Path | None:
    """The same for every name of one file."""
    with suppress(OSError):
        state = path.stat()
        return (state.st_dev, state.st_ino) if state.st_ino else path.resolve()  # some shares number no files
    return None
