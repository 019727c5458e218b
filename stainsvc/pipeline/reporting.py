"""The page that each run leaves, and the page and table that merge all runs in a folder."""

import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import NamedTuple, TextIO

from stainsvc.base.errors import FileError, InputError, UsageError, describe
from stainsvc.base.files import cannot_write
from stainsvc.base.staging import Staging
from stainsvc.base.units import counted
from stainsvc.pipeline.batch import Batch
from stainsvc.pipeline.result import Result
from stainsvc.qc.pages.batch import write_page
from stainsvc.qc.pages.entries import Entry, worst_first
from stainsvc.qc.pages.failures import Failure, is_our_page, read_failures, report_time
from stainsvc.qc.pages.table import is_our_table, write_table
from stainsvc.qc.report import SUFFIX
from stainsvc.slides.file_types import is_folder

_PAGE_NAME = re.compile(r"report(-shard-\d+-of-\d+)?(-\d+)?\.html")
# From the root of an absolute path to its last separator. Folder names may hold spaces, so this errs on the long side.
_FOLDERS = re.compile(r"""(?<![^\s'"(\[=])(?:[A-Za-z]:)?[\\/](?=\S)(?:.*[\\/])?""")
_TRIES = 5  # at a page that other runs keep replacing meanwhile


class Written(NamedTuple):
    path: Path
    usual: Path
    """Differs from `path` if something that is not ours has that name."""


class Merged(NamedTuple):
    page: Written
    table: Written
    entries: list[Entry]
    unreadable: list[Entry]
    """Those of the entries that stand for a QC report or a folder that could not be read."""


def report_run(batch: Batch, results: Sequence[Result]) -> Written | None:
    """Write the page for one run; None if there is no output folder or only a mistyped name. Raises OutputError."""
    out, shard = batch.out_dir, batch.shard
    is_mistyped = not shard and len(results) == 1 and not os.path.lexists(results[0].input)
    if is_mistyped or not is_folder(out):
        return None
    usual = out / (f"report-shard-{shard.number}-of-{shard.total}.html" if shard else "report.html")
    page = _place(usual, is_our_page)
    subject = _title(out) + (f", shard {shard.number} of {shard.total}" if shard else "")
    entries = worst_first(map(_entry_of, results))
    failed = [_failure_of(result, out) for result in results if result.report is None]
    names = {entry.name for entry in entries}
    _confirm_skipped(out, results)

    def write(file: TextIO, recorded: list[Failure]) -> None:
        earlier = [failure for failure in recorded if failure.name not in names and not failure.is_resolved(out)]
        note = f"Earlier runs into this folder left {counted(len(earlier), 'failed input')}, not shown here."
        notes = [f"{note} “stainsvc report” lists all runs together."] if earlier else []
        write_page(file, entries, earlier + failed, subject, notes)

    _replace_page(page.path, write)
    return page


def merge_runs(out: Path) -> Merged:
    """Write the page and the table for every QC report and unresolved failure under `out`."""
    if not is_folder(out):
        raise UsageError(f"{out} is not a folder. Give the output folder of `stainsvc normalize`.")
    reported, pages = _survey(out)
    failures = _unresolved(out, pages)
    if not (reported or failures):
        raise InputError(out, "holds no QC reports", "Give the output folder of `stainsvc normalize`.")
    page, table = _place(out / "report.html", is_our_page), _place(out / "report.csv", is_our_table)
    entries: list[Entry] = []

    def write(file: TextIO, _: list[Failure]) -> None:
        failures = _unresolved(out, {*pages, page.path})
        entries[:] = worst_first(_with_failures(reported, failures))
        outdated = sum(1 for entry in entries if entry.report and entry.error)
        note = f"A later run gave no result for {counted(outdated, 'slide')}, listed first under the earlier verdict."
        write_page(file, entries, failures, f"{_title(out)}, all runs", [note] if outdated else [])

    _replace_page(page.path, write)
    with _staged(table.path) as staging:
        with _drafted(draft := staging.new_path()) as file:
            write_table(file, entries)
        staging.publish(draft, table.path)
    return Merged(page, table, entries, [entry for entry in reported if entry.error])


def _entry_of(result: Result) -> Entry:
    name = str(result.name)
    if result.report:
        return replace(Entry.from_report(name, result.report), skipped=result.skipped)
    if result.verdict:  # held, while an earlier result and its report were kept
        return Entry(name=name, outcome=str(result.verdict), reasons=result.reasons)
    return Entry(name=name, error=_problem(result))


