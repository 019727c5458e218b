"""Reading JSON files that other programs wrote."""

import json
import stat
from pathlib import Path
from typing import Any

from stainsvc.base.errors import InputError, describe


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
    try:
        return json.loads(content)
    except RecursionError:
        raise InputError(path, "is nested too deeply", remedy) from None
    except ValueError as error:
        raise InputError(path, f"is not valid JSON ({error})", remedy) from None
