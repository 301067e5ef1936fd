"""Reading what a crew found at each station, from tables with a row for each species or a column of ratings."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from functools import partial

from egeria_al.core.names import heading_words, name_key, normalise_heading
from egeria_al.geo.readers import Records
from egeria_al.geo.tables import MISSING
from egeria_al.store.class_columns import BLANK, CLASS, OTHERS, SPECIES, class_column, translate_class_name
from egeria_al.store.labels import is_class_name
from egeria_al.store.workspace import Workspace

ABSENT = "\0absent"  # the target was looked for and not found; no class can have this name
STATION = ("station", "stationid", "site", "siteid", "point", "pointid", "samplingpoint", "waypoint", "plot")
RATING_WORDS = {
    "rating",
    "rake",
    "fullness",
    "density",
    "abundance",
    "percent",
    "pct",
    "biomass",
    "presence",
    "present",
}
NOT_RATINGS = {"total", "depth", "id", "number", "no", "toss", "type"}
NUMBER = re.compile(r"[<>]?\s*\d+(?:[.,]\d+)?\s*%?")
NONE_FOUND = re.compile(r"0+([.,]0+)?\s*%?|n|no|false|absent|none")
SOME_FOUND = ("v", "t", "p", "x", "y", "+", "yes", "true", "present", "trace", "visual")


def has_stations(rows: Records) -> bool:
    """Tell whether a file's headings show that it lists species or stations."""
    return any(heading in (*SPECIES, *STATION) for heading in rows.table.normalised_headings)


def found_classes(workspace: Workspace, rows: Records, field: str | None, values: dict[str, str]) -> list[str]:
    """Return each row's class name: empty if it has none, and `ABSENT` if it says only that there is no target."""
    if (rated := _rated_classes(workspace, rows, field, values)) is not None:
        return rated
    texts = class_column(rows, field, partial(is_class_name, workspace, values))
    is_class = partial(is_class_name, workspace, {})
    names = [translate_class_name(values, text, is_class) for text in texts]
    if (ratings := _ratings_beside_species(rows)) is None:
        return names
    is_target = [workspace.classes.find(name) == workspace.target for name in names]
    # Where a form lists every species at every station, a blank is none. Elsewhere a row says that it was found.
    counts = set(Counter(texts).values())
    is_form = len(counts) == 1 and counts != {1} and any(ratings) and not any(map(_is_none, set(ratings)))
    is_none = [_is_none(rating) or (is_form and not rating) for rating in ratings]
    return [ABSENT if own and none else name for name, own, none in zip(names, is_target, is_none, strict=True)]


def rows_that_count(
    workspace: Workspace, names: Sequence[str], texts: Sequence[str], places: Sequence[Hashable]
) -> list[int]:
    """Return one row for each visit to a place: the one with the target, or else the first with a class.

    `texts` tell the rows' species apart. A species that comes again at a place begins another visit.
    """
    visits: list[dict[str, int]] = []
    latest: dict[Hashable, dict[str, int]] = {}
    for row, (place, text) in enumerate(zip(places, texts, strict=True)):
        if place not in latest or text in latest[place]:
            latest[place] = {}
            visits.append(latest[place])
        latest[place][text] = row

    def rank(row: int) -> tuple[bool, bool, bool]:
        return workspace.classes.find(names[row]) != workspace.target, not names[row], names[row] == ABSENT

    return sorted(min(visit.values(), key=rank) for visit in visits)


def species_texts(rows: Records, names: Sequence[str]) -> list[str]:
    """Return what tells the rows of one station apart: the species as it is written, or else the class."""
    return [name_key(text) for text in rows.texts(SPECIES) or names]


def target_headings(workspace: Workspace, values: dict[str, str], headings: Sequence[str]) -> list[str]:
    """Return the headings that name the target, as "Egeria densa" does, or that `values` translates to it."""
    target = set(heading_words(workspace.classes.names[workspace.target]))
    return [
        heading
        for heading in headings
        if target <= set(heading_words(heading))
        or workspace.classes.find(values.get(name_key(heading), "")) == workspace.target
    ]


def _rated_classes(workspace: Workspace, rows: Records, field: str | None, values: dict[str, str]) -> list[str] | None:
    """Read a column that rates one class at each station. Return None if the classes are not given in that way."""
    headings = rows.table.headings
    own = target_headings(workspace, values, headings)
    if field is None and (len(own) != 1 or any(normalise_heading(name) in (*SPECIES, *CLASS[:3]) for name in headings)):
        return None
    if (cells := rows.texts([normalise_heading(field or own[0])])) is None:
        return None
    written = {name_key(cell) for cell in cells} - MISSING
    some = {cell for cell in written if not _is_none(cell)}
    is_of_target = normalise_heading(field or own[0]) in map(normalise_heading, own)
    usual = workspace.classes.names[workspace.target] if is_of_target else None
    found = {cell: translate_class_name(values, cell) if cell in values or OTHERS in values else usual for cell in some}
    classes = set(found.values()) - {""}
    if None in classes or len(classes) > 1 or not all(NUMBER.fullmatch(cell) or cell in SOME_FOUND for cell in some):
        return None  # class codes, or the classes' own names
    is_target = all(workspace.classes.find(str(name)) == workspace.target for name in classes)
    keys = [key for key in (*sorted(written - some), "0", *BLANK) if key in values]
    none = translate_class_name(values, keys[0]) if keys else ABSENT if is_target else ""
    # A crew that writes 0 for none leaves a blank where it did not look.
    blank = translate_class_name(values, "") if written - some or set(BLANK) & set(values) else none
    names = {cell: str(found[cell]) if cell in some else none for cell in written} | {"": blank, "-": blank}
    return [names.get(name_key(cell), "") for cell in cells]


def _ratings_beside_species(rows: Records) -> list[str] | None:
    """Return the cells of the one column that rates each row's species, or None if there is no such column."""
    table = rows.table
    words = [set(heading_words(heading)) for heading in table.headings]
    columns = [column for column, own in enumerate(words) if own & RATING_WORDS and not own & NOT_RATINGS]
    if len(columns) != 1 or table.find(SPECIES) is None:
        return None
    return [name_key(cells[columns[0]]) for cells in table.rows]


def _is_none(rating: str) -> bool:
    """Tell whether a rating says that nothing was found."""
    return NONE_FOUND.fullmatch(rating) is not None
