"""Windows' shells leave wildcards and `~` to the program."""

import glob
import os
import re
from collections.abc import Sequence
from itertools import pairwise

_TAKE_PATTERNS = {"--image", "--include", "--exclude", "--metadata", "--case-pattern", "--site-pattern"}
_TAKE_TEXT = {"--note", "--reference", "--text", "--template-from"}
_HOME = re.compile(r"~(?:$|[\\/])")  # Windows would take whatever else follows the ~ for a user's name


def expand_wildcards(arguments: Sequence[str]) -> list[str]:
    """Typer's way would turn `--image "*.svs"` into files, and take `slide[1].svs` for `slide1.svs`."""
    expanded = []
    for previous, argument in pairwise(["", *arguments]):
        if previous in _TAKE_PATTERNS | _TAKE_TEXT:
            expanded.append(argument)
        else:
            path = os.path.expanduser(argument) if _HOME.match(argument) else argument  # noqa: PTH111 - keeps its /
            expanded += sorted(glob.glob(path.replace("[", "[[]"))) or [path]  # noqa: PTH207 - it may be absolute
    return expanded
