"""An in-memory cache of computed results."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

Result = TypeVar("Result")


class Memo:
    """A cache of results by key, which is safe to share between threads.

    With `most_bytes`, the results must have `nbytes`, and the least recently used are dropped to stay within that size.
    """

    def __init__(self, most_bytes: int | None = None) -> None:
        self._most_bytes = most_bytes
        self._entries: OrderedDict[Hashable, tuple[object, Any]] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def get(self, key: Hashable, compute: Callable[[], Result], inputs: object = None) -> Result:
        """Return the result that is kept under `key`. Compute it if there is none, or if its `inputs` have changed."""
        with self._lock:
            if (entry := self._entries.get(key)) and (entry[0] is inputs or entry[0] == inputs):
                self._entries.move_to_end(key)
                return cast(Result, entry[1])
        result = compute()
        with self._lock:
            if key in self._entries:
                self._drop(key)
            self._entries[key] = inputs, result
            self._bytes += self._size(result)
            while self._most_bytes is not None and self._bytes > self._most_bytes:
                self._drop(next(iter(self._entries)))
        return result

    def clear(self) -> None:
        """Drop all results."""
        with self._lock:
            self._entries.clear()
            self._bytes = 0

    def _drop(self, key: Hashable) -> None:
        """Remove one result. The caller must hold the lock."""
        self._bytes -= self._size(self._entries.pop(key)[1])

    def _size(self, result: Any) -> int:
        """Return a result's size in bytes, or 0 if the cache has no size limit."""
        return 0 if self._most_bytes is None else int(result.nbytes)
