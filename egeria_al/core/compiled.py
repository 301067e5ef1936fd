"""Decorators that compile numerical functions (kernels) with numba."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def _compile(function: Function, **options: Any) -> Function:
    """Compile a function that releases the GIL, and cache the machine code on disk where that is possible."""
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # neither the installation nor the user's cache folder can be written
        return cast(Function, numba.njit(**options)(function))


def kernel(function: Function) -> Function:
    """Compile a function with numba, keeping the written order of its arithmetic.

    No result then depends on where a vectorised loop begins.
    """
    return _compile(function, fastmath=False)


def summing_kernel(function: Function) -> Function:
    """Compile a function with numba, and allow its sums to be reordered so that they can be vectorised.

    Use it only for loops whose length is the same in every block.

    Call the compiled function from Python only. Inside another kernel its sums are reordered once more, but only in the
    copy that is cached on disk. The first run after installing would then round differently from all later ones.
    """
    return _compile(function, fastmath={"reassoc", "nsz", "contract"})
