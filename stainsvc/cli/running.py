"""Running a batch while telling the user how it goes."""

import json
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from stainsvc.base.choices import Format
from stainsvc.base.errors import OutputError
from stainsvc.base.files import size_on_disk
from stainsvc.base.units import counted, format_bytes
from stainsvc.cli.report import announce
from stainsvc.cli.terminal import progress_bar, say
from stainsvc.pipeline.batch import Batch
from stainsvc.pipeline.reporting import report_run
from stainsvc.pipeline.result import Result


def run_batch(
    batch: Batch,
    *,
    as_json: bool = False,
    on_result: Callable[[Result], None] | None = None,
    on_progress: Callable[[float], None] | None = None,
) -> list[Result]:
    """`on_progress` is told, from any thread, what share is done."""
    started = time.perf_counter()
    results = []

    def tell(result: Result) -> None:
        results.append(result)
        tell_result(result, as_json=as_json)
        if on_result:
            on_result(result)

    for result in batch.settled:
        tell(result)
    _announce(batch)
    total = sum(task.pixels for task in batch.tasks)
    meter = _shares(total, on_progress) if on_progress else progress_bar(total)
    with meter as advance, closing(batch.run(advance)) as running:
        for result in running:
            tell(result)
    if len(results) != 1:
        counts = Counter(str(result.verdict or "failed") for result in results)
        tally = "".join(f", {count:,} {outcome}" for outcome, count in counts.most_common())
        say(f"{counted(len(results), 'input')} in {time.perf_counter() - started:.1f} s{tally}.")
    _leave_page(batch, results)
    return results


def tell_result(result: Result, *, as_json: bool) -> None:
    _describe(result)
    if as_json:
        print(json.dumps(json_fields(result)), flush=True)


@contextmanager
def _shares(total_pixels: int, tell: Callable[[float], None]) -> Iterator[Callable[[float], None]]:
    """In the place of a progress bar."""
    lock, done = threading.Lock(), 0.0

    def advance(pixels: float) -> None:
        nonlocal done
        with lock:
            done += pixels
            tell(min(done / total_pixels, 1))

    yield advance


def _leave_page(batch: Batch, results: list[Result]) -> None:
    """The results stand without it, so not getting it is no failure of the run."""
    try:
        if page := report_run(batch, results):
            announce("Report", page)
    except OutputError as error:
        say(f"warning: {error.path}: no report page, as it {error.cause}. Fix that, then run `stainsvc report`.")


def _announce(batch: Batch) -> None:
    if not batch.tasks:
        return
    expected, free = batch.expected_bytes, batch.free_bytes()
    line = f"{counted(len(batch.tasks), 'input')} to normalize: expect about {format_bytes(expected)}"
    zarrs = [task for task in batch.tasks if task.recipe.format is Format.ZARR]
    if saving := sum(task.expected_bytes - task.expected_bytes_as_tiff for task in zarrs):
        line += f" (--format tiff would save about {format_bytes(saving)})"
    say(f"{line}; {format_bytes(free)} is free{', which may not be enough' if free < expected else ''}.")
    if zarrs and any(".zarr" in str(task.output.absolute()).removesuffix(".zarr") for task in zarrs):
        say("warning: QuPath cannot open a Zarr whose path has '.zarr' in it before the end.")


def _describe(result: Result) -> None:
    if result.error:
        say(f"error: {result.error}")
        return
    if result.output is None:
        say(f"{result.verdict}: {result.input}: not published")
    else:
        how = (
            "skipped, already done"
            if result.skipped
            else f"{format_bytes(size_on_disk(result.output))} in {result.seconds:.1f} s"
        )
        cropped = ", cropped at x={}, y={}".format(*result.offset) if any(result.offset) else ""
        say(f"{result.verdict}: {result.input} -> {result.output} ({how}{cropped})")
    for reason in result.reasons:
        say(f"  {reason}")


def json_fields(result: Result) -> dict[str, object]:
    return {
        "input": str(result.input),
        "output": result.output and str(result.output),
        "verdict": result.verdict,
        "reasons": result.reasons,
        "error": result.error and str(result.error),
        "seconds": round(result.seconds, 3),
    }
