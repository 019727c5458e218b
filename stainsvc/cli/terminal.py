"""Talking to a person. All of it goes to standard error, which leaves standard output to programs."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from stainsvc.base.text import printable


def say(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)


@contextmanager
def progress_bar(total_pixels: int) -> Iterator[Callable[[float], None]]:
    """Yields a function to call with each further count of pixels done. Draws only on a terminal."""
    if not (total_pixels and sys.stderr.isatty()):
        yield lambda pixels: None
        return

    from rich.console import Console
    from rich.progress import BarColumn, Progress, ProgressColumn, Task, TaskProgressColumn, TimeRemainingColumn
    from rich.text import Text

    class RateColumn(ProgressColumn):
        def render(self, task: Task) -> Text:
            return Text(f"{(task.speed or 0) / 1e6:.1f} MP/s")

    columns = (BarColumn(), TaskProgressColumn(), RateColumn(), TimeRemainingColumn(), "left")
    console = Console(stderr=True, soft_wrap=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as progress:
        bar = progress.add_task("", total=total_pixels)
        yield lambda pixels: progress.advance(bar, pixels)
