"""Work out the reading options that make images read as they did for projects and models of older formats.

Format 1 inferred less about an image than later formats do: bands had no roles, scales or offsets, and holes counted as
ground. A model that learned from such values needs the same values again, so the difference is expressed as explicit
options. A file of format 2 could also ask for the reading of format 1. It showed that by leaving the key "rules" out of
its options.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from egeria_al.core.errors import EgeriaError
from egeria_al.imagery.band_order import is_alpha
from egeria_al.imagery.header import read_header, sample_last_band
from egeria_al.imagery.image import Image
from egeria_al.imagery.options import AUTO, ReadOptions
from egeria_al.imagery.reader import open_raster

# All the band names that format 1 knew. They must never change.
USUAL_ORDER = ("red", "green", "blue", "nir")
KNOWN = {*USUAL_ORDER, "grey", "alpha", "rededge"}
SYNONYMS = {"r": "red", "g": "green", "b": "blue", "n": "nir", "a": "alpha", "gray": "grey", "re": "rededge"}
SYNONYMS |= {"nearinfrared": "nir", "nearir": "nir", "infrared": "nir", "ir": "nir"}


def parse_old_options(stored: dict[str, Any]) -> tuple[ReadOptions, bool]:
    """Parse options of format 1 or 2, and tell whether they ask for images to be read as format 1 read them."""
    given = {name: value for name, value in stored.items() if name != "rules"}
    return ReadOptions.from_json(given), "rules" not in stored


def explicit_options(
    options: ReadOptions, path: Path, files: Sequence[Path], band_names: tuple[str, ...] | None
) -> tuple[ReadOptions, bool]:
    """Add the options that read an image as format 1 did, and tell whether its values would differ without them."""
    modern = replace(options, keep_holes=True)
    explicit = replace(modern, band_names=band_names, as_stored=True)
    try:
        old, new = read_header(path, explicit, files), read_header(path, modern, files)
    except EgeriaError:
        return explicit, False  # the error is reported later, when the image is read
    differs = _values_read(old) != _values_read(new)
    # Format 1 gave all float images one white level. Only their pixels could show whether that matters, so they always
    # get the explicit options.
    return explicit if differs or old.dtype.startswith("float") else modern, differs


def format_1_band_names(path: Path, given: str | None) -> tuple[str, ...]:
    """Name each band of a file as format 1 did: by the user's list, by plain descriptions, or by position."""
    if given not in (None, AUTO):
        return tuple(map(_plain_name, str(given).split(",")))
    with open_raster(path) as dataset:
        tags = [_plain_name(interpretation.name) for interpretation in dataset.colorinterp]
        described = [_plain_name(text or "") for text in dataset.descriptions]
        names = [name if name in KNOWN else "" for name in (described if KNOWN & set(described) else tags)]
        if dataset.count not in (1, 3) and described[-1] != "alpha" and names[-1] in ("alpha", ""):
            names[-1] = "alpha" if is_alpha(sample_last_band(dataset), tags[-1] == "alpha") else ""
    colour = [place for place, name in enumerate(names) if name != "alpha"]
    if len(colour) == 1:
        return tuple("alpha" if name == "alpha" else "grey" for name in names)
    names = ["" if name == "grey" or (name != "alpha" and name in names[:i]) else name for i, name in enumerate(names)]
    is_usual = len(colour) > 2 and all(name in ("", usual) for name, usual in zip(names, USUAL_ORDER, strict=False))
    for place in (place for place in colour if not names[place]):
        is_free = is_usual and place < len(USUAL_ORDER) and USUAL_ORDER[place] not in names
        names[place] = USUAL_ORDER[place] if is_free else f"band{place + 1}"
    return tuple(names)


def _plain_name(text: str) -> str:
    """Normalise a band name: lower case, only letters and digits, and a synonym replaced by the standard name."""
    word = re.sub(r"[\W_]+", "", text.casefold())
    return SYNONYMS.get(word, word)


def _values_read(image: Image) -> tuple[object, ...]:
    """Return the properties of an image that decide which values are read from it."""
    return image.bands, image.indexes, image.alpha, image.nodata, image.encodings
