"""Reading and storing polygons: named sites, and the area of interest."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from egeria_al.core.digest import digest
from egeria_al.core.errors import ArgumentError, InputError
from egeria_al.core.files import PathLike
from egeria_al.core.names import name_key, normalise_heading, normalise_name
from egeria_al.core.tiles import Array
from egeria_al.geo.antimeridian import unwrap_antimeridian
from egeria_al.geo.georeference import LONLAT, SQUARE_METRES_A_HECTARE, WGS84
from egeria_al.geo.layers import (
    LINES,
    POINTS,
    Layer,
    enclosed_polygon,
    has_value,
    require_crs,
    text_field,
    valid_polygon,
)
from egeria_al.geo.outlines import Outlines

NAME_FIELDS = ("name", "zone", "site", "zonename", "sitename")
EARTH = shapely.box(-360, -90, 360, 90)
MOST_ZONES_NAMED = 10  # in one message
FIXES = {
    POINTS: "It is a point: remove it, or draw a polygon round it.",
    LINES: "It is a line that does not end where it began: close it, or remove it.",
}
PIECES_A_SIDE = 64  # a straight side bends in another coordinate system, so it is reprojected in pieces
JOINED = "; "  # between the values of a field, if the polygons of one site differ in it
SLIVER = 0.001  # an overlap below this fraction of the sites' area is ignored


@dataclass(frozen=True, eq=False)
class Zones:
    """Named polygons, such as treatment sites.

    Any call that takes `zones` also takes a file's path. Use `Zones.read` for a file that needs options.

    Attributes
    ----------
    outlines : dict of str to shapely geometry
        Each site's outline, in longitude and latitude. Those of a local system lie at a stand-in place in the Pacific.
    fields : dict of str to dict
        For each field of the sites' file, the value of each site that has one. If the polygons of one site differ in
        a field, its value is the list of theirs.
    group : str or None
        The field that puts the sites into `groups`.
    """

    outlines: dict[str, Any]
    fields: dict[str, dict[str, Any]] = field(default_factory=dict)
    group: str | None = None

    def __post_init__(self) -> None:
        # Where the parts of an invalid outline overlap, pixels would count as outside it.
        outlines = {
            name: each if shapely.is_valid(each) else valid_polygon(each) for name, each in self.outlines.items()
        }
        object.__setattr__(self, "outlines", outlines)
        for name, outline in outlines.items():
            if not EARTH.covers(outline):
                raise ArgumentError(f"Site {name!r} is not an area on Earth. Give a polygon in longitude and latitude.")
        if self.group is None:
            return
        if not self.fields.get(self.group):
            filled = ", ".join(name for name, values in self.fields.items() if values)
            fix = f"Choose from: {filled}." if filled else "Give a file of sites that has such a field."
            raise ArgumentError(f"No site has a value in a field {self.group!r}, so it cannot group them. {fix}")
        for name, value in self.fields[self.group].items():
            if isinstance(value, list):
                raise ArgumentError(
                    f"The polygons of site {name!r} differ in {self.group}: {JOINED.join(map(str, value))}. "
                    "Give them one value, or names of their own."
                )

    @cached_property
    def identity(self) -> str:
        """A hash of the sites' names and outlines."""
        return digest(list(self.outlines), zone_outlines(self).identity)

    @property
    def groups(self) -> dict[str, list[str]]:
        """The names of the sites in each group. A site whose value is blank is in no group."""
        members: dict[str, list[str]] = {}
        spelling: dict[str, str] = {}
        for zone, value in self.fields[self.group].items() if self.group else ():
            members.setdefault(spelling.setdefault(name_key(str(value)), str(value)), []).append(zone)
        return members

    def grouped_by(self, group: str | None) -> "Zones":
        """Return the same sites in other groups.

        Parameters
        ----------
        group : str or None
            One of `fields`, in any letter case. None gives no groups.

        Returns
        -------
        Zones
            The sites, with that `group`.

        Raises
        ------
        ArgumentError
            If no site has a value in that field, or the polygons of one site differ in it.
        """
        spellings = {normalise_heading(name): name for name in self.fields}
        is_exact = group is None or group in self.fields
        return replace(self, group=group if is_exact else spellings.get(normalise_heading(str(group)), group))

    @property
    def overlap(self) -> bool:
        """Whether some ground lies in two sites. Slivers along their common edges do not count."""
        shapes = list(self.outlines.values())
        return bool(shapely.union_all(shapes).area < (1 - SLIVER) * sum(shape.area for shape in shapes))

    @classmethod
    def read(
        cls,
        path: PathLike,
        *,
        layer: str | None = None,
        field: str | None = None,
        crs: str | None = None,
        group: str | None = None,
        imagery_crs: str | None = None,
    ) -> "Zones":
        """Read sites from a vector file. Polygons that share a name form one site.

        Parameters
        ----------
        path : path
            A file of polygons, boxes or closed lines, from a GIS, a GPS unit or a spreadsheet.
        layer : str, optional
            The layer or sheet, if there are several.
        field : str, optional
            The field that names the sites, if that is not clear.
        crs : str, optional
            The coordinate system, in place of the file's own.
        group : str, optional
            The field that puts the sites into groups, such as treated and control.
        imagery_crs : str, optional
            The `Project.crs`. It is what `crs="map"` means, and if it is local, what a file without a system is in.

        Returns
        -------
        Zones
            The sites, in the order of the file.

        Raises
        ------
        InputError
            If the file cannot be read, has no coordinate system, or holds other shapes than polygons.
        ArgumentError
            If `crs` is not a coordinate system, or `group` cannot group the sites.

        Examples
        --------
        >>> len(Zones.read("sample_images/zones.geojson").outlines)
        2
        """
        from egeria_al.geo.readers import read_layer

        path = Path(path)
        source = read_layer(path, layer, crs, imagery_crs)
        names = _zone_names(path, source, field, group)
        spelling: dict[str, str] = {}
        rows: dict[str, list[int]] = {}
        for row, name in enumerate(names):
            rows.setdefault(spelling.setdefault(name_key(name), name), []).append(row)
        polygons = np.array(polygons_in_degrees(path, source, names), object)
        zones = cls(
            {name: shapely.union_all(polygons[own]) for name, own in rows.items()},
            {heading: _values_by_zone(column, rows) for heading, column in source.fields.items()},
        )
        try:
            return zones.grouped_by(group)
        except ArgumentError as error:
            raise ArgumentError(f"{path}: {error}") from error


