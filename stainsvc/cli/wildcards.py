"""Windows' shells leave wildcards and `~` to the program."""

import glob
import os
from collections.abc import Sequence
from itertools import pairwise

_TAKE_PATTERNS = {"--image", "--include", "--exclude", "--metadata", "--case-pattern", "--site-pattern"}


def expand_wildcards(arguments: Sequence[str]) -> list[str]:
    """Typer's way would turn `--image "*.svs"` into files, and take `slide[1].svs` for `slide1.svs`."""
    expanded = []
    for previous, argument in pairwise(["", *arguments]):
        if previous in _TAKE_PATTERNS:
            expanded.append(argument)
        else:
            path = os.path.expanduser(argument)  # noqa: PTH111 - it may be no path, and must keep its spelling
            expanded += sorted(glob.glob(path.replace("[", "[[]"))) or [path]  # noqa: PTH207 - it may be absolute
    return expanded
