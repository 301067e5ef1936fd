"""Reading KML and GPX files, and parsing XML within size limits."""

import html
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple, NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat
from zipfile import ZipFile, ZipInfo

import numpy as np
import shapely

from egeria_al.core import limits
from egeria_al.core.errors import InputError
from egeria_al.geo.degrees import LATITUDE, LONGITUDE, parse_degrees
from egeria_al.geo.georeference import LONLAT
from egeria_al.geo.layers import Layer, choose_layer

PIECE_BYTES = 1 << 20

Opener = Callable[[], IO[bytes]]
Corners = list[tuple[float, float]]

FOLDERS = ("folder", "document")
# Google Earth wraps typed text in these tags.
HTML_TAG = re.compile(r"</?(?:div|p|br|span|font)\b[^<>]*>", re.IGNORECASE)
CORNER = re.compile(r"[^\s,]++(?:\s*+,\s*+[^\s,]++)*+,?")  # one vertex; people may type spaces after its commas

WAYPOINTS, TRACKS, ROUTES = "waypoints", "tracks", "routes"
LAYERS = {WAYPOINTS: "wpt", TRACKS: "trk", ROUTES: "rte", "track_points": "trkpt", "route_points": "rtept"}
LINES = ("trk", "rte")
NOT_FIELDS = ("trkseg", "rtept", "link")


class _FirstElementReached(Exception):
    """The signal to stop parsing at the first XML element, after which no entity can be declared."""


def check_members(path: Path, archive: ZipFile, entries: Sequence[ZipInfo]) -> list[Opener]:
    """Check some XML files of an archive together, and return a function that opens each.

    Raise `InputError` if they have too many bytes in all, or if `check_markup` refuses them.
    """
    limits.check(path, "bytes of XML", sum(entry.file_size for entry in entries), limits.TEXT_BYTES, limits.SPLIT)
    openers: list[Opener] = [partial(archive.open, entry) for entry in entries]
    check_markup(path, openers)
    return openers


def check_markup(path: Path, documents: Sequence[Opener]) -> None:
    """Raise `InputError` if XML documents declare an entity, or have too many elements in all. No tree is built."""
    elements = 0
    for opener in documents:
        with opener() as file:
            elements += sum(piece.count(b"<") - piece.count(b"</") for piece in _pieces(file))
        parser = _parser(path)
        parser.StartElementHandler = _stop
        with opener() as file, suppress(_FirstElementReached, expat.ExpatError, LookupError, ValueError):
            for piece in _pieces(file):
                parser.Parse(piece)
    limits.check(path, "XML elements", elements, limits.XML_ELEMENTS, limits.SPLIT)


def parse_markup(path: Path, opener: Opener) -> Element:
    """Parse an XML document and return its root. Raise `InputError` if it is invalid or nested too deeply.

    Tags are put in lower case and lose their namespace prefix, which many programs forget to declare.
    """
    builder, parser, depth = TreeBuilder(), _parser(path), 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        depth += 1
        limits.check(path, "levels of XML", depth, limits.XML_DEPTH, "Export it again, with fewer folders.")
        builder.start(tag.rpartition(":")[2].lower(), attributes)

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(tag.rpartition(":")[2].lower())

    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler, parser.buffer_text = builder.data, True
    try:
        with opener() as file:
            parser.Parse(file.read(PIECE_BYTES).lstrip())  # XML allows no empty line before its declaration
            for piece in _pieces(file):
                parser.Parse(piece)
            parser.Parse(b"", True)
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise InputError(f"{path}: not valid XML ({error}). Export it again, in UTF-8.") from None
    return builder.close()


def text_of(element: Element, tag: str) -> str:
    """Return the stripped text of an element's first child with this tag, or an empty string if there is none."""
    return (element.findtext(tag) or "").strip()


def _parser(path: Path) -> expat.XMLParserType:
    """Create an XML parser that raises `InputError` at any entity declaration."""

    def refuse(name: str, *_: object) -> NoReturn:
        raise InputError(
            f"{path}: declares the XML entity {name[:40]!r}, and none is allowed, as they can grow beyond any limit. "
            "Export it again."
        )

    parser = expat.ParserCreate()
    parser.EntityDeclHandler = refuse
    return parser


def _pieces(file: IO[bytes]) -> Iterator[bytes]:
    """Iterate over a file's bytes, `PIECE_BYTES` at a time."""
    return iter(partial(file.read, PIECE_BYTES), b"")


def _stop(*_: object) -> NoReturn:
    """Stop the parser. This is its handler for the first element."""
    raise _FirstElementReached


