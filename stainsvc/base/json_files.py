"""Reading JSON files that other programs wrote."""

import json
import stat
from pathlib import Path
from typing import Any

from stainsvc.base.errors import InputError, describe

MISSHAPEN = ValueError, LookupError, TypeError, AttributeError, OverflowError
"""What using parsed JSON raises where it has another shape than expected."""


def read_limited(path: Path, max_bytes: int, remedy: str) -> bytes:
    """Raises InputError, and never waits on a pipe."""
    try:
        state = path.stat()
        if not stat.S_ISREG(state.st_mode):
            raise InputError(path, "is not a file", remedy)
        if state.st_size > max_bytes:
            raise InputError(path, f"has {state.st_size:,} bytes; the limit is {max_bytes:,}", remedy)
        return path.read_bytes()
    except OSError as error:
        raise InputError(path, f"cannot be read ({describe(error)})", "Check the path.") from error


def parse_json(content: bytes, path: Path, remedy: str) -> Any:
    """`path` names it in the InputError."""
    if not content:
        raise InputError(path, "is empty", remedy)
    try:
        return json.loads(content)
    except RecursionError:
        raise InputError(path, "is nested too deeply", remedy) from None
    except ValueError as error:
        raise InputError(path, f"is not valid JSON ({error})", remedy) from None


def describe_misshapen(error: Exception) -> str:
    """One of `MISSHAPEN`, for someone who knows the file and not Python."""
    if isinstance(error, KeyError):
        return f"{error} is missing"
    return str(error) if isinstance(error, ValueError) else "a value is of the wrong kind"
