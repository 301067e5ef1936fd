"""The headings that tables commonly give their columns of coordinates.

They are written as `normalise_heading` returns them. In each list, the more likely headings come first.
"""

import re
from collections.abc import Sequence
from itertools import product

from egeria_al.core.names import heading_words, normalise_heading

Names = tuple[str, ...]

LON, LAT = ("lon", "longitude", "long", "lng"), ("lat", "latitude")
QUALIFIERS = ("", "decimal", "dec", "dd", "gps", "wgs84", "dms", "ddm", "dm", "deg", "degrees")


def _combinations(*parts: Names) -> Names:
    """Return every heading that can be made by joining one word from each part, in order and without repeats."""
    return tuple(dict.fromkeys(map("".join, product(*parts))))


def _in_either_order(names: Names, words: Names) -> Names:
    """Return every heading that is one of `names` with one of `words` before it or after it."""
    return (*_combinations(words, names), *_combinations(names, words))


LONGITUDE = (*_in_either_order(LON, QUALIFIERS), *_combinations(LON, ("e", "w")))
LATITUDE = (*_in_either_order(LAT, QUALIFIERS), *_combinations(LAT, ("n", "s")))
EASTING, NORTHING = ("easting", "east", "mapx", "utmx", "utme"), ("northing", "north", "mapy", "utmy", "utmn")
COLUMN, ROW = ("col", "column", "pixelx", "px"), ("row", "pixely", "py")
X, Y = ("x", "pointx", "xcoord"), ("y", "pointy", "ycoord")

# A table may have a column for each part of an angle. Each pair is for the longitude and the latitude.
DEGREES = tuple(_combinations(axis, ("deg", "degrees", "d", "")) for axis in (LON, LAT))
MINUTES = tuple(_combinations(axis, ("min", "minutes", "m")) for axis in (LON, LAT))
SECONDS = tuple(_combinations(axis, ("sec", "seconds")) for axis in (LON, LAT))
HEMISPHERE = tuple(
    (letters, *_combinations(("", "gps"), axis, ("hem", "hemisphere", "dir", "ref", letters)))
    for axis, letters in ((LON, "ew"), (LAT, "ns"))
)

# Columns that hold both the longitude and the latitude in one cell.
LON_FIRST, LAT_FIRST = _combinations(LON, LAT), _combinations(LAT, LON)
POSITION = ("coordinates", "coords", "position", "gps")

WKT = ("wkt", "geometry", "geom", "wktgeom", "thegeom", "footprintwkt", "shape")
# Each box or transect lists the headings of four columns: an x, a y, the other x and the other y.
DEGREE_BOX = tuple(_in_either_order(axis, (end,)) for end in ("min", "max") for axis in (LON, LAT))
BOXES = (
    tuple(_in_either_order(axis, (end,)) for end in ("min", "max") for axis in (("x",), ("y",))),
    (("west",), ("south",), ("east",), ("north",)),
    (("left",), ("top",), ("right",), ("bottom",)),
)
TRANSECT = tuple(_in_either_order(axis, end) for end in (("start", "from"), ("end", "to")) for axis in (LON, LAT))
SIZED_BOX = (
    ("x", "bboxx", "left", "xmin", "col"),
    ("y", "bboxy", "top", "ymin", "row"),
    ("width", "w", "bboxwidth"),
    ("height", "h", "bboxheight"),
)
EXPORTED = "coloff"  # marks a table of exported labels, whose width and height are a tile's and not a box's

# A row with one of these headings may be the header of a table of outlines, or of any kind of places.
OUTLINES = (*WKT, *DEGREE_BOX[0], *(name for box in BOXES for name in box[0]), *SIZED_BOX[0])
PLACES = (
    *OUTLINES,
    *(*LONGITUDE, *DEGREES[0], *EASTING, *COLUMN, *X, EXPORTED),
    *(*LON_FIRST, *LAT_FIRST, *POSITION, *TRANSECT[0]),
)


# Any other two headings are a pair of coordinates if they differ only in these words. The first of each is its name.
AXIS_WORDS = (
    (("lon", *LON, "longitud", "länge", "längengrad"), ("lat", *LAT, "latitud", "breite", "breitengrad")),
    (("easting", "east", "rechtswert", "ostwert", "este"), ("northing", "north", "hochwert", "nordwert", "norte")),
    (("x",), ("y",)),
)
NOT_POSITIONS = {"accuracy", "error", "err", "precision", "offset", "size", "std", "sd", "rms", "min", "max", "bbox"}
EPSG_CODE = re.compile(r"(?<![\d.])(?:epsg\W?(\d{4,5})|(32[67]\d\d|2[56][89]\d\d))(?!\d)", re.IGNORECASE)


def normalise_headings(cells: Sequence[str]) -> list[str]:
    """Normalise a table's headings. If none is a usual one for a place, give its pair of coordinates the usual ones.

    So "site_Latitude (deg)" and "site_Longitude (deg)" become lat and lon. Nothing changes if several pairs fit.
    """
    tidy = [normalise_heading(cell) for cell in cells]
    if _PLACES.intersection(tidy) - {*WKT, *POSITION, *COLUMN}:
        return tidy
    words = [heading_words(cell) for cell in cells]
    for axes in AXIS_WORDS:
        xs, ys = (
            {_rest(own, names): column for column, own in enumerate(words) if set(own) & set(names)} for names in axes
        )
        pairs = [(xs[rest], ys[rest]) for rest in xs.keys() & ys.keys() if not NOT_POSITIONS.intersection(rest)]
        if len(pairs) == 1 and len(set(pairs[0])) == 2:
            tidy[pairs[0][0]], tidy[pairs[0][1]] = axes[0][0], axes[1][0]
        if pairs:
            break
    return tidy


def _rest(words: list[str], names: Names) -> Names:
    """Return a heading's words without those that name its axis or its hemisphere."""
    return tuple(word for word in words if word not in (*names, *"nsew"))


_PLACES = frozenset(PLACES)
