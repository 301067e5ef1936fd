"""Vector layers in memory, which are the same for every file format, and helpers for their shapes and fields."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from egeria_al.core.errors import InputError
from egeria_al.core.names import name_key, normalise_heading
from egeria_al.core.tiles import Array
from egeria_al.geo.georeference import reproject

POINTS, LINES, POLYGONS = range(3)  # the values of `shapely.get_dimensions`
MOST_LISTED = 30  # layer names in one message


@dataclass(frozen=True, eq=False)
class Layer:
    """A vector layer: an array of shapely geometries, a column of values for each field, and a coordinate system.

    A feature without a geometry has None in `shapes`.
    """

    shapes: Array
    fields: dict[str, Array]
    crs: str | None

    def in_crs(self, crs: str | None) -> "Layer":
        """Return the layer reprojected to `crs`, or unchanged if either coordinate system is unknown."""
        if self.crs is None or crs is None:
            return self
        moved = shapely.transform(self.shapes, lambda xy: np.column_stack(reproject(xy[:, 0], xy[:, 1], self.crs, crs)))
        return replace(self, shapes=moved, crs=crs)


def has_value(value: object) -> bool:
    """Tell whether a field's value is present. GDAL gives None for missing text, and NaN for a missing number."""
    return value is not None and value == value


def require_crs(path: Path, crs: str | None) -> None:
    """Raise `InputError` if a file has no coordinate system."""
    if crs is None:
        raise InputError(
            f"{path}: has no coordinate system (a Shapefile's .prj file). Give it with `crs=`, as EPSG:32610."
        )


def parts_of(shape: Any, dimension: int) -> list[Any]:
    """Return the single points, lines or polygons of a shape. `dimension` is `POINTS`, `LINES` or `POLYGONS`."""
    if shape is None or shape.is_empty:
        return []
    if hasattr(shape, "geoms"):
        return [part for member in shape.geoms for part in parts_of(member, dimension)]
    return [shape] if shapely.get_dimensions(shape) == dimension else []


def valid_polygon(shape: Any) -> Any:
    """Repair a shape and return its polygons as one geometry.

    Return None if it has no area, or has a coordinate that is not finite.
    """
    if shape is None or not np.isfinite(shapely.get_coordinates(shape)).all():
        return None
    parts = shapely.get_parts(shapely.get_parts(shapely.make_valid(shape, method="structure", keep_collapsed=False)))
    polygons = [part for part in parts if part.geom_type == "Polygon" and part.area > 0]
    return shapely.union_all(polygons) if polygons else None


def enclosed_polygon(shape: Any) -> Any:
    """Return a shape's polygons, repaired. If it has only lines, return the area that they enclose.

    Return None if there is neither.
    """
    lines = [shapely.get_coordinates(line) for line in parts_of(shape, LINES)]
    if not lines or parts_of(shape, POLYGONS):
        return valid_polygon(shape)
    rings = [_close_line(line) for line in lines]
    if None in rings:  # a GPS unit starts a new segment after each pause
        return _close_line(np.concatenate(lines))
    enclosed = rings[0]
    for ring in rings[1:]:
        enclosed = enclosed ^ ring  # a ring within another is a hole
    return valid_polygon(enclosed)


def _close_line(corners: Array) -> Any:
    """Return the polygon that a nearly closed line encloses, or None if the line is not nearly closed.

    Nobody ends a GPS track exactly where it began. So a gap is allowed if it is small compared with the polygon's
    width: at most its area divided by its perimeter.
    """
    if len(corners) < 4 or (polygon := valid_polygon(shapely.Polygon(corners))) is None:
        return None
    gap = np.linalg.norm(corners[0] - corners[-1])
    return polygon if gap <= polygon.area / polygon.length else None


def text_field(path: Path, layer: Layer, given: str | None, usual: Sequence[str]) -> str:
    """Choose the field that holds a layer's names. Raise `InputError` if the choice is not clear.

    It is the field `given`, or else the only one with a name in `usual`, or else the only one that holds text, or else
    the layer's only field.
    """
    if given is not None:
        matches = [name for name in layer.fields if normalise_heading(name) == normalise_heading(given)]
    else:
        matches = [name for name in layer.fields if normalise_heading(name) in usual]
        matches = matches or [name for name, values in layer.fields.items() if values.dtype == object]
        matches = matches or list(layer.fields)
    if len(matches) != 1:
        raise InputError(f"{path}: say which field to use with `field=` ({', '.join(layer.fields) or 'it has none'}).")
    return matches[0]


def choose_layer(path: Path, names: Sequence[str], wanted: str | None) -> str:
    """Return the layer name that matches `wanted` in any letter case, or the only name if `wanted` is None.

    Raise `InputError` unless exactly one name fits.
    """
    matches = list(names)
    if wanted is not None:
        matches = [wanted] if wanted in names else [name for name in names if name_key(name) == name_key(wanted)]
    if len(matches) == 1:
        return matches[0]
    if not names:
        raise InputError(f"{path}: has no layer with shapes. Export the points or polygons again.")
    listed = ", ".join(names[:MOST_LISTED]) + (", ..." if len(names) > MOST_LISTED else "")
    lacking = "" if matches else f"has no layer {wanted!r}; "
    raise InputError(f"{path}: {lacking}say which layer to use with `layer=` ({listed}).")
