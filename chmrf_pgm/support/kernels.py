"""The one way in which hot loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a function with numba on first use, and keep the machine code on disk for later runs."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def inner_kernel(function: Function) -> Function:
    """A `kernel` that other kernels call once a variable, and that makes no arrays of its own.

    Counting references to the arrays it is handed would cost more than its work, so that is switched off.
    """
    compiler = numba.njit(cache=True, nogil=True, error_model="numpy", forceinline=True, _nrt=False)
    return cast(Function, compiler(function))
