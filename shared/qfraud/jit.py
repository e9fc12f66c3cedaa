"""How this project compiles a function."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# fastmath is never on in full: kernels test for NaN.
_OPTIONS = {"cache": True, "nogil": True, "error_model": "numpy", "forceinline": True}


def kernel(function: Function) -> Function:
    """Compile on first use, keep the machine code on disk, and run without the GIL.

    numba's cache notices edits to the kernel's own file only, so kernels call none from another.
    """
    return cast(Function, numba.njit(fastmath={"contract"}, **_OPTIONS)(function))


def summing_kernel(function: Function) -> Function:
    """A `kernel` that may add in any order, which lets a sum use the vector unit."""
    return cast(Function, numba.njit(fastmath={"contract", "reassoc"}, **_OPTIONS)(function))
