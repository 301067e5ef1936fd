"""Short hashes (digests) that are stored in files, and so must stay the same when the code changes.

A digest is computed from an explicit list of plain values, never from an object. Renaming a class or giving it a field
must not make an audit out of date or change a model's id. A list that has been released is never edited. If more values
are needed, they go into a new list for the next format version.
"""

import hashlib
import json

LENGTH = 12


class NamedValues:
    """A group of named values to be hashed. The names are part of the stored format, and are tied to no class."""

    def __init__(self, tag: str, /, **values: object) -> None:
        self.tag = tag
        self.values = values


def digest(*values: object) -> str:
    """Return a short hash of plain values.

    These may be None, booleans, numbers and text, and lists, tuples, dictionaries and `NamedValues` that hold them.
    """
    return _short_hash(_as_literal(values))


def json_digest(values: object) -> str:
    """Return a short hash of values written as JSON with sorted keys. A list and a tuple give the same hash."""
    return _short_hash(json.dumps(values, sort_keys=True))


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:LENGTH]


def _as_literal(value: object) -> str:
    """Write a value as a Python literal, which is the text that format 1 hashed."""
    if value is None or isinstance(value, bool):
        return str(value)
    for kind in (int, float, str):
        if isinstance(value, kind):
            # Use the built-in type's repr, because NumPy's floats and enumerations would add their type names.
            return kind.__repr__(value)
    if isinstance(value, list):
        if {bool, int, type(None)}.issuperset(map(type, value)):  # many times as fast, for lists of labels
            return repr(value)
        return f"[{', '.join(map(_as_literal, value))}]"
    if isinstance(value, tuple):
        items = ", ".join(map(_as_literal, value))
        return f"({items},)" if len(value) == 1 else f"({items})"
    if isinstance(value, dict):
        items = ", ".join(f"{_as_literal(key)}: {_as_literal(item)}" for key, item in value.items())
        return f"{{{items}}}"
    if isinstance(value, NamedValues):
        items = ", ".join(f"{name}={_as_literal(item)}" for name, item in value.values.items())
        return f"{value.tag}({items})"
    raise TypeError(f"A digest takes plain values, not a {type(value).__name__}. List the fields that matter.")
