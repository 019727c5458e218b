"""What `stainsvc doctor` finds."""

from enum import StrEnum
from typing import NamedTuple


class Status(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAILED = "failed"


class Finding(NamedTuple):
    check: str
    status: Status
    message: str
    """One line, which ends in the remedy unless all is well."""
