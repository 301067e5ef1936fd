"""Layers: shapes with fields, whatever file they come from or go to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from egeria_al.core.errors import InputError
from egeria_al.core.names import name_key, normalise_heading
from egeria_al.core.tiles import Array
from egeria_al.geo.georeference import parse_crs, reproject

POINTS, LINES, POLYGONS = range(3)  # as `shapely.get_dimensions` has them


MOST_LISTED = 30


@dataclass(frozen=True, eq=False)
class Layer:
    """Shapely geometries, None where there is none, with a column of values for each field."""

    shapes: Array
    fields: dict[str, Array]
    crs: str | None

    def in_crs(self, crs: str | None) -> "Layer":
        if self.crs is None or crs is None:
            return self
        moved = shapely.transform(self.shapes, lambda xy: np.column_stack(reproject(xy[:, 0], xy[:, 1], self.crs, crs)))
        return replace(self, shapes=moved, crs=crs)


def has_value(value: object) -> bool:
    """GDAL gives None for missing text, and NaN for a missing number."""
    return value is not None and value == value


def require_crs(path: Path, crs: str | None) -> None:
    if crs is None:
        raise InputError(
            f"{path}: has no coordinate system (a Shapefile's .prj file). Give it with `crs=`, as EPSG:32610."
        )


def require_earth(path: Path, crs: str | None) -> None:
    require_crs(path, crs)
    if crs and parse_crs(crs).geodetic_crs is None:
        raise InputError(
            f"{path}: is in the local coordinate system {parse_crs(crs).name!r}, which serves for labels only. "
            "Zones, the area, edits and field points need a place on Earth: georeference this file and the images."
        )


def parts_of(shape: Any, dimension: int) -> list[Any]:
    """The single points, lines or polygons in a shape."""
    if shape is None or shape.is_empty:
        return []
    if hasattr(shape, "geoms"):
        return [part for member in shape.geoms for part in parts_of(member, dimension)]
    return [shape] if shapely.get_dimensions(shape) == dimension else []


def valid_polygon(shape: Any) -> Any:
    """The valid polygonal part of a shape; None if it has none."""
    if shape is None or not np.isfinite(shapely.get_coordinates(shape)).all():
        return None
    parts = shapely.get_parts(shapely.get_parts(shapely.make_valid(shape, method="structure", keep_collapsed=False)))
    polygons = [part for part in parts if part.geom_type == "Polygon" and part.area > 0]
    return shapely.union_all(polygons) if polygons else None


def enclosed_polygon(shape: Any) -> Any:
    """The valid polygons of a shape, or else the ground that its lines go round; None if there is neither."""
    lines = [shapely.get_coordinates(line) for line in parts_of(shape, LINES)]
    if not lines or parts_of(shape, POLYGONS):
        return valid_polygon(shape)
    rings = [_gone_round(line) for line in lines]
    if None in rings:  # a GPS unit starts a new segment after each pause
        return _gone_round(np.concatenate(lines))
    ground = rings[0]
    for ring in rings[1:]:
        ground = ground ^ ring  # a ring within another is a hole
    return valid_polygon(ground)


def _gone_round(corners: Array) -> Any:
    """Nobody ends a round exactly where it began, but the gap is small beside the width of what lies within."""
    if len(corners) < 4 or (ground := valid_polygon(shapely.Polygon(corners))) is None:
        return None
    gap = np.linalg.norm(corners[0] - corners[-1])
    return ground if gap <= ground.area / ground.length else None


def text_field(path: Path, layer: Layer, given: str | None, usual: Sequence[str]) -> str:
    """The field named, else the only one with a usual name, else the only one that holds text."""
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
    """The one named, in any case of letters, or else the only one."""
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
