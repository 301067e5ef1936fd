"""The headings that tables commonly give their columns of coordinates.

They are written as `normalise_heading` returns them. In each list, the more likely headings come first.
"""

from itertools import product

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
