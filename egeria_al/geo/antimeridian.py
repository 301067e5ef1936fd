"""Shapes in longitude and latitude that cross the 180th meridian, where longitudes jump by a full turn."""

from typing import Any

import numpy as np
import shapely
from shapely.affinity import translate

from egeria_al.core.tiles import Array
from egeria_al.geo.georeference import wrap_longitude
from egeria_al.geo.layers import LINES, POLYGONS, parts_of, valid_polygon

TURN = 360
TURNS = (-TURN, 0, TURN)  # a place has a longitude on either side of the 180th meridian
JUMP = 300  # degrees; a side that long is meant to go the short way round
WORLD = shapely.box(-180, -90, 180, 90)


def unwrap_longitude(lon: Array, near: float) -> Array:
    """The same longitudes, each written as the number that is closest to another."""
    with np.errstate(invalid="ignore"):
        return np.asarray(lon - TURN * np.round((lon - near) / TURN))


def unwrap_antimeridian(shapes: Array) -> Array:
    """A shape whose longitudes jump runs on past 180 instead. All others stay exactly as they are."""
    west, _, east, _ = shapely.bounds(shapes).T
    shapes = shapes.copy()
    for row in np.flatnonzero((east > west + JUMP) & (west >= -TURN) & (east <= TURN)):
        if _is_torn(shapes[row]):
            shapes[row] = shapely.transform(shapes[row], _gathered)
    return shapes


def join_across_antimeridian(shapes: Array) -> Array:
    """A polygon that was `cut_at_antimeridian` is one again."""
    west, _, east, _ = shapely.bounds(shapes).T
    shapes = shapes.copy()
    for row in np.flatnonzero((west == -180) & (east == 180) & (shapely.get_dimensions(shapes) == POLYGONS)):
        if all(part.bounds[2] - part.bounds[0] < TURN - JUMP for part in parts_of(shapes[row], POLYGONS)):
            shapes[row] = valid_polygon(shapely.transform(shapes[row], _gathered))
    return shapes


def cut_at_antimeridian(shapes: Array) -> Array:
    """With longitudes from -180 to 180, as GeoJSON, KML and GPX ask. A polygon gets a part on each side."""
    shapes = unwrap_antimeridian(shapes)
    west, _, east, _ = shapely.bounds(shapes).T
    for row in np.flatnonzero((west < -180) | (east > 180)):
        if (outline := valid_polygon(shapes[row])) is not None:
            pieces = (translate(outline, turn) & WORLD for turn in TURNS)
            shapes[row] = shapely.MultiPolygon([part for piece in pieces for part in parts_of(piece, POLYGONS)])
    return shapes


def _is_torn(shape: Any) -> bool:
    lines = [*shapely.get_rings(np.array(parts_of(shape, POLYGONS), object)), *parts_of(shape, LINES)]
    steps = (abs(np.diff(shapely.get_coordinates(line)[:, 0])) for line in lines)
    # A side of just one turn belongs to a box round the whole Earth.
    return any(((step > JUMP) & (step != TURN)).any() for step in steps)


def _gathered(corners: Array) -> Array:
    lon, lat = corners.T
    return np.column_stack([unwrap_longitude(lon, float(wrap_longitude(lon.max()))), lat])
