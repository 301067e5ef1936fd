"""The ways in which kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def _compile(function: Function, **options: Any) -> Function:
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:  # neither the installation nor the user's cache folder can be written
        return cast(Function, numba.njit(**options)(function))


def kernel(function: Function) -> Function:
    """Keeps the written order of arithmetic, so that no result depends on where a vector loop begins."""
    return _compile(function, fastmath=False)


def summing_kernel(function: Function) -> Function:
    """May reorder sums, which lets them vectorise. For loops whose length is the same in every block.

    Call it from Python only. Inside another kernel it is reordered once more, but only in the copy that is kept on
    disk, so the first run after installing would round differently from all later ones.
    """
    return _compile(function, fastmath={"reassoc", "nsz", "contract"})
