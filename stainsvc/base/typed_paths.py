"""Paths as people type them in settings."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator


def checked_path_text(text: str) -> str:
    """Raises ValueError for what would silently name another folder than was meant."""
    if not text.strip():  # it would stand for the folder of the settings, which holds the token and the catalog
        raise ValueError("a path cannot be empty")
    if re.search(r"[\x00-\x1f]", text):
        raise ValueError(r"a path cannot hold a control character, such as \t in double quotes. Use single quotes")
    return text


def typed_path(text: str) -> Path:
    """With ~ expanded. Raises ValueError."""
    try:
        return Path(checked_path_text(text)).expanduser()
    except RuntimeError:
        raise ValueError("the path starts with ~, but that home folder is not known") from None


TypedPath = Annotated[
    Path, BeforeValidator(lambda value: typed_path(str(value)) if isinstance(value, str | Path) else value)
]
