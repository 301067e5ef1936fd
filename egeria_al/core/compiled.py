"""Decorators that compile numerical functions (kernels) with numba, which is loaded when the first one is called."""

import threading
from collections.abc import Callable
from functools import update_wrapper
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

_lock = threading.Lock()


class _Kernel:
    """A function that is compiled to release the GIL. Its machine code is cached on disk where that is possible."""

    def __init__(self, function: Callable[..., Any], fastmath: object) -> None:
        update_wrapper(self, function)
        self._function, self._compiled = function, None
        self._options = {"nogil": True, "error_model": "numpy", "fastmath": fastmath}

    def __call__(self, *arguments: Any) -> Any:
        return (self._compiled or self._compile())(*arguments)

    @property
    def _numba_type_(self) -> Any:
        """The type by which numba lets another kernel call this one."""
        return self._compile()._numba_type_

    def _compile(self) -> Any:
        """Return numba's dispatcher for the function."""
        import numba

        with _lock:
            if self._compiled is None:
                try:
                    self._compiled = numba.njit(cache=True, **self._options)(self._function)
                except RuntimeError:  # neither the installation nor the user's cache folder can be written
                    self._compiled = numba.njit(**self._options)(self._function)
        return self._compiled


def kernel(function: Function) -> Function:
    """Compile a function with numba, keeping the written order of its arithmetic.

    No result then depends on where a vectorised loop begins.
    """
    return cast(Function, _Kernel(function, fastmath=False))


def summing_kernel(function: Function) -> Function:
    """Compile a function with numba, and allow its sums to be reordered so that they can be vectorised.

    Use it only for loops whose length is the same in every block.

    Call the compiled function from Python only. Inside another kernel its sums are reordered once more, but only in the
    copy that is cached on disk. The first run after installing would then round differently from all later ones.
    """
    return cast(Function, _Kernel(function, fastmath={"reassoc", "nsz", "contract"}))
