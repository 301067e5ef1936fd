"""Short hashes that are stored, and so must outlive any change to the code.

A digest is taken of an explicit list of plain values, never of an object: renaming a class or giving it a
field must not retire an audit or change a model's id. A released list is never edited. Where more values come
to matter, they go into a list for the next format version.
"""

import hashlib
import json

LENGTH = 12


class NamedValues:
    """Named values within a digest. The names are part of the stored format, and follow no class."""

    def __init__(self, tag: str, /, **values: object) -> None:
        self.tag = tag
        self.values = values


def digest(*values: object) -> str:
    """Of None, booleans, numbers and text, and of lists, tuples, dictionaries and `NamedValues`s of those."""
    return _short_hash(_spelled(values))


def json_digest(values: object) -> str:
    """Of values as JSON with sorted keys, in which a list and a tuple are the same."""
    return _short_hash(json.dumps(values, sort_keys=True))


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:LENGTH]


def _spelled(value: object) -> str:
    """As a Python literal, which is how format 1 spelled them."""
    if value is None or isinstance(value, bool):
        return str(value)
    for kind in (int, float, str):
        if isinstance(value, kind):
            # The plain type's own spelling: NumPy's floats and enumerations would add their names.
            return kind.__repr__(value)
    if isinstance(value, list):
        return f"[{', '.join(map(_spelled, value))}]"
    if isinstance(value, tuple):
        items = ", ".join(map(_spelled, value))
        return f"({items},)" if len(value) == 1 else f"({items})"
    if isinstance(value, dict):
        items = ", ".join(f"{_spelled(key)}: {_spelled(item)}" for key, item in value.items())
        return f"{{{items}}}"
    if isinstance(value, NamedValues):
        items = ", ".join(f"{name}={_spelled(item)}" for name, item in value.values.items())
        return f"{value.tag}({items})"
    raise TypeError(f"A digest takes plain values, not a {type(value).__name__}. List the fields that matter.")
