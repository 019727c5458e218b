"""Talking to a person. All of it goes to standard error, which leaves standard output to programs."""

import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """A file name may hold line breaks and terminal escapes."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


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
