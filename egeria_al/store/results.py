"""Keeping small results that are slow to compute in the project's cache, for as long as their inputs stay the same."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from egeria_al import __version__
from egeria_al.core.digest import digest
from egeria_al.core.errors import EgeriaError
from egeria_al.core.files import atomic_write, remove_drafts

KEPT = 4  # results in each slot, since commands may be given other sites or models in turn


class Results:
    """A folder of results as JSON. A `slot` says what a result is, and its `inputs` what it was computed from.

    Both are plain values. A result is read back in its JSON form, and a damaged file counts as empty.
    """

    def __init__(self, folder: Path, is_read_only: bool) -> None:
        self._folder, self._is_read_only = folder, is_read_only
        self._unwritten: dict[Path, dict[str, Any]] = {}  # for a project that cannot be written to

    def get(self, slot: object, inputs: object, compute: Callable[[], Any]) -> Any:
        """Return the result for these inputs, and compute and keep it if there is none."""
        path, key = self._path(slot), digest(__version__, inputs)
        if key not in (kept := self._read(path)):
            return self.put(slot, inputs, compute())
        return kept[key]

    def find(self, slot: object, inputs: object) -> Any:
        """Return the result for these inputs, or None if there is none."""
        return self._read(self._path(slot)).get(digest(__version__, inputs))

    def put(self, slot: object, inputs: object, result: Any) -> Any:
        """Keep a result, and return it as it will be read back."""
        path, key, result = self._path(slot), digest(__version__, inputs), json.loads(json.dumps(result))
        kept = self._read(path)
        if key not in kept or kept[key] != result:
            self._unwritten[path] = kept = dict([*kept.items(), (key, result)][-KEPT:])
            if not self._is_read_only:
                with suppress(EgeriaError, OSError):
                    remove_drafts(self._folder, [path])
                    with atomic_write(path, durable=False) as draft:
                        draft.write_text(json.dumps({"results": kept, "checksum": _checksum(kept)}))
                    self._unwritten.pop(path, None)
        return result

    def _path(self, slot: object) -> Path:
        return self._folder / f"{digest(slot)}.json"

    def _read(self, path: Path) -> dict[str, Any]:
        """Return the results in one slot's file, by the hash of their inputs."""
        if (unwritten := self._unwritten.get(path)) is not None:
            return unwritten
        with suppress(OSError, ValueError, TypeError, KeyError):
            stored = json.loads(path.read_bytes())
            if stored["checksum"] == _checksum(stored["results"]):
                return dict(stored["results"])
        return {}


def _checksum(results: object) -> str:
    """Hash results, so that a damaged digit cannot pass for a figure."""
    return digest(json.dumps(results))