def zone_outlines(zones: Zones) -> Outlines:
    """Return the sites' polygons as `Outlines`, in the order of the sites."""
    return Outlines(zones.outlines.values())


def as_zones(zones: PathLike | Zones | None, group: str | None = None, imagery_crs: str | None = None) -> Zones | None:
    """Read sites from a path, or take them as they are. With `group`, group them by that field."""
    if isinstance(zones, Zones):
        return zones.grouped_by(group or zones.group)
    return None if zones is None else Zones.read(zones, group=group, imagery_crs=imagery_crs)


def zones_from_wkt(outlines: dict[str, str] | None) -> Zones | None:
    """Rebuild sites from their stored form, which is WKT by name. Return None for None."""
    return None if outlines is None else Zones({name: shapely.from_wkt(text) for name, text in outlines.items()})


def zones_to_wkt(zones: Zones) -> dict[str, str]:
    """Return each site's outline as WKT, by name, for storage."""
    return {name: to_wkt(outline) for name, outline in zones.outlines.items()}


def read_area(path: Path, layer: str | None, crs: str | None, imagery_crs: str | None) -> Any:
    """Read an area of interest: the union of all of a file's polygons, in longitude and latitude."""
    from egeria_al.geo.readers import read_layer

    source = read_layer(path, layer, crs, imagery_crs)
    names = [f"feature {number}" for number in range(1, len(source.shapes) + 1)]
    return shapely.union_all(polygons_in_degrees(path, source, names))


def polygons_in_degrees(path: Path, source: Layer, names: list[str]) -> list[Any]:
    """Convert each feature of a layer to a valid polygon or multipolygon in longitude and latitude.

    Raise `InputError` for a feature that cannot be converted. `names` names the features in that message.
    """
    require_crs(path, source.crs)
    if not names:
        raise InputError(f"{path}: holds no polygons. Draw some, and save the file again.")
    outlines = [_polygon_in_degrees(shape, source.crs) for shape in source.shapes]
    for outline, shape, name in zip(outlines, source.shapes, names, strict=True):
        if outline is None:
            fix = FIXES.get(shapely.get_dimensions(shape), "Correct or remove it, or check the file's CRS.")
            raise InputError(f"{path}: {name!r} is not a polygon on Earth. {fix}")
    return outlines


def hectares_of(outline: Any) -> float:
    """Return the area of polygons in longitude and latitude."""
    return float(WGS84.geometry_area_perimeter(shapely.orient_polygons(outline))[0]) / SQUARE_METRES_A_HECTARE


def to_wkt(outline: Any) -> str:
    """Return an outline as WKT with twelve decimals, for storage."""
    return str(shapely.to_wkt(outline, rounding_precision=12))


def area_from_wkt(text: str | None) -> Outlines | None:
    """Rebuild the area of interest from its stored WKT. Return None for None."""
    return None if text is None else Outlines(shapely.get_parts(shapely.from_wkt(text)))


def _zone_names(path: Path, source: Layer, field: str | None, group: str | None) -> list[str]:
    """Return the site name of each feature. A feature without a name is called "site N", by its number in the file."""
    values: list[Any] = [None] * len(source.shapes)
    if group and not field:  # or else all the treated polygons could become one site
        others = {k: column for k, column in source.fields.items() if normalise_heading(k) != normalise_heading(group)}
        source = replace(source, fields=others)
    if field or source.fields:
        values = source.fields[text_field(path, source, field, NAME_FIELDS)].tolist()
    names = [normalise_name(str(value)) if has_value(value) else "" for value in values]
    return [name or f"site {number}" for number, name in enumerate(names, 1)]


def _values_by_zone(column: Array, rows: dict[str, list[int]]) -> dict[str, Any]:
    """Return each site's value in a column, as a number or text, or a list if its `rows` differ. Leave out blanks."""
    found = {}
    for zone, own in rows.items():
        distinct: dict[str, Any] = {}
        for value in filter(has_value, column[own].tolist()):
            if isinstance(value, float) and value.is_integer():  # GDAL gives a column of integers with gaps as floats
                value = int(value)
            plain = value if isinstance(value, int | float) else normalise_name(str(value))
            distinct.setdefault(name_key(str(plain)), plain)
        if values := [value for value in distinct.values() if value != ""]:
            found[zone] = values if len(values) > 1 else values[0]
    return found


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
