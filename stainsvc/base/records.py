"""The base of everything that is validated, frozen and stored as JSON."""

from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator, ValidationError

from stainsvc.base.errors import UsageError


def _frozen_array(value: object) -> NDArray[Any]:
    array = np.asarray(value).view()
    if array.dtype.kind not in "buif" or not np.isfinite(array).all():
        raise ValueError("an array must hold finite numbers")
    array.setflags(write=False)
    return array


Array = Annotated[
    NDArray[Any],
    PlainValidator(_frozen_array),
    PlainSerializer(lambda array, info: array.tolist() if info.mode_is_json() else array),
]
"""A field that is a read-only NumPy array. Only JSON turns it into lists."""


class Record(BaseModel):
    """An immutable value. Unknown fields, NaN and infinity are refused."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def from_user(cls, subject: str, values: dict[str, Any]) -> Self:
        """Validate what a user typed, raising a one-line UsageError that starts with `subject`."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            name = ".".join(map(str, problem["loc"]))
            if problem["type"] == "extra_forbidden":
                known = ", ".join(cls.model_fields) or "none"
                raise UsageError(f"{subject} has no option '{name}'. Its options: {known}.") from None
            setting = f" {name}={problem['input']!s:.200}" if name else ""
            raise UsageError(f"{subject}{setting}: {problem['msg'].removeprefix('Value error, ')}.") from None
