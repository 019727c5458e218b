"""Nested fields with arrays in them, as one safetensors file. Reading one runs nothing and unpickles nothing."""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray
from pydantic_core import to_jsonable_python

from stainsvc.base.errors import InputError, describe

T = TypeVar("T")

UNREADABLE = safetensors.SafetensorError, ValueError, KeyError, TypeError, OverflowError, RecursionError
"""What unpacking and validating foreign content can raise."""

_KEY = "stainsvc"
_TENSOR = "$tensor"
# Of the JSON, whose values take far more memory than their text. The largest labs give a model 800,000 of them.
_MOST_VALUES, _MOST_GROUPS, _DEEPEST = 1_000_000, 50_000, 16


def pack(fields: dict[str, Any]) -> bytes:
    """Each array becomes a tensor named by its path, such as `source.pixels`. The rest is JSON in the metadata."""
    tensors: dict[str, NDArray[Any]] = {}

    def without_arrays(value: Any, path: tuple[str, ...]) -> Any:
        if isinstance(value, np.ndarray):
            tensors[".".join(path)] = np.require(value, requirements="C")
            return {_TENSOR: ".".join(path)}
        if isinstance(value, dict):
            return {key: without_arrays(item, (*path, str(key))) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [without_arrays(item, (*path, str(index))) for index, item in enumerate(value)]
        return value

    text = json.dumps(without_arrays(fields, ()), default=to_jsonable_python)
    return safetensors.numpy.save(tensors, {_KEY: text})


def unpack(content: bytes) -> Any:
    """What was given to `pack`, with lists for tuples. Each tensor may be used once, so nothing outgrows the file."""
    index = content[8 : 8 + int.from_bytes(content[:8], "little")]
    _check_size(index)
    tensors = safetensors.numpy.load(content)
    text = json.loads(index)["__metadata__"][_KEY].encode()  # which `load` does not return
    _check_size(text)  # again, since the index may have held it escaped

    def with_arrays(value: Any, depth: int) -> Any:
        if depth > _DEEPEST:
            raise ValueError("it is nested too deeply")
        if isinstance(value, dict) and _TENSOR in value:
            return tensors.pop(value[_TENSOR])
        if isinstance(value, dict):
            return {key: with_arrays(item, depth + 1) for key, item in value.items()}
        return [with_arrays(item, depth + 1) for item in value] if isinstance(value, list) else value

    return with_arrays(json.loads(text), 0)


def _check_size(text: bytes) -> None:
    if text.count(b",") > _MOST_VALUES or text.count(b"[") + text.count(b"{") > _MOST_GROUPS:
        raise ValueError("it holds too many values")


def digest_of(fields: dict[str, Any]) -> str:
    """SHA-256 of the values alone, so that it outlives changes in how they are laid out in a file."""

    def describe_value(value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return to_jsonable_python(value)
        return value.dtype.str, value.shape, hashlib.sha256(np.ascontiguousarray(value).data).hexdigest()

    return hashlib.sha256(json.dumps(fields, default=describe_value, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class FileFormat:
    """A kind of file that users keep: named, versioned, limited in size, and with a checksum."""

    kind: str
    version: int
    max_bytes: int
    remedy: str
    """For someone whose file is not one."""

    def encode(self, fields: dict[str, Any]) -> bytes:
        return pack({"kind": self.kind, "format_version": self.version, "sha256": digest_of(fields), "fields": fields})

    def read(self, path: str | PathLike[str]) -> bytes:
        """The content for `decode`; none of a file that is too large to be one."""
        try:
            may_be_one = Path(path).stat().st_size <= self.max_bytes and Path(path).is_file()  # a pipe would block
            return Path(path).read_bytes() if may_be_one else b""
        except OSError as error:
            raise InputError(path, f"cannot read the {self.kind} ({describe(error)})", self.remedy) from error

    def decode(self, content: bytes, path: str | PathLike[str], build: Callable[[dict[str, Any]], T]) -> T:
        """`build` may raise ValueError. Raises InputError, naming `path`, for foreign, damaged or newer content."""
        try:
            file = unpack(content)
            if file["kind"] != self.kind:
                raise InputError(path, f"is a {file['kind']:.20}, not a {self.kind}", self.remedy)
            if file["format_version"] > self.version:
                raise InputError(path, f"the {self.kind} is from a newer stainsvc", "Upgrade stainsvc.")
            if file["format_version"] != self.version:
                raise ValueError("there was no such version")
            if digest_of(file["fields"]) != file["sha256"]:
                raise InputError(path, f"the {self.kind} is damaged: it does not match its hash", "Copy it again.")
            return build(file["fields"])
        except UNREADABLE as error:
            raise InputError(path, f"is not a {self.kind}, or is a damaged one", self.remedy) from error
