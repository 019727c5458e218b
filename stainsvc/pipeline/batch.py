"""Many slides: plan them all, then run them. One that fails does not stop the others."""

import itertools
import re
import shutil
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

from stainsvc.base.choices import Format
from stainsvc.base.errors import OutputError, UsageError
from stainsvc.base.staging import Staging
from stainsvc.base.threads import ordered_map
from stainsvc.base.units import format_bytes
from stainsvc.pipeline.job import Job
from stainsvc.pipeline.planning import Planner, Task
from stainsvc.pipeline.result import Result
from stainsvc.pipeline.steps import run_task
from stainsvc.slides.sources import Source

_SMALL = 4096 * 4096  # pixels; inputs up to here run side by side, one thread each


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

    def _check_free_space(self) -> None:
        free, needed = self.free_bytes(), self.expected_bytes
        if free < needed / 2:  # so far short that no error in the estimate explains it
            cause = f"has {format_bytes(free)} of disk space free, but about {format_bytes(needed)} is needed"
            remedy = "Free some space, or choose another disk."
            if any(task.recipe.format is Format.ZARR for task in self.tasks):
                remedy = "Free some space, choose another disk, or use --format tiff."
            raise OutputError(self.out_dir, cause, remedy)

    def _run_tasks(self, staging: Staging, advance: Callable[[float], None]) -> Iterator[Result]:
        threads = self.job.settings.threads
        for is_small, group in itertools.groupby(self.tasks, lambda task: task.pixels <= _SMALL):
            tasks = list(group)
            side_by_side = min(threads, len(tasks)) if is_small else 1

            def run(task: Task, threads_each: int = threads // side_by_side) -> Result:
                return self._run_task(task, staging, threads_each, advance)

            with closing(ordered_map(run, tasks, side_by_side)) as results:
                yield from results

    def _run_task(self, task: Task, staging: Staging, threads: int, advance: Callable[[float], None]) -> Result:
        remaining = 1.0

        def advance_by(share: float) -> None:
            nonlocal remaining
            remaining -= share
            advance(share * task.pixels)

        result = run_task(self.job, task, staging, threads, advance_by)
        advance_by(remaining)  # of a slide that was held or failed
        return result
