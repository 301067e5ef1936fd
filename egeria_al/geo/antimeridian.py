"""Handling shapes in longitude and latitude that cross the 180th meridian, where longitudes jump by 360 degrees."""

from typing import Any

import numpy as np
import shapely
from shapely.affinity import translate

from egeria_al.core.tiles import Array
from egeria_al.geo.georeference import wrap_longitude
from egeria_al.geo.layers import LINES, POLYGONS, parts_of, valid_polygon

FULL_CIRCLE = 360
LONGITUDE_SHIFTS = (
    -FULL_CIRCLE,
    0,
    FULL_CIRCLE,
)  # shifts that give the longitudes of one place on either side of the 180th meridian
ANTIMERIDIAN_JUMP = 300  # degrees; an edge that spans more longitude than this is taken to cross the 180th meridian
WORLD = shapely.box(-180, -90, 180, 90)


def unwrap_longitude(lon: Array, near: float) -> Array:
    """Shift each longitude by a multiple of 360 degrees, so that it is as close as possible to `near`."""
    with np.errstate(invalid="ignore"):
        return np.asarray(lon - FULL_CIRCLE * np.round((lon - near) / FULL_CIRCLE))


def unwrap_antimeridian(shapes: Array) -> Array:
    """Return the shapes with longitudes that continue past 180 or -180, where they jumped at that meridian.

    Shapes that do not cross the 180th meridian stay exactly as they are.
    """
    west, _, east, _ = shapely.bounds(shapes).T
    shapes = shapes.copy()
    for row in np.flatnonzero((east > west + ANTIMERIDIAN_JUMP) & (west >= -FULL_CIRCLE) & (east <= FULL_CIRCLE)):
        if _crosses_antimeridian(shapes[row]):
            shapes[row] = shapely.transform(shapes[row], _unwrap_vertices)
    return shapes


def join_across_antimeridian(shapes: Array) -> Array:
    """Return the shapes with each polygon that `cut_at_antimeridian` split joined into one again."""
    west, _, east, _ = shapely.bounds(shapes).T
    shapes = shapes.copy()
    for row in np.flatnonzero((west == -180) & (east == 180) & (shapely.get_dimensions(shapes) == POLYGONS)):
        if all(
            part.bounds[2] - part.bounds[0] < FULL_CIRCLE - ANTIMERIDIAN_JUMP
            for part in parts_of(shapes[row], POLYGONS)
        ):
            shapes[row] = valid_polygon(shapely.transform(shapes[row], _unwrap_vertices))
    return shapes


def cut_at_antimeridian(shapes: Array) -> Array:
    """Return the shapes with polygons split at the 180th meridian, into a part on each side.

    Their longitudes then run from -180 to 180, as GeoJSON, KML and GPX require.
    """
    shapes = unwrap_antimeridian(shapes)
    west, _, east, _ = shapely.bounds(shapes).T
    for row in np.flatnonzero((west < -180) | (east > 180)):
        if (outline := valid_polygon(shapes[row])) is not None:
            pieces = (translate(outline, turn) & WORLD for turn in LONGITUDE_SHIFTS)
            shapes[row] = shapely.MultiPolygon([part for piece in pieces for part in parts_of(piece, POLYGONS)])
    return shapes


def _crosses_antimeridian(shape: Any) -> bool:
    """Tell whether any edge of a shape jumps in longitude, because it crosses the 180th meridian."""
    lines = [*shapely.get_rings(np.array(parts_of(shape, POLYGONS), object)), *parts_of(shape, LINES)]
    steps = (abs(np.diff(shapely.get_coordinates(line)[:, 0])) for line in lines)
    # An edge of exactly 360 degrees belongs to a box around the whole Earth.
    return any(((step > ANTIMERIDIAN_JUMP) & (step != FULL_CIRCLE)).any() for step in steps)


def _unwrap_vertices(corners: Array) -> Array:
    """Shift the longitudes in rows of (lon, lat), so that all are within 180 degrees of the largest one."""
    lon, lat = corners.T
    return np.column_stack([unwrap_longitude(lon, float(wrap_longitude(lon.max()))), lat])
