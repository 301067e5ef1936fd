"""What tables call their columns of coordinates, as `tidy_heading` spells it. The likelier come first."""

from itertools import product

Names = tuple[str, ...]

LON, LAT = ("lon", "longitude", "long", "lng"), ("lat", "latitude")
QUALIFIERS = ("", "decimal", "dec", "dd", "gps", "wgs84", "dms", "ddm", "dm", "deg", "degrees")


def _joined(*parts: Names) -> Names:
    return tuple(dict.fromkeys(map("".join, product(*parts))))


def _either_way(names: Names, words: Names) -> Names:
    return (*_joined(words, names), *_joined(names, words))


LONGITUDE = (*_either_way(LON, QUALIFIERS), *_joined(LON, ("e", "w")))
LATITUDE = (*_either_way(LAT, QUALIFIERS), *_joined(LAT, ("n", "s")))
EASTING, NORTHING = ("easting", "east", "mapx", "utmx", "utme"), ("northing", "north", "mapy", "utmy", "utmn")
COLUMN, ROW = ("col", "column", "pixelx", "px"), ("row", "pixely", "py")
X, Y = ("x", "pointx", "xcoord"), ("y", "pointy", "ycoord")

# A form may have a box for each part of an angle. Each pair is for the longitude and the latitude.
DEGREES = tuple(_joined(axis, ("deg", "degrees", "d", "")) for axis in (LON, LAT))
MINUTES = tuple(_joined(axis, ("min", "minutes", "m")) for axis in (LON, LAT))
SECONDS = tuple(_joined(axis, ("sec", "seconds")) for axis in (LON, LAT))
HEMISPHERE = tuple(
    (letters, *_joined(("", "gps"), axis, ("hem", "hemisphere", "dir", "ref", letters)))
    for axis, letters in ((LON, "ew"), (LAT, "ns"))
)

# Both in one cell.
LON_FIRST, LAT_FIRST = _joined(LON, LAT), _joined(LAT, LON)
POSITION = ("coordinates", "coords", "position", "gps")

WKT = ("wkt", "geometry", "geom", "wktgeom", "thegeom", "footprintwkt", "shape")
# Each has the names for an x, a y, the other x and the other y.
DEGREE_BOX = tuple(_either_way(axis, (end,)) for end in ("min", "max") for axis in (LON, LAT))
BOXES = (
    tuple(_either_way(axis, (end,)) for end in ("min", "max") for axis in (("x",), ("y",))),
    (("west",), ("south",), ("east",), ("north",)),
    (("left",), ("top",), ("right",), ("bottom",)),
)
TRANSECT = tuple(_either_way(axis, end) for end in (("start", "from"), ("end", "to")) for axis in (LON, LAT))
SIZED_BOX = (
    ("x", "bboxx", "left", "xmin", "col"),
    ("y", "bboxy", "top", "ymin", "row"),
    ("width", "w", "bboxwidth"),
    ("height", "h", "bboxheight"),
)
EXPORTED = "coloff"  # in a table of exported labels, width and height are those of the tile at this column

# A header with one of these may be that of a table of places.
OUTLINES = (*WKT, *DEGREE_BOX[0], *(name for box in BOXES for name in box[0]), *SIZED_BOX[0])
PLACES = (
    *OUTLINES,
    *(*LONGITUDE, *DEGREES[0], *EASTING, *COLUMN, *X, EXPORTED),
    *(*LON_FIRST, *LAT_FIRST, *POSITION, *TRANSECT[0]),
)
