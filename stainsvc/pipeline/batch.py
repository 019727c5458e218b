"""Many slides: plan them all, then run them. One that fails does not stop the others."""

import re
import shutil
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

from stainsvc.base.choices import Format
from stainsvc.base.errors import InputError, OutputError, UsageError
from stainsvc.base.processes import process_map
from stainsvc.base.staging import Staging
from stainsvc.base.threads import ordered_map
from stainsvc.base.units import format_bytes
from stainsvc.pipeline.job import Job
from stainsvc.pipeline.planning import Planner, Task
from stainsvc.pipeline.result import Result
from stainsvc.pipeline.steps import run_task
from stainsvc.slides.sources import Source

_SMALL = 4096 * 4096  # pixels; inputs up to here run side by side, one thread each
_MANY = 64  # small inputs, from which starting processes pays


class Shard(NamedTuple):
    """Every `total`-th input, starting with the `number`-th, counted from 1."""

    number: int
    total: int

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", text)
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise UsageError(f"--shard {text}: expected I/N with I from 1 to N, such as 1/4.")
        return cls(int(match[1]), int(match[2]))

    def pick(self, sources: Sequence[Source]) -> list[Source]:
        """By output name, so that the order in which each job lists the inputs does not matter."""
        return sorted(sources, key=lambda source: (str(source.name), str(source.path)))[self.number - 1 :: self.total]


@dataclass(frozen=True)
class Batch:
    job: Job
    out_dir: Path
    shard: Shard | None
    settled: list[Result]
    """Inputs that were refused, or are already done."""
    tasks: list[Task]

    @classmethod
    def plan(cls, job: Job, sources: Sequence[Source], out_dir: Path, shard: Shard | None = None) -> Self:
        """Reads headers only, and writes nothing."""
        if any(folder.exists() and not folder.is_dir() for folder in (out_dir, *out_dir.parents)):
            raise UsageError(f"{out_dir} cannot be the output folder, because a file is in its place.")
        planner = Planner(job, sources, out_dir)
        planned = [planner.plan(source) for source in (shard.pick(sources) if shard else sources)]
        settled = [item for item in planned if isinstance(item, Result)]
        return cls(job, out_dir, shard, settled, [item for item in planned if isinstance(item, Task)])

    @property
    def expected_bytes(self) -> int:
        return sum(task.expected_bytes for task in self.tasks)

    def free_bytes(self) -> int:
        absolute = self.out_dir.absolute()
        return shutil.disk_usage(next(folder for folder in (absolute, *absolute.parents) if folder.exists())).free

    def run(self, advance: Callable[[float], None] = lambda pixels: None) -> Generator[Result, None, None]:
        """The result of each task, in order. `advance` is told, from any thread, of source pixels done."""
        done = 0
        try:
            with Staging(self.out_dir) as staging:  # also with nothing to do: this clears leftovers
                self._check_free_space()
                for result in self._run_tasks(staging, advance):
                    done += 1
                    yield result
        except OutputError as error:
            yield from (Result(source=task.source, error=error) for task in self.tasks[done:])
        except BrokenExecutor:
            cause = "was not finished, because a process of this run crashed or ran out of memory"
            remedy = "Run again with fewer --threads; what is done is skipped."
            for task in self.tasks[done:]:
                yield Result(source=task.source, error=InputError(task.source.path, cause, remedy))

    def _check_free_space(self) -> None:
        free, needed = self.free_bytes(), self.expected_bytes
        if free < needed / 2:  # so far short that no error in the estimate explains it
            cause = f"has {format_bytes(free)} of disk space free, but about {format_bytes(needed)} is needed"
            remedy = "Free some space, or choose another disk."
            if any(task.recipe.format is Format.ZARR for task in self.tasks):
                remedy = "Free some space, choose another disk, or use --format tiff."
            raise OutputError(self.out_dir, cause, remedy)

    def _run_tasks(self, staging: Staging, advance: Callable[[float], None]) -> Iterator[Result]:
        largest = _SMALL if len(self.tasks) > 1 else 0
        small = [task for task in self.tasks if task.pixels <= largest]
        with closing(_side_by_side(self.job, small, staging)) as small_results:
            for task in self.tasks:
                if task.pixels <= largest:
                    result = next(small_results)
                    advance(task.pixels)
                else:
                    result = _run_alone(self.job, task, staging.new_path(), advance)
                yield result


def _run_alone(job: Job, task: Task, draft: Path, advance: Callable[[float], None]) -> Result:
    remaining = 1.0

    def advance_by(share: float) -> None:
        nonlocal remaining
        remaining -= share
        advance(share * task.pixels)

    result = run_task(job, task, draft, job.settings.threads, advance_by)
    advance_by(remaining)  # of a slide that was held or failed
    return result


def _side_by_side(job: Job, tasks: Sequence[Task], staging: Staging) -> Generator[Result, None, None]:
    """Fitting and checking hold the interpreter lock, so only processes speed up inputs that need little else."""
    at_once = min(job.settings.threads, len(tasks)) or 1
    pays = at_once > 1 and len(tasks) >= _MANY and not job.normalizer.uses_gpu
    run = partial(_run_quietly, job, job.settings.threads // at_once)
    return (process_map if pays else ordered_map)(run, ((task, staging.new_path()) for task in tasks), at_once)


def _run_quietly(job: Job, threads: int, work: tuple[Task, Path]) -> Result:
    return run_task(job, *work, threads, lambda share: None)