class Feature(NamedTuple):
    """One placemark, waypoint, track or route: its shapely geometry, or None, and its fields."""

    shape: Any
    fields: dict[str, str]


def as_layer(path: Path, features: list[Feature]) -> Layer:
    """Build a layer in longitude and latitude from features. It has each field that any feature has filled in."""
    names = dict.fromkeys(name for feature in features for name, value in feature.fields.items() if value)
    limits.check(path, "cells", len(names) * len(features), limits.CELLS, limits.SPLIT)
    fields = {name: np.array([feature.fields.get(name) for feature in features], object) for name in names}
    return Layer(np.array([feature.shape for feature in features], object), fields, LONLAT)


def line_through(corners: Corners) -> Any:
    """Return a line through these vertices, or a point if there is only one, or None if there are none."""
    if len(corners) > 1:
        return shapely.LineString(corners)
    return shapely.Point(corners[0]) if corners else None


def combine_shapes(shapes: list[Any]) -> Any:
    """Combine the shapes that are not None into one geometry or collection. Return None if there are none."""
    shapes = [shape for shape in shapes if shape is not None]
    if len(shapes) > 1:
        return shapely.GeometryCollection(shapes)
    return shapes[0] if shapes else None


def read_kml(path: Path, roots: Sequence[Element], layer: str | None) -> Layer:
    """Read the placemarks of parsed KML documents as one layer.

    All folders are read together, because people use them as parts of one drawing. `layer` selects a single folder.
    """
    _check_vertex_count(path, roots)
    marks = [found for root in roots for found in _placemarks(root, ())]
    limits.check(path, "features", len(marks), limits.ROWS, limits.SPLIT)
    if not marks:
        linked = any(root.find(".//networklink") is not None for root in roots)
        cause = "holds only a link to another file" if linked else "holds no placemarks"
        raise InputError(f"{path}: {cause}. In Google Earth, save the places themselves with Save Place As.")
    if layer is not None:
        names = dict.fromkeys(name for _, folders in marks for name in folders)
        chosen = choose_layer(path, list(names) or [path.stem], layer)
        marks = [(mark, folders) for mark, folders in marks if chosen in folders or not names]
    has_folders = len({folders for _, folders in marks}) > 1
    features = []
    for number, (mark, folders) in enumerate(marks, 1):
        # A GIS exports everything in one folder, whose name must not become the name of all its nameless polygons.
        folder = folders[-1] if folders and (has_folders or text_of(mark, "name")) else ""
        try:
            features.append(Feature(combine_shapes(list(_kml_shapes(mark))), _kml_fields(mark, folder)))
        except (ValueError, shapely.errors.ShapelyError) as error:
            raise InputError(
                f"{path}, feature {number}: its coordinates cannot be read ({error}). "
                "Write each as longitude,latitude in decimal degrees, with a point for the decimals."
            ) from None
    return as_layer(path, features)


def strip_html(remark: str) -> str:
    """Remove the HTML formatting that Google Earth adds to a description."""
    return html.unescape(HTML_TAG.sub(" ", remark)).strip()


def _check_vertex_count(path: Path, roots: Sequence[Element]) -> None:
    """Raise `InputError` if KML documents have too many vertices in all."""
    count = 0
    for element in (element for root in roots for element in root.iter("coordinates")):
        for _ in CORNER.finditer(element.text or ""):
            count += 1
            if count > limits.KML_CORNERS:
                limits.check(path, "or more corners", count, limits.KML_CORNERS, "Save it as GeoPackage.")


def _placemarks(parent: Element, folders: tuple[str, ...]) -> Iterator[tuple[Element, tuple[str, ...]]]:
    """Yield each placemark under an element, with the names of the folders around it, outermost first."""
    for child in parent:
        if child.tag == "placemark":
            yield child, folders
        elif child.tag in FOLDERS:
            name = text_of(child, "name")
            yield from _placemarks(child, (*folders, name) if name else folders)


def _kml_fields(mark: Element, folder: str) -> dict[str, str]:
    """Return a placemark's fields: its name, description, folder and timestamp, and its extended data."""
    own = {
        "name": text_of(mark, "name"),
        "description": strip_html(text_of(mark, "description")),
        "folder": folder,
        "timestamp": text_of(mark, "timestamp/when"),
    }
    data = {entry.get("name", ""): text_of(entry, "value") for entry in mark.iter("data")}
    data |= {entry.get("name", ""): (entry.text or "").strip() for entry in mark.iter("simpledata")}
    # A GIS writes a field called Name both as the placemark's name and as extended data, so merge the two.
    return own | {name.lower() if name.lower() in own else name: value for name, value in data.items() if value}


