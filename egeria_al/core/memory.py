"""Telling glibc when to keep freed memory and when to give it back. Elsewhere these do nothing."""

import ctypes
import sys

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """glibc hands large arrays back to the system and faults them in again, block after block: a tenth of the time."""
    _call("mallopt", M_TRIM_THRESHOLD, 128 << 20)
    _call("mallopt", M_MMAP_THRESHOLD, 32 << 20)


def return_freed_memory() -> None:
    """After a step whose many arrays left holes that the next step's would not fit into."""
    _call("malloc_trim", 0)


def _call(name: str, *arguments: int) -> None:
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)
