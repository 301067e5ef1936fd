"""Reading coordinates and shapes from the columns of a table."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from egeria_al.core.errors import InputError
from egeria_al.core.tiles import Array
from egeria_al.geo import headings
from egeria_al.geo.degrees import LATITUDE, LONGITUDE, Axis, parse_degrees, parse_position
from egeria_al.geo.georeference import LONLAT
from egeria_al.geo.tables import MISSING, Table

AXES = (LONGITUDE, LATITUDE)
# Under the heading "Longitude (W)" people leave out the minus sign. Under "Longitude (E)" they write it.
WEST_OR_SOUTH = re.compile(r"[\s_(\[°](?<![EN]/)(W|S)(?:est|outh)?[)\]]?$", re.IGNORECASE)
WKT = re.compile(r"(?:SRID=(\d+);\s*)?((?:MULTI|GEOMETRYC|POINT|LINES|POLYG)[A-Z ]*(?:\(.*|EMPTY))", re.I | re.DOTALL)
MOST_COLLECTIONS = 100  # geometry collections in one cell, limited because GEOS reads them by recursion

Pair = tuple[Array, Array]


class TableShapes(NamedTuple):
    """The shapes that were built from a table's columns, one for each row."""

    shapes: Array
    crs: str | None  # None unless the table itself states it
    used: list[int]  # the columns that the shapes were built from
    is_sized: bool = False  # whether the shapes are boxes given by a corner, a width and a height


def read_numbers(table: Table, column: int, axis: Axis | None = None) -> Array:
    """Read a column as numbers, with NaN for blank cells. Raise `InputError` for any other text.

    With `axis`, a cell may also hold an angle on that axis, such as 38°02'N.
    """
    values = []
    for row, cells in enumerate(table.rows):
        value = table.number(row, column)
        if value is None and axis:
            value = parse_degrees(cells[column], axis)
        if value is None:
            raise table.fault(row, column, "is not a number. Correct it, or remove the row")
        values.append(value)
    return np.array(values, float)


def read_coordinates(table: Table, names: Sequence[Sequence[str]]) -> list[Array] | None:
    """Read coordinate columns, which alternate between x and y. Return None unless the table has them all.

    `names` holds the possible headings of each column.
    """
    if (columns := _find_columns(table, names)) is None:
        return None
    return [read_numbers(table, column, AXES[place % 2]) for place, column in enumerate(columns)]


def read_lon_lat(table: Table) -> Pair | None:
    """Read a table's longitudes and latitudes, or return None if it has none.

    They may be in two columns, in separate columns for degrees, minutes and seconds, or together in one column.
    """
    if _find_columns(table, (*headings.DEGREES, *headings.MINUTES)) and not _find_columns(table, headings.DEGREE_BOX):
        parts = zip(headings.DEGREES, headings.MINUTES, headings.SECONDS, strict=True)
        columns = [[column for names in own if (column := table.find(names)) is not None] for own in parts]
    elif found := _find_columns(table, (headings.LONGITUDE, headings.LATITUDE)):
        columns = [[column] for column in found]
    else:
        return _read_position_column(table)
    return _read_angles(table, columns[0], LONGITUDE), _read_angles(table, columns[1], LATITUDE)


def table_shapes(table: Table) -> TableShapes | None:
    """Build a shape for each row from WKT, the sides of a box or the ends of a transect.

    Return None if the table has no such columns, or gives only points.
    """
    if from_wkt := _read_wkt_column(table):
        return from_wkt
    if _find_columns(table, (headings.LONGITUDE, headings.LATITUDE)) or table.find([headings.EXPORTED]) is not None:
        return None  # in a table of positions, a column such as "north" or "height" is a measurement
    for names, build in ((headings.DEGREE_BOX, _boxes), (headings.TRANSECT, _lines)):
        if columns := _find_columns(table, names):
            sides = [_read_angles(table, [column], AXES[place % 2]) for place, column in enumerate(columns)]
            return TableShapes(build(sides), LONLAT, columns)
    for names in (*headings.BOXES, headings.SIZED_BOX):
        if columns := _find_columns(table, names):
            x, y, across, down = (read_numbers(table, column, AXES[place % 2]) for place, column in enumerate(columns))
            if names == headings.SIZED_BOX:
                return TableShapes(_boxes([x, y, x + across, y + down]), None, columns, is_sized=True)
            return TableShapes(_boxes([x, y, across, down]), None, columns)
    return None


