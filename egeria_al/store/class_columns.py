"""Finding the class in each row of a user's file."""

from collections.abc import Callable
from pathlib import Path

from egeria_al.core.errors import ArgumentError, InputError
from egeria_al.core.names import name_key, normalise_heading, normalise_name
from egeria_al.core.tiles import NO_DATA, Array
from egeria_al.geo.layers import Layer, has_value, text_field
from egeria_al.geo.readers import Records

VAGUE_HEADINGS = ("type", "name")  # these may not hold a class, because a GPS unit fills them in by itself
SPECIES = ("species", "speciescode", "speciesname", "taxon", "scientificname")
CLASS = ("class", "classname", "label", "cover", *SPECIES, "category", *VAGUE_HEADINGS)
# The fields in which a GPS unit or Google Earth lets a person write a class, when the point's name is a number.
REMARKS = ("cmt", "desc", "description", "folder")
IMAGE = ("image", "file", "filename", "imagename", "photo", "frame")
WINDOW = ("coloff", "rowoff", "width", "height")

UNLABELLED = ("skip", "")
BLANK, OTHERS = ("", "blank"), "*"  # in `values=`: an empty cell, and all the words that are not listed
CODES = "codes"
NO_CLASS, NO_POSITION = "without a class", "without a position"  # why a row is left out


def class_column(rows: Records, field: str | None, is_class: Callable[[str], bool]) -> list[str]:
    """Return the text in the class column for each row of a table or layer.

    The column is `field`, or else is found from the headings and from the values that `is_class` accepts.
    """
    table = rows.table
    if rows.layer is not None:
        return layer_classes(table.path, rows.layer, field, is_class)
    columns = {heading: [cells[i] for cells in table.rows] for i, heading in enumerate(table.headings)}
    field = field or _guess_class_field(columns, is_class)
    candidates = [heading for heading in table.headings if normalise_heading(heading) in CLASS]
    if field is None and len(candidates) > 1:
        raise InputError(f"{table.path}: say which column holds the class with `field=` ({', '.join(candidates)}).")
    return rows.texts([normalise_heading(field or candidates[0])]) or [""] * len(table.rows)


def layer_classes(path: Path, layer: Layer, field: str | None, is_class: Callable[[str], bool]) -> list[str]:
    """Return the text in the class field for each feature of a vector layer. Without `field`, guess the field."""
    if not layer.fields:
        raise InputError(f"{path}: has no field that could hold a class. Add one; a Shapefile needs its .dbf file.")
    columns = {name: _as_texts(values) for name, values in layer.fields.items()}
    return columns[text_field(path, layer, field or _guess_class_field(columns, is_class), CLASS)]


def _as_texts(values: Array) -> list[str]:
    """Convert a field's values to normalised texts. A missing value becomes an empty text."""
    return [normalise_name(str(value)) if has_value(value) else "" for value in values.tolist()]


def _guess_class_field(columns: dict[str, list[str]], is_class: Callable[[str], bool]) -> str | None:
    """Return the heading of the column that clearly holds the classes, or None if there is no such column.

    A column called "class" always wins. Otherwise it is the only column with a likely heading that contains a class
    name, as long as all other likely headings are vague ones. Columns of remarks are tried last.
    """
    if "class" in map(normalise_heading, columns):
        return "class"
    specific = {
        name for name in columns if normalise_heading(name) in CLASS and normalise_heading(name) not in VAGUE_HEADINGS
    }
    for names in (CLASS, REMARKS):
        likely = {tuple(texts): name for name, texts in columns.items() if normalise_heading(name) in names}
        if holding := [name for texts, name in likely.items() if any(map(is_class, set(texts)))]:
            return holding[0] if len(specific.union(holding)) == 1 else None
    return None


def parse_values(text: str, classes: list[str]) -> dict[str, str]:
    """Parse a text such as "0=water,255=egeria" into a class name for each value.

    The text "codes" numbers the classes from 0, and makes 255 unlabelled.
    """
    if text.strip() == CODES:
        return {str(code): name for code, name in enumerate(classes)} | {str(NO_DATA): "skip"}
    pairs = [entry.partition("=") for entry in text.split(",")]
    if not all(sign for _, sign, _ in pairs):
        raise ArgumentError(f"`values={text!r}` is not a table. Write it as 0=water,255=egeria or '#00ff00=egeria'.")
    return {name_key(value): name.strip() for value, _, name in pairs}


def translate_class_name(
    values: dict[str, str], text: str, is_class: Callable[[str], bool] = lambda text: False
) -> str:
    """Return the class name that `values` gives for a text, or else the text itself. Empty means unlabelled.

    A text for which `is_class` is true is not one of the `OTHERS`.
    """
    keys = (name_key(text), *([] if is_class(text) else [OTHERS])) if text else BLANK
    name = next((values[key] for key in keys if key in values), None)
    return text if name is None else "" if name_key(name) in UNLABELLED else name
