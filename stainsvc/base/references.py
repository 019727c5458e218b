"""The form of a name in the catalog, which a command must know before it imports a database library."""

import re

NAME = r"\w[\w-]{0,63}"
REFERENCE = re.compile(rf"({NAME})(?:@([0-9]{{1,9}}))?")


def is_reference(text: str) -> bool:
    """Whether `text` has the form NAME or NAME@VERSION, which no path with a dot or a slash has."""
    return bool(REFERENCE.fullmatch(text))