def _find_columns(table: Table, names: Sequence[Sequence[str]]) -> list[int] | None:
    """Return the index of a column for each group of possible headings, or None if any group has no column."""
    present = set(table.normalised_headings)
    if not all(present.intersection(spellings) for spellings in names):
        return None
    return [column for spellings in names if (column := table.find(spellings)) is not None]


def _read_angles(table: Table, columns: list[int], axis: Axis) -> Array:
    """Read a longitude or a latitude from each row, with NaN where it is blank.

    `columns` hold the whole angle, or its degrees, minutes and seconds. The hemisphere may also be given in a column of
    its own, or in the heading.
    """
    first = columns[0]
    letters = table.find(headings.HEMISPHERE[AXES.index(axis)])
    in_heading = match[1] if (match := WEST_OR_SOUTH.search(table.headings[first])) else ""
    values = []
    for row, cells in enumerate(table.rows):
        text = " ".join(cells[column] for column in columns).strip()
        letter = ("" if letters is None else cells[letters]) or in_heading
        value = parse_degrees(text, axis, letter)
        if value is None and (cells[first].casefold() in MISSING or (len(columns) == 1 and not letter)):
            # The cell may be blank, swapped with the other column, or in the units of the given CRS.
            value = table.number(row, first)
        if value is None:
            example = f"12.5083 or 12°30'30\"{axis.positive}"
            raise table.fault(row, first, f"is not a {axis.name}. Write it as {example}, or remove the row")
        values.append(value)
    return np.array(values, float)


def _read_position_column(table: Table) -> Pair | None:
    """Read longitudes and latitudes from a column that holds both in each cell. Return None if there is none."""
    for names, order in ((headings.LON_FIRST, AXES), (headings.LAT_FIRST, AXES[::-1]), (headings.POSITION, None)):
        if (column := table.find(names)) is None:
            continue
        texts = [cells[column] for cells in table.rows]
        found = [(np.nan, np.nan) if text.casefold() in MISSING else parse_position(text, order) for text in texts]
        if None not in found:
            lon, lat = np.array(found, float).T
            return (lon, lat) if np.isfinite(lon).any() else None
        # If the table has other coordinates, "position" may mean the position along a transect.
        if order or all(table.find(other) is None for other in (headings.EASTING, headings.COLUMN, headings.X)):
            fix = "Write it as 38.04N 121.64W, or call the column 'lat lon' or 'lon lat' to say which comes first"
            raise table.fault(found.index(None), column, f"is not a clear position. {fix}")
    return None


def _read_wkt_column(table: Table) -> TableShapes | None:
    """Read the shapes from a table's WKT column, or return None if it has no such column."""
    columns = (column for name in headings.WKT if (column := table.find([name])) is not None)
    column = next((column for column in columns if any(WKT.fullmatch(cells[column]) for cells in table.rows)), None)
    if column is None:
        return None
    shapes, systems = np.full(len(table.rows), None), set()
    for row, text in enumerate(" ".join(cells[column].split()) for cells in table.rows):
        if text.casefold() in MISSING:
            continue
        if (match := WKT.fullmatch(text)) and text.upper().count("COLLECTION") <= MOST_COLLECTIONS:
            shapes[row] = shapely.from_wkt(match[2], on_invalid="fix")
            systems.add(match[1] and f"EPSG:{match[1]}")
        if shapes[row] is None:
            fix = "A spreadsheet cuts off long text, so export the layer as GeoPackage"
            raise table.fault(row, column, f"is not a whole shape in WKT. {fix}")
    if len(systems) > 1:
        raise InputError(f"{table.path}: its shapes have several SRIDs. Export them in one coordinate system.")
    return TableShapes(shapely.force_2d(shapes), systems.pop(), [column])


def _boxes(sides: list[Array]) -> Array:
    """Build a box for each row from four arrays: x, y, the opposite x and the opposite y."""
    return np.asarray(shapely.box(*sides))


def _lines(ends: list[Array]) -> Array:
    """Build a line for each row from the x and y of its start and its end. A row with a missing value gives None."""
    corners = np.column_stack(ends).reshape(-1, 2, 2)
    return np.array([shapely.LineString(pair) if np.isfinite(pair).all() else None for pair in corners], object)
