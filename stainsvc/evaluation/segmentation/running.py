"""Giving many lessons: in parallel, and none twice."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing, suppress
from multiprocessing.connection import Connection
from pathlib import Path

from stainsvc.base.errors import InputError, StainsvcError
from stainsvc.base.files import cannot_write, write_atomically
from stainsvc.base.tensor_files import FileFormat
from stainsvc.evaluation.segmentation.design import Lesson
from stainsvc.evaluation.segmentation.lessons import Course, Outcome
from stainsvc.learning.devices import find_device

Progress = Callable[[int, int, Lesson | None], None]
"""Takes the number done, the total, and the lesson that just ended. That is None at the start."""

_FILE = FileFormat("segmentation run", version=1, max_bytes=100_000_000, remedy="Delete it.")
_MOST_ON_A_GPU = 4  # processes, each of which holds memory there

_course: Course
"""Of a worker process."""


def give_all(
    course: Course, lessons: Sequence[Lesson], folder: Path | None, progress: Progress
) -> dict[Lesson, Outcome]:
    """Each outcome is kept in `folder` as soon as it is known, and taken from there the next time."""
    paths = {lesson: folder / f"{course.digest(lesson)[:24]}.run" for lesson in lessons} if folder else {}
    if folder:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise cannot_write(folder, error) from error
    outcomes = {}
    for lesson, path in paths.items():
        with suppress(InputError):  # missing or damaged, so it is given again
            outcomes[lesson] = _FILE.decode(_FILE.read(path), path, Outcome.model_validate)
    progress(len(outcomes), len(lessons), None)
    with closing(_give(course, [lesson for lesson in lessons if lesson not in outcomes])) as given:
        for lesson, outcome in given:
            if folder:
                write_atomically(paths[lesson], _FILE.encode(outcome.model_dump()))
            outcomes[lesson] = outcome
            progress(len(outcomes), len(lessons), lesson)
    return outcomes


def _give(course: Course, lessons: Sequence[Lesson]) -> Generator[tuple[Lesson, Outcome], None, None]:
    """In processes, since a small network spends much of its time in Python."""
    workers = min(course.settings.threads, len(lessons))
    if workers > 1 and find_device(course.settings.device).type != "cpu":
        workers = min(workers, _MOST_ON_A_GPU)
    if workers <= 1:
        yield from ((lesson, course.give(lesson)) for lesson in lessons)
        return
    context = multiprocessing.get_context("spawn")
    lifeline, held_end = context.Pipe(duplex=False)
    with lifeline, ProcessPoolExecutor(workers, context, _start_worker, (course, lifeline)) as pool, held_end:
        try:
            futures = {pool.submit(_give_in_worker, lesson): lesson for lesson in lessons}
            for future in as_completed(futures):
                yield futures[future], future.result()
        except BrokenProcessPool as error:
            remedy = "Run it again with fewer --threads; finished networks are kept."
            raise StainsvcError(f"A training process died, perhaps for lack of memory. {remedy}") from error


def _start_worker(course: Course, lifeline: Connection) -> None:
    """The worker ends as soon as the other end of `lifeline` is closed, as it also is when its parent is killed."""
    global _course
    _course = course

    def follow_parent() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv_bytes()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow_parent, daemon=True).start()


def _give_in_worker(lesson: Lesson) -> Outcome:
    return _course.give(lesson)
