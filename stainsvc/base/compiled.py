"""Compiled loops, through numba."""

import threading
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeAlias, TypeVar

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

_MakeBody: TypeAlias = Callable[[], Callable[..., Any]]

_compiling = threading.Lock()
_unregistered: list[tuple[Callable[..., Any], _MakeBody]] = []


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


def inlined(make_body: _MakeBody | None = None) -> Callable[[F], F]:
    """Let kernels call a function. They get its body, or that from `make_body`, with arithmetic freely rearranged."""

    def remember(function: F) -> F:
        _unregistered.append((function, make_body or (lambda: function)))
        return function

    return remember


def _compile(function: Callable[P, R]) -> Callable[P, R]:
    import numba

    while _unregistered:
        _register(*_unregistered.pop())
    compiled: Callable[P, R]
    try:
        compiled = numba.njit(nogil=True, cache=True)(function)
    except RuntimeError:  # no writable cache folder, as in a read-only container
        compiled = numba.njit(nogil=True)(function)
    return compiled


def _register(function: Callable[..., Any], make_body: _MakeBody) -> None:
    from numba.extending import overload

    options = {"fastmath": True, "error_model": "numpy", "forceinline": True}
    overload(function, options, strict=False)(lambda *_: make_body())
