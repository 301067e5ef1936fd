"""Reading and storing polygons: named sites, and the area of interest."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from egeria_al.core.errors import ArgumentError, InputError
from egeria_al.core.files import PathLike
from egeria_al.core.names import name_key, normalise_name
from egeria_al.geo.antimeridian import unwrap_antimeridian
from egeria_al.geo.georeference import LONLAT
from egeria_al.geo.layers import LINES, POINTS, Layer, enclosed_polygon, require_earth, text_field, valid_polygon
from egeria_al.geo.outlines import Outlines
from egeria_al.geo.readers import read_layer

NAME_FIELDS = ("name", "zone", "site", "zonename", "sitename")
EARTH = shapely.box(-360, -90, 360, 90)
MOST_ZONES_NAMED = 10  # in one message
FIXES = {
    POINTS: "It is a point: remove it, or draw a polygon round it.",
    LINES: "It is a line that does not end where it began: close it, or remove it.",
}
PIECES_A_SIDE = 64  # a straight side bends in another coordinate system, so it is reprojected in pieces
SLIVER = 0.001  # an overlap below this fraction of the zones' area is ignored


@dataclass(frozen=True, eq=False)
class Zones:
    """Named polygons, such as treatment sites.

    Any call that takes `zones` also takes a file's path. Use `Zones.read` for a file that needs options.

    Attributes
    ----------
    outlines : dict of str to shapely geometry
        Each zone's outline, in longitude and latitude.
    """

    outlines: dict[str, Any]

    def __post_init__(self) -> None:
        for name, outline in self.outlines.items():
            if not EARTH.covers(outline):
                raise ArgumentError(f"Zone {name!r} is not on Earth. Give its outline in longitude and latitude.")

    @property
    def overlap(self) -> bool:
        """Whether some ground lies in two zones. Slivers along their common edges do not count."""
        shapes = list(self.outlines.values())
        return bool(shapely.union_all(shapes).area < (1 - SLIVER) * sum(shape.area for shape in shapes))

    @classmethod
    def read(
        cls, path: PathLike, *, layer: str | None = None, field: str | None = None, crs: str | None = None
    ) -> "Zones":
        """Read zones from a vector file. Polygons that share a name form one zone.

        Parameters
        ----------
        path : path
            A file of polygons, boxes or closed lines, from a GIS, a GPS unit or a spreadsheet.
        layer : str, optional
            The layer or sheet, if there are several.
        field : str, optional
            The field that names the zones, if that is not clear.
        crs : str, optional
            The coordinate system, in place of the file's own.

        Returns
        -------
        Zones
            The zones, in the order of the file.

        Raises
        ------
        InputError
            If the file cannot be read, has no coordinate system, or holds other shapes than polygons.
        ArgumentError
            If `crs` is not a coordinate system.

        Examples
        --------
        >>> len(Zones.read("sample_images/zones.geojson").outlines)
        2
        """
        path = Path(path)
        source = read_layer(path, layer, crs)
        names = _zone_names(path, source, field)
        spelling: dict[str, str] = {}
        parts: dict[str, list[Any]] = {}
        for outline, name in zip(polygons_in_degrees(path, source, names), names, strict=True):
            first_spelling = spelling.setdefault(name_key(name), name)
            parts.setdefault(first_spelling, []).append(outline)
        return cls({name: shapely.union_all(outlines) for name, outlines in parts.items()})


def zone_outlines(zones: Zones) -> Outlines:
    """Return the zones' polygons as `Outlines`, in the order of the zones."""
    return Outlines(zones.outlines.values())


def as_zones(zones: PathLike | Zones | None) -> Zones | None:
    """Read zones from a path. Return a `Zones` object or None unchanged."""
    return zones if zones is None or isinstance(zones, Zones) else Zones.read(zones)


def zones_from_wkt(outlines: dict[str, str] | None) -> Zones | None:
    """Rebuild zones from their stored form, which is WKT by name. Return None for None."""
    return None if outlines is None else Zones({name: shapely.from_wkt(text) for name, text in outlines.items()})


def zones_to_wkt(zones: Zones) -> dict[str, str]:
    """Return each zone's outline as WKT, by name, for storage."""
    return {name: to_wkt(outline) for name, outline in zones.outlines.items()}


def read_area(path: Path, layer: str | None, crs: str | None) -> Any:
    """Read an area of interest: the union of all of a file's polygons, in longitude and latitude."""
    source = read_layer(path, layer, crs)
    names = [f"feature {number}" for number in range(1, len(source.shapes) + 1)]
    return shapely.union_all(polygons_in_degrees(path, source, names))


def polygons_in_degrees(path: Path, source: Layer, names: list[str]) -> list[Any]:
    """Convert each feature of a layer to a valid polygon or multipolygon in longitude and latitude.

    Raise `InputError` for a feature that cannot be converted. `names` names the features in that message.
    """
    require_earth(path, source.crs)
    if not names:
        raise InputError(f"{path}: holds no polygons. Draw some, and save the file again.")
    outlines = [_polygon_in_degrees(shape, source.crs) for shape in source.shapes]
    for outline, shape, name in zip(outlines, source.shapes, names, strict=True):
        if outline is None:
            fix = FIXES.get(shapely.get_dimensions(shape), "Mend or remove it, or check the file's CRS.")
            raise InputError(f"{path}: {name!r} is not a polygon on Earth. {fix}")
    return outlines


def to_wkt(outline: Any) -> str:
    """Return an outline as WKT with twelve decimals, for storage."""
    return str(shapely.to_wkt(outline, rounding_precision=12))


def area_from_wkt(text: str | None) -> Outlines | None:
    """Rebuild the area of interest from its stored WKT. Return None for None."""
    return None if text is None else Outlines(shapely.get_parts(shapely.from_wkt(text)))


def _zone_names(path: Path, source: Layer, field: str | None) -> list[str]:
    """Return the zone name of each feature. A feature without a name is called "zone N", by its number in the file."""
    values: list[Any] = [None] * len(source.shapes)
    if field or source.fields:
        values = source.fields[text_field(path, source, field, NAME_FIELDS)].tolist()
    names = ["" if value is None or value != value else normalise_name(str(value)) for value in values]
    return [name or f"zone {number}" for number, name in enumerate(names, 1)]


def _polygon_in_degrees(shape: Any, crs: str | None) -> Any:
    """Convert a polygon or a closed line in `crs` to a valid polygon in longitude and latitude.

    Return None if the shape encloses no area, or does not lie on the Earth.
    """
    outline = enclosed_polygon(shape)
    if outline is None:
        return None
    outline = shapely.segmentize(outline, outline.envelope.length / 4 / PIECES_A_SIDE)
    outline = valid_polygon(unwrap_antimeridian(Layer(np.array([outline]), {}, crs).in_crs(LONLAT).shapes)[0])
    return outline if outline is not None and EARTH.covers(outline) else None
