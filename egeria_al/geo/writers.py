"""Writing points and polygons to files: GeoPackage, GeoJSON, Shapefile, KML and CSV."""

import json
import shutil
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple
from xml.sax.saxutils import escape

import numpy as np
import shapely

from egeria_al.core.errors import ArgumentError
from egeria_al.core.files import atomic_write, cannot_write
from egeria_al.geo.antimeridian import cut_at_antimeridian
from egeria_al.geo.datasets import GEOJSON, with_plain_name
from egeria_al.geo.georeference import LONLAT, is_local
from egeria_al.geo.layers import Layer
from egeria_al.geo.tables import write_table

SQLITE_JOURNALS = ("-wal", "-shm", "-journal")
XML = '<?xml version="1.0" encoding="UTF-8"?>\n'
DECIMALS = 8  # of a degree: about a millimetre


class Placemark(NamedTuple):
    """A named place for Google Earth or a GPS unit, in longitude and latitude."""

    name: str
    lon: float
    lat: float
    outline: Any = None  # polygons around the point, if it has any
    description: str = ""
    number: int = 0  # GPX only: the number of the outline's track
    style: str = ""  # KML only: the id of one of the file's styles
    fields: Mapping[str, object] = MappingProxyType({})  # KML only


@contextmanager
def layer_writer(path: Path, name: str, kind: str, crs: str | None) -> Iterator[Callable[[Layer], None]]:
    """Yield a function that adds a layer's features to a new GeoPackage or GeoJSON file.

    `name` is the layer's name, and `kind` its geometry type, such as "Point". GeoJSON is written in longitude and
    latitude, as its standard requires, if `crs` is tied to the Earth.
    """
    with atomic_write(path) as draft:
        if path.suffix.lower() not in GEOJSON:
            with with_plain_name(draft) as plain:
                yield lambda layer: append_layer(plain, path, name, kind, layer)
                shutil.move(plain, draft)
            for suffix in SQLITE_JOURNALS:  # QGIS leaves them, and SQLite would apply them to the new file
                Path(f"{path}{suffix}").unlink(missing_ok=True)
            return
        target = None if crs is None or is_local(crs) else LONLAT
        # GDAL is not used here, because it reads a whole GeoJSON file back in to add to it.
        with draft.open("w", encoding="utf-8") as file:
            file.write(f'{{"type": "FeatureCollection", "name": "{name}", "features": [')
            separator = "\n"

            def write(layer: Layer) -> None:
                nonlocal separator
                if target:
                    layer = Layer(cut_at_antimeridian(layer.in_crs(target).shapes), layer.fields, target)
                for feature in _geojson_features(layer):
                    file.write(separator + feature)
                    separator = ",\n"

            yield write
            file.write("\n]}\n")


def _geojson_features(layer: Layer) -> Iterator[str]:
    """Yield each feature of a layer as GeoJSON text, with its coordinates rounded to nine decimals."""
    rounded = shapely.transform(shapely.orient_polygons(layer.shapes), lambda xy: xy.round(9))
    rows = zip(*(column.tolist() for column in layer.fields.values()), strict=True)
    for outline, row in zip(shapely.to_geojson(rounded), rows, strict=True):
        values = {field: value if value == value else None for field, value in zip(layer.fields, row, strict=True)}
        properties = json.dumps(values, ensure_ascii=False)
        yield f'{{"type": "Feature", "properties": {properties}, "geometry": {outline or "null"}}}'


def append_layer(draft: Path, path: Path, name: str, kind: str, layer: Layer) -> None:
    """Append features to the layer `name` in the file `draft`, which is created if it does not exist.

    The file is a Shapefile if its suffix is .shp, and otherwise a GeoPackage. `kind` is the geometry type, and `path`
    names the file in messages.
    """
    import pyogrio

    is_shapefile = draft.suffix == ".shp"
    try:
        with warnings.catch_warnings(action="ignore"):
            pyogrio.raw.write(
                str(draft.absolute()),
                shapely.to_wkb(layer.shapes),
                list(layer.fields.values()),
                list(layer.fields),
                layer=name,
                driver="ESRI Shapefile" if is_shapefile else "GPKG",
                promote_to_multi=kind.startswith("Multi"),
                geometry_type=kind,
                crs=layer.crs,
                append=draft.exists(),
                # Version 1.2 opens in older QGIS and ArcGIS without a warning.
                dataset_options={} if is_shapefile else {"VERSION": "1.2"},
            )
    except RuntimeError as error:
        raise cannot_write(path, error) from error