def _failure_of(result: Result, out: Path) -> Failure:
    name = str(result.name)
    return Failure(name, result.input.name, _problem(result), report_time(out, name))


def _problem(result: Result) -> str:
    """Why there is no report, without folders: their names may identify a patient, and a page gets passed around."""
    error, file = result.error, result.input.absolute().name
    if error is None:
        return f"{file}: was held. {' '.join(result.reasons)}"
    if isinstance(error, FileError):
        file, parts = Path(error.path).absolute().name, [f"{error.cause}.", error.remedy]
    else:
        parts = [str(error).removeprefix(f"{result.input}: ")]
    return f"{file}: " + " ".join(_FOLDERS.sub("", part.replace(str(result.input), file)) for part in parts)


def _confirm_skipped(out: Path, results: Sequence[Result]) -> None:
    """An input found to be done already gets no new report, so renew its old one if any page says that it failed."""
    skipped = {str(result.name): result.report for result in results if result.skipped}
    if not skipped:
        return
    pages = [page for page in out.glob("report*.html") if _PAGE_NAME.fullmatch(page.name)]
    for failure in _unresolved(out, pages):
        if report := skipped.get(failure.name):
            with suppress(OSError):  # another user's; the failure then stays listed
                os.utime(report)


def _survey(out: Path) -> tuple[list[Entry], list[Path]]:
    """An entry for each QC report under `out`, and the paths of what may be pages."""
    entries, pages = [], []

    def unlisted(error: OSError) -> None:
        folder = Path(error.filename)
        problem = f"{folder.name}: cannot list the folder ({describe(error)}). Check its permissions."
        entries.append(Entry(name=folder.relative_to(out).as_posix(), error=problem))

    for parent, folders, files in os.walk(out, onerror=unlisted):
        folders[:] = [name for name in folders if not (name.startswith(".") or name.lower().endswith(".zarr"))]
        for name in files:
            if name.endswith(SUFFIX) and not name.startswith("._"):  # macOS leaves such twins on shares
                path = Path(parent, name)
                entries.append(Entry.from_report(path.relative_to(out).as_posix().removesuffix(SUFFIX), path))
            elif _PAGE_NAME.fullmatch(name):
                pages.append(Path(parent, name))
    return entries, pages


def _unresolved(out: Path, pages: Iterable[Path]) -> list[Failure]:
    """With names relative to `out`. Where pages disagree about an input, the newest is right."""
    recorded = []
    for page in pages:
        with suppress(OSError):  # not written yet, or removed meanwhile
            recorded.append((page.stat().st_mtime_ns, page, read_failures(page) or []))
    latest = {}
    for _, page, failures in sorted(recorded):
        for failure in failures:
            if not failure.is_resolved(page.parent):
                name = str(PurePosixPath(*page.parent.relative_to(out).parts, failure.name))
                latest[name, failure.file] = failure._replace(name=name)
    return list(latest.values())


def _with_failures(reported: Sequence[Entry], failures: Sequence[Failure]) -> Iterator[Entry]:
    """A slide that failed after an earlier run had given it a verdict stays one entry, which has both."""
    remaining = {entry.name: entry for entry in reported}
    for failure in failures:
        yield replace(remaining.pop(failure.name, Entry(name=failure.name)), error=failure.error)
    yield from remaining.values()


def _title(out: Path) -> str:
    return out.resolve().name or "Output folder"


def _place(usual: Path, is_ours: Callable[[Path], bool]) -> Written:
    """The usual name, or else the first numbered one, that is free or already ours."""
    numbered = (usual.with_stem(f"{usual.stem}-{number}") for number in itertools.count(2))
    free = (path for path in itertools.chain([usual], numbered) if not os.path.lexists(path) or is_ours(path))
    return Written(next(free), usual)


def _replace_page(page: Path, write: Callable[[TextIO, list[Failure]], None]) -> None:
    """`write` is given the failures on the page so far. It is called again if another run changes them meanwhile."""
    with _staged(page) as staging:
        draft = staging.new_path()
        for _ in range(_TRIES):
            recorded = read_failures(page) or []
            with _drafted(draft) as file:
                write(file, recorded)
            if (read_failures(page) or []) == recorded:
                break
        staging.publish(draft, page)


@contextmanager
def _staged(final: Path) -> Iterator[Staging]:
    try:
        with Staging(final.parent) as staging:
            yield staging
    except OSError as error:
        raise cannot_write(final, error) from error


@contextmanager
def _drafted(draft: Path) -> Iterator[TextIO]:
    with draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        yield file
        file.flush()
        os.fsync(file.fileno())
