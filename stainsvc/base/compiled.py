"""Compiled loops, through numba."""

import threading
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

_compiling = threading.Lock()


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile `function` on first call, to code that releases the interpreter lock and checks no bounds.

    Starting numba takes longer than normalizing a patch, so it is not even imported until then.
    """
    compiled: Callable[P, R] | None = None

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        nonlocal compiled
        if compiled is None:
            with _compiling:
                compiled = compiled or _compile(function)
        return compiled(*args, **kwargs)

    return call


def _compile(function: Callable[P, R]) -> Callable[P, R]:
    import numba

    compiled: Callable[P, R]
    try:
        compiled = numba.njit(nogil=True, cache=True)(function)
    except RuntimeError:  # no writable cache folder, as in a read-only container
        compiled = numba.njit(nogil=True)(function)
    return compiled