def check_format(path: Path, others: Sequence[str] = ()) -> None:
    """Raise `ArgumentError` unless a path's suffix is that of CSV, GeoPackage or GeoJSON, or is one of `others`.

    `others` are the suffixes of formats that the caller writes itself.
    """
    if path.suffix.lower() not in (".csv", ".gpkg", *GEOJSON, *others):
        known = ", ".join([*others, ".csv", ".gpkg"])
        raise ArgumentError(f"{path}: its format is unknown. End the name in {known} or .geojson.")


def position_names(crs: str) -> tuple[str, str]:
    """Return the headings of a position in a `Georeference.shown_crs`."""
    return ("lon", "lat") if crs == LONLAT else ("x", "y")


def position_text(lon: float, lat: float, crs: str) -> str:
    """Write a position for people: latitude first, as a GPS unit shows it, or else a local system's x and y."""
    return f"{lat:.5f}, {lon:.5f}" if crs == LONLAT else f"x {lon:.2f}, y {lat:.2f}"


def write_points(path: Path, name: str, columns: dict[str, list[object]], crs: str = LONLAT) -> None:
    """Write a table of points as CSV, GeoPackage or GeoJSON, according to the path's suffix.

    `columns` must include the `position_names` of `crs`, which hold None for a row without a position.
    """
    check_format(path)
    if path.suffix.lower() == ".csv":
        write_table(path, list(columns), zip(*columns.values(), strict=True))
        return
    names = position_names(crs)
    points = [None if x is None else shapely.Point(x, y) for x, y in zip(*map(columns.__getitem__, names), strict=True)]
    fields = {
        heading: np.array(values, np.int64 if values and isinstance(values[0], int) else object)
        for heading, values in columns.items()
        if heading not in names
    }
    with layer_writer(path, name, "Point", crs) as write:
        write(Layer(np.array(points, object), fields, crs))


@contextmanager
def kml_writer(path: Path, styles: str = "") -> Iterator[Callable[[Placemark], None]]:
    """Yield a function that adds a placemark to a KML file: its outline, or else its point. `styles` is XML."""
    with atomic_write(path) as draft, draft.open("w", encoding="utf-8") as file:
        file.write(f'{XML}<kml xmlns="http://www.opengis.net/kml/2.2"><Document><name>{escape(path.stem)}</name>\n')
        file.write(styles)

        def write(mark: Placemark) -> None:
            parts = [f"<name>{escape(mark.name)}</name>"]
            if mark.description:
                parts.append(f"<description>{escape(mark.description)}</description>")
            if mark.style:
                parts.append(f"<styleUrl>#{mark.style}</styleUrl>")
            if mark.fields:
                data = (f'<Data name="{k}"><value>{escape(str(v))}</value></Data>' for k, v in mark.fields.items())
                parts.append(f"<ExtendedData>{''.join(data)}</ExtendedData>")
            if mark.outline is None:
                parts.append(
                    f"<Point><coordinates>{mark.lon:.{DECIMALS}f},{mark.lat:.{DECIMALS}f}</coordinates></Point>"
                )
            else:
                polygons = "".join(map(_kml_polygon, shapely.get_parts(mark.outline)))
                parts.append(f"<MultiGeometry>{polygons}</MultiGeometry>")
            file.write(f"<Placemark>{''.join(parts)}</Placemark>\n")

        yield write
        file.write("</Document></kml>\n")


def _kml_polygon(polygon: Any) -> str:
    """Return a polygon, with its holes, as a KML element."""
    rings = []
    for number, ring in enumerate(shapely.get_rings(polygon)):
        side = "innerBoundaryIs" if number else "outerBoundaryIs"
        points = " ".join(
            f"{lon:.{DECIMALS}f},{lat:.{DECIMALS}f}" for lon, lat in shapely.get_coordinates(ring).tolist()
        )
        rings.append(f"<{side}><LinearRing><coordinates>{points}</coordinates></LinearRing></{side}>")
    return f"<Polygon>{''.join(rings)}</Polygon>"
