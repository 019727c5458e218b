"""The two options of whatever computes on this machine."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field

from stainsvc.base.choices import DEVICE_PATTERN
from stainsvc.base.records import Record
from stainsvc.base.threads import available_cores


class Computing(Record):
    threads: int = Field(default_factory=available_cores, ge=1, le=1024)
    device: str = Field("auto", pattern=DEVICE_PATTERN)

    @classmethod
    def from_options(cls, subject: str, given: Mapping[str, Any]) -> Self:
        """As `from_user`, where None stands for the default."""
        return cls.from_user(subject, {name: value for name, value in given.items() if value is not None})
