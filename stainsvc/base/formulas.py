"""Arithmetic that is written once, and runs on arrays, on tensors, and on single numbers inside a kernel.

A formula takes one channel in each argument, and uses only operators, other formulas and the few functions here.
Inside a kernel its numbers are float32 and it has no branches or calls, so the loop around it is vectorized.
"""

from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeAlias, TypeVar

import numpy as np

from stainsvc.base.arrays import at_least, namespace
from stainsvc.base.compiled import inlined

F = TypeVar("F", bound=Callable[..., Any])

Channel: TypeAlias = Any
"""An array, a tensor or a number."""

# Chebyshev fits on 0..1, highest power first: of log2(1 + x) to within 3e-6, and of 2**x to within 6e-6.
_LOG2 = tuple(map(np.float32, [-0.0245685, 0.1176131, -0.2726976, 0.4545085, -0.7173128, 1.4424535, 2.4e-06]))
_EXP2 = tuple(map(np.float32, [0.0136703, 0.051745, 0.2416044, 0.6929729, 1.0000035]))
_FRACTION_BITS, _BIAS = 23, 127  # of a float32


def formula(function: F) -> F:
    """numba caches a kernel by its own file alone: after changing a formula, delete the kernel's __pycache__."""
    return inlined(lambda: _in_single_precision(function))(function)


def single(value: Any) -> Any:
    """A number, or tuples of them, as float32. Anything else stays as it is."""
    if isinstance(value, tuple):
        return tuple(map(single, value))
    return np.float32(value) if type(value) in (int, float) else value


def _in_single_precision(function: Callable[..., Any]) -> Callable[..., Any]:
    """One constant of Python's own would widen everything after it, and halve the speed."""
    code = function.__code__.replace(co_consts=single(function.__code__.co_consts))
    return FunctionType(code, {name: single(value) for name, value in function.__globals__.items()})


def _power_of_number(positive: float, exponent: float) -> np.float32:
    """The processor has no vector instruction for it."""
    bits = np.float32(positive).view(np.int32)
    fraction = np.int32(bits & ((1 << _FRACTION_BITS) - 1) | _BIAS << _FRACTION_BITS).view(np.float32) - np.float32(1)
    logarithm = result = np.float32(0)
    for coefficient in _LOG2:
        logarithm = logarithm * fraction + coefficient
    logarithm = (logarithm + np.float32(np.int32((bits >> _FRACTION_BITS) - _BIAS))) * np.float32(exponent)
    whole = np.floor(logarithm)
    for coefficient in _EXP2:
        result = result * (logarithm - whole) + coefficient
    return result * np.int32((np.int32(whole) + _BIAS) << _FRACTION_BITS).view(np.float32)


@inlined(lambda: _power_of_number)
def power(positive: Channel, exponent: float) -> Channel:
    """A third quicker than `**`. Of what is not positive, the result means nothing."""
    xp = namespace(positive)
    return xp.exp(xp.log(at_least(positive, 1e-12)) * exponent)


@inlined(lambda: lambda positive: power(positive, 1 / 3))
def cube_root(positive: Channel) -> Channel:
    """torch has none, and NumPy's is five times as fast as a power."""
    return np.cbrt(positive) if isinstance(positive, np.ndarray) else power(positive, 1 / 3)


@inlined(lambda: lambda condition, chosen, otherwise: chosen if condition else otherwise)
def where(condition: Channel, chosen: Channel, otherwise: Channel) -> Channel:
    return namespace(chosen).where(condition, chosen, otherwise)


@inlined(lambda: lambda values, lowest, highest: min(max(values, lowest), highest))
def clipped(values: Channel, lowest: float, highest: float) -> Channel:
    return values.clip(lowest, highest)


@inlined(lambda: lambda first, second: min(first, second))
def smaller(first: Channel, second: Channel) -> Channel:
    return namespace(first).minimum(first, second)


@inlined(lambda: lambda first, second: max(first, second))
def larger(first: Channel, second: Channel) -> Channel:
    return namespace(first).maximum(first, second)


def channels_of(rows: Channel) -> tuple[Channel, Channel, Channel]:
    return rows[..., 0], rows[..., 1], rows[..., 2]


def rows_of(channels: tuple[Channel, Channel, Channel]) -> Channel:
    """(..., 3), with each channel contiguous."""
    xp = namespace(channels[0])
    return xp.moveaxis(xp.stack(channels), 0, -1)
