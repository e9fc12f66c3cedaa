"""How this project compiles a function."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# fastmath is never on in full: kernels test for NaN.
_OPTIONS = {"nogil": True, "error_model": "numpy", "forceinline": True}


def kernel(function: Function) -> Function:
    """Compile on first use, keep the machine code on disk, and run without the GIL.

    numba's cache notices edits to the kernel's own file only, so kernels call none from another.
    """
    return _compiled(function, {"contract"})


def summing_kernel(function: Function) -> Function:
    """A `kernel` that may add in any order, which lets a sum use the vector unit."""
    return _compiled(function, {"contract", "reassoc"})


def _compiled(function: Function, fastmath: set[str]) -> Function:
    compiled = numba.njit(fastmath=fastmath, **_OPTIONS)(function)
    with suppress(RuntimeError):  # with no folder to write to, each process compiles for itself
        compiled.enable_caching()
    return cast(Function, compiled)
