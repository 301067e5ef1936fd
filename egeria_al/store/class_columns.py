"""Finding the class in each row of a user's file."""

from collections.abc import Callable
from pathlib import Path

from egeria_al.core.errors import ArgumentError, InputError
from egeria_al.core.names import name_key, normalise_heading, normalise_name
from egeria_al.core.tiles import NO_DATA, Array
from egeria_al.geo.layers import Layer, has_value, text_field
from egeria_al.geo.readers import Records

VAGUE = ("type", "name")  # a GPS unit fills these in by itself
CLASS = ("class", "classname", "label", "cover", "species", "category", *VAGUE)
# Where a GPS unit or Google Earth lets a person put a class, when the name is a number.
REMARKS = ("cmt", "desc", "description", "folder")
IMAGE = ("image", "file", "filename", "imagename", "photo", "frame")
WINDOW = ("coloff", "rowoff", "width", "height")


UNLABELLED = ("skip", "")
CODES = "codes"
NO_CLASS, NO_POSITION = "without a class", "without a position"  # why a row is left out


def class_column(rows: Records, field: str | None, is_class: Callable[[str], bool]) -> list[str]:
    table = rows.table
    if rows.layer is not None:
        return layer_classes(table.path, rows.layer, field, is_class)
    columns = {heading: [cells[i] for cells in table.rows] for i, heading in enumerate(table.headings)}
    field = field or _evident_field(columns, is_class)
    candidates = [heading for heading in table.headings if normalise_heading(heading) in CLASS]
    if field is None and len(candidates) > 1:
        raise InputError(f"{table.path}: say which column holds the class with `field=` ({', '.join(candidates)}).")
    return rows.texts([normalise_heading(field or candidates[0])]) or [""] * len(table.rows)


def layer_classes(path: Path, layer: Layer, field: str | None, is_class: Callable[[str], bool]) -> list[str]:
    if not layer.fields:
        raise InputError(f"{path}: has no field that could hold a class. Add one; a Shapefile needs its .dbf file.")
    columns = {name: _texts(values) for name, values in layer.fields.items()}
    return columns[text_field(path, layer, field or _evident_field(columns, is_class), CLASS)]


def _texts(values: Array) -> list[str]:
    return [normalise_name(str(value)) if has_value(value) else "" for value in values.tolist()]


def _evident_field(columns: dict[str, list[str]], is_class: Callable[[str], bool]) -> str | None:
    """The one called "class"; or else the only likely one that names a class, if its rivals are vague."""
    if "class" in map(normalise_heading, columns):
        return "class"
    plain = {name for name in columns if normalise_heading(name) in CLASS and normalise_heading(name) not in VAGUE}
    for names in (CLASS, REMARKS):
        likely = {tuple(texts): name for name, texts in columns.items() if normalise_heading(name) in names}
        if holding := [name for texts, name in likely.items() if any(map(is_class, set(texts)))]:
            return holding[0] if len(plain.union(holding)) == 1 else None
    return None


def parse_values(text: str, classes: list[str]) -> dict[str, str]:
    """From "0=water,255=egeria" to a name for each value. "codes" numbers the classes from 0; 255 is unlabelled."""
    if text.strip() == CODES:
        return {str(code): name for code, name in enumerate(classes)} | {str(NO_DATA): "skip"}
    pairs = [entry.partition("=") for entry in text.split(",")]
    if not all(value.strip() and sign for value, sign, _ in pairs):
        raise ArgumentError(f"`values={text!r}` is not a table. Write it as 0=water,255=egeria or '#00ff00=egeria'.")
    return {name_key(value): name.strip() for value, _, name in pairs}


def translated(values: dict[str, str], text: str) -> str:
    """The class that a text stands for; empty if it is to be left unlabelled."""
    name = values.get(name_key(text), text)
    return "" if name_key(text) in values and name_key(name) in UNLABELLED else name