def _kml_shapes(parent: Element) -> Iterator[Any]:
    """Yield the geometries of a KML placemark or multi-geometry. One with too few vertices may be None."""
    for child in parent:
        if child.tag in ("multigeometry", "multitrack"):
            yield from _kml_shapes(child)
        elif child.tag == "point":
            yield from map(shapely.Point, _kml_vertices(child))
        elif child.tag == "linestring":
            yield line_through(_kml_vertices(child))
        elif child.tag == "track":
            yield line_through([_parse_vertex((entry.text or "").split()) for entry in child.iter("coord")])
        elif child.tag == "linearring":
            yield _kml_polygon([child], [])
        elif child.tag == "polygon":
            yield _kml_polygon(child.findall("outerboundaryis/linearring"), child.findall("innerboundaryis/linearring"))


def _kml_polygon(outer: list[Element], inner: list[Element]) -> Any:
    """Build a polygon from KML's outer and inner rings. Return None if it has fewer than three distinct vertices."""
    shell = _kml_vertices(outer[0]) if outer else []
    holes = [hole for hole in map(_kml_vertices, inner) if len(set(hole)) > 2]
    return shapely.Polygon(shell, holes) if len(set(shell)) > 2 else None


def _kml_vertices(shape: Element) -> Corners:
    """Read the (longitude, latitude) vertices of a KML geometry."""
    written = (match[0] for match in CORNER.finditer(text_of(shape, "coordinates")))
    return [_parse_vertex(corner.rstrip(",").split(",", 3)) for corner in written]


def _parse_vertex(numbers: list[str]) -> tuple[float, float]:
    """Convert two or three numbers, given as text, to (longitude, latitude). Raise `ValueError` for anything else."""
    if len(numbers) not in (2, 3):
        raise ValueError(repr(",".join(numbers)[:40]))
    return float(numbers[0][:40]), float(numbers[1][:40])


def read_gpx(path: Path, root: Element, layer: str | None, wants_outlines: bool) -> tuple[Layer, list[str]]:
    """Read a parsed GPX file. Return a layer, and the names of the tracks and routes that were left out.

    Without `layer`, the waypoints are read. The tracks and routes are read instead if there are no waypoints, or if
    there are some lines and `wants_outlines` is true. The two are never mixed, because a GPS unit logs its track
    without being asked to.
    """
    waypoints = root.findall("wpt")
    lines = [child for child in root if child.tag in LINES]
    left_out = []
    if layer is not None:
        present = [name for name, tag in LAYERS.items() if root.find(f".//{tag}") is not None]
        chosen = list(root.iter(LAYERS[choose_layer(path, present, layer)]))
    elif lines and (wants_outlines or not waypoints):
        chosen = lines
    else:
        chosen = waypoints
        left_out = [line.findtext("name") or f"line {number}" for number, line in enumerate(lines, 1)]
    limits.check(path, "features", len(chosen), limits.ROWS, limits.SPLIT)
    features = [Feature(_gpx_shape(path, element), dict(_gpx_fields(element))) for element in chosen]
    return as_layer(path, features), left_out


def _gpx_shape(path: Path, element: Element) -> object:
    """Return the geometry of a GPX point, track or route."""
    if element.tag not in LINES:
        return shapely.Point(_gpx_position(path, element))
    segments = [segment.findall("trkpt") for segment in element.findall("trkseg")] or [element.findall("rtept")]
    return combine_shapes([line_through([_gpx_position(path, point) for point in segment]) for segment in segments])


def _gpx_position(path: Path, point: Element) -> tuple[float, float]:
    """Read the longitude and latitude of a GPX point. Raise `InputError` if they are not valid."""
    lon, lat = parse_degrees(point.get("lon", ""), LONGITUDE), parse_degrees(point.get("lat", ""), LATITUDE)
    if lon is None or lat is None:
        written = f"lat={point.get('lat', '')[:30]!r} lon={point.get('lon', '')[:30]!r}"
        raise InputError(f"{path}: {written} is not a position. Correct that point, or remove it.")
    return lon, lat


def _gpx_fields(parent: Element) -> Iterator[tuple[str, str]]:
    """Yield the tag and the text of each field of a GPX element, including nested fields."""
    for child in parent:
        if child.tag in NOT_FIELDS:
            continue
        if len(child):  # a GIS keeps its fields in <extensions>
            yield from _gpx_fields(child)
        elif text := (child.text or "").strip():
            yield child.tag, text
