"""Comparing names that people have typed, and listing names in messages."""

import re
import unicodedata
from collections.abc import Sequence


def normalise_name(text: str) -> str:
    """Return a name in Unicode's NFC form, with single spaces between its words and none at its ends."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def name_key(text: str) -> str:
    """Return a key for comparing names. It is the same for `Weed`, `weed ` and `WEED`, and for `1` and `1.0`."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", unicodedata.normalize("NFKC", normalise_name(text)).casefold())


def normalise_heading(text: str) -> str:
    """Return a key for comparing column headings. It is the same for `Lat`, `lat_` and `Lat (deg)`."""
    return re.sub(r"[\W_]+", "", re.sub(r"(?<=.)[(\[].*[)\]]\s*$", "", name_key(text)))


def heading_words(text: str) -> list[str]:
    """Split a column's heading into words and numbers in lower case. `gpsLat_32610` has three."""
    return re.findall(r"[^\W\d_]+|\d+", name_key(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)))


def abbreviate_list(names: Sequence[object], most: int) -> str:
    """Join the first `most` names with commas and count the rest, as in "a, b and 3 more"."""
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + more


def counted(count: int, noun: str) -> str:
    """Return a count with its noun in the singular or plural, such as "1 image" or "3 patches"."""
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith(('s', 'ch')) else 's'}"
