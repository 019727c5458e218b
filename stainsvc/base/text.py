"""Other people's text, made fit to show."""

import re

# Control characters, marks that reorder text, and the stand-ins for bytes of a file name that are not UTF-8.
_UNREADABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_LONGEST = 1000  # characters; well above any real name or reason


def printable(text: str) -> str:
    """One line, with escapes for what cannot be shown. A file name may hold line breaks and terminal escapes."""
    return _UNREADABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def readable(text: str) -> str:
    """As `printable`, of bounded length, for a page. Markup is left to the template."""
    return printable(text if len(text) <= _LONGEST else f"{text[:_LONGEST]}…")
