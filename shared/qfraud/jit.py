"""The one way in which this project compiles a function."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Fused multiply-add is the only liberty taken with IEEE arithmetic: kernels test for NaN.
_OPTIONS = {"nogil": True, "fastmath": {"contract"}, "error_model": "numpy"}


def kernel(function: Function) -> Function:
    """Compile on first use, keep the machine code on disk, and run without the GIL.

    numba's cache notices edits to the kernel's own file only, so kernels call none from another.
    """
    return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
