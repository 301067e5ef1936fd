"""Reading KML and GPX files."""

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
HTML_TAG = re.compile(r"</?(?:div|p|br|span|font)\b[^<>]*>", re.IGNORECASE)  # Google Earth wraps what is typed
CORNER = re.compile(r"[^\s,]++(?:\s*+,\s*+[^\s,]++)*+,?")  # with spaces after its commas, as people type it


WAYPOINTS, TRACKS, ROUTES = "waypoints", "tracks", "routes"
LAYERS = {WAYPOINTS: "wpt", TRACKS: "trk", ROUTES: "rte", "track_points": "trkpt", "route_points": "rtept"}
LINES = ("trk", "rte")
NOT_FIELDS = ("trkseg", "rtept", "link")


class _PastTheProlog(Exception):
    """The first element has begun, so nothing more can be declared."""


def check_members(path: Path, archive: ZipFile, entries: Sequence[ZipInfo]) -> list[Opener]:
    """As `check_markup`, for some files of an archive together."""
    limits.check(path, "bytes of XML", sum(entry.file_size for entry in entries), limits.TEXT_BYTES, limits.SPLIT)
    openers: list[Opener] = [partial(archive.open, entry) for entry in entries]
    check_markup(path, openers)
    return openers


def check_markup(path: Path, documents: Sequence[Opener]) -> None:
    """Refuse too many elements, and entities, without building anything."""
    elements = 0
    for opener in documents:
        with opener() as file:
            elements += sum(piece.count(b"<") - piece.count(b"</") for piece in _pieces(file))
        parser = _parser(path)
        parser.StartElementHandler = _stop
        with opener() as file, suppress(_PastTheProlog, expat.ExpatError, LookupError, ValueError):
            for piece in _pieces(file):
                parser.Parse(piece)
    limits.check(path, "XML elements", elements, limits.XML_ELEMENTS, limits.SPLIT)


def parse_markup(path: Path, opener: Opener) -> Element:
    """Tags are in lower case and lack their prefix, which many programs forget to declare."""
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
    return (element.findtext(tag) or "").strip()


def _parser(path: Path) -> expat.XMLParserType:
    def refuse(name: str, *_: object) -> NoReturn:
        raise InputError(
            f"{path}: declares the XML entity {name[:40]!r}, and none is allowed, as they can grow beyond any limit. "
            "Export it again."
        )

    parser = expat.ParserCreate()
    parser.EntityDeclHandler = refuse
    return parser


def _pieces(file: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(file.read, PIECE_BYTES), b"")


def _stop(*_: object) -> NoReturn:
    raise _PastTheProlog


class Feature(NamedTuple):
    shape: Any
    fields: dict[str, str]


def as_layer(path: Path, features: list[Feature]) -> Layer:
    """With the fields that any feature has filled in."""
    names = dict.fromkeys(name for feature in features for name, value in feature.fields.items() if value)
    limits.check(path, "cells", len(names) * len(features), limits.CELLS, limits.SPLIT)
    fields = {name: np.array([feature.fields.get(name) for feature in features], object) for name in names}
    return Layer(np.array([feature.shape for feature in features], object), fields, LONLAT)


def line_through(corners: Corners) -> Any:
    if len(corners) > 1:
        return shapely.LineString(corners)
    return shapely.Point(corners[0]) if corners else None


def as_one(shapes: list[Any]) -> Any:
    shapes = [shape for shape in shapes if shape is not None]
    if len(shapes) > 1:
        return shapely.GeometryCollection(shapes)
    return shapes[0] if shapes else None


def read_kml(path: Path, roots: Sequence[Element], layer: str | None) -> Layer:
    """To whoever drew them, all folders are one drawing. `layer` names one of them."""
    _check_corners(path, roots)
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
        # The one folder of a GIS's export must not become the name of all its nameless polygons.
        folder = folders[-1] if folders and (has_folders or text_of(mark, "name")) else ""
        try:
            features.append(Feature(as_one(list(_shapes(mark))), _fields(mark, folder)))
        except (ValueError, shapely.errors.ShapelyError) as error:
            raise InputError(
                f"{path}, feature {number}: its coordinates cannot be read ({error}). "
                "Write each as longitude,latitude in decimal degrees, with a point for the decimals."
            ) from None
    return as_layer(path, features)


def plain_text(remark: str) -> str:
    return html.unescape(HTML_TAG.sub(" ", remark)).strip()


def _check_corners(path: Path, roots: Sequence[Element]) -> None:
    count = 0
    for element in (element for root in roots for element in root.iter("coordinates")):
        for _ in CORNER.finditer(element.text or ""):
            count += 1
            if count > limits.KML_CORNERS:
                limits.check(path, "or more corners", count, limits.KML_CORNERS, "Save it as GeoPackage.")


def _placemarks(parent: Element, folders: tuple[str, ...]) -> Iterator[tuple[Element, tuple[str, ...]]]:
    for child in parent:
        if child.tag == "placemark":
            yield child, folders
        elif child.tag in FOLDERS:
            name = text_of(child, "name")
            yield from _placemarks(child, (*folders, name) if name else folders)


def _fields(mark: Element, folder: str) -> dict[str, str]:
    own = {
        "name": text_of(mark, "name"),
        "description": plain_text(text_of(mark, "description")),
        "folder": folder,
        "timestamp": text_of(mark, "timestamp/when"),
    }
    data = {entry.get("name", ""): text_of(entry, "value") for entry in mark.iter("data")}
    data |= {entry.get("name", ""): (entry.text or "").strip() for entry in mark.iter("simpledata")}
    # A GIS writes a field called Name in both places.
    return own | {name.lower() if name.lower() in own else name: value for name, value in data.items() if value}


def _shapes(parent: Element) -> Iterator[Any]:
    for child in parent:
        if child.tag in ("multigeometry", "multitrack"):
            yield from _shapes(child)
        elif child.tag == "point":
            yield from map(shapely.Point, _corners(child))
        elif child.tag == "linestring":
            yield line_through(_corners(child))
        elif child.tag == "track":
            yield line_through([_corner((entry.text or "").split()) for entry in child.iter("coord")])
        elif child.tag == "linearring":
            yield _polygon([child], [])
        elif child.tag == "polygon":
            yield _polygon(child.findall("outerboundaryis/linearring"), child.findall("innerboundaryis/linearring"))


def _polygon(outer: list[Element], inner: list[Element]) -> Any:
    shell = _corners(outer[0]) if outer else []
    holes = [hole for hole in map(_corners, inner) if len(set(hole)) > 2]
    return shapely.Polygon(shell, holes) if len(set(shell)) > 2 else None


def _corners(shape: Element) -> Corners:
    written = (match[0] for match in CORNER.finditer(text_of(shape, "coordinates")))
    return [_corner(corner.rstrip(",").split(",", 3)) for corner in written]


def _corner(numbers: list[str]) -> tuple[float, float]:
    if len(numbers) not in (2, 3):
        raise ValueError(repr(",".join(numbers)[:40]))
    return float(numbers[0][:40]), float(numbers[1][:40])


def read_gpx(path: Path, root: Element, layer: str | None, wants_outlines: bool) -> tuple[Layer, list[str]]:
    """A layer, and the lines that it leaves out. A unit logs its track unasked, so waypoints are not mixed with it."""
    waypoints = root.findall("wpt")
    lines = [child for child in root if child.tag in LINES]
    passed_over = []
    if layer is not None:
        present = [name for name, tag in LAYERS.items() if root.find(f".//{tag}") is not None]
        chosen = list(root.iter(LAYERS[choose_layer(path, present, layer)]))
    elif lines and (wants_outlines or not waypoints):
        chosen = lines
    else:
        chosen = waypoints
        passed_over = [line.findtext("name") or f"line {number}" for number, line in enumerate(lines, 1)]
    limits.check(path, "features", len(chosen), limits.ROWS, limits.SPLIT)
    features = [Feature(_shape(path, element), dict(_gpx_fields(element))) for element in chosen]
    return as_layer(path, features), passed_over


def _shape(path: Path, element: Element) -> object:
    if element.tag not in LINES:
        return shapely.Point(_position(path, element))
    segments = [segment.findall("trkpt") for segment in element.findall("trkseg")] or [element.findall("rtept")]
    return as_one([line_through([_position(path, point) for point in segment]) for segment in segments])


def _position(path: Path, point: Element) -> tuple[float, float]:
    lon, lat = parse_degrees(point.get("lon", ""), LONGITUDE), parse_degrees(point.get("lat", ""), LATITUDE)
    if lon is None or lat is None:
        written = f"lat={point.get('lat', '')[:30]!r} lon={point.get('lon', '')[:30]!r}"
        raise InputError(f"{path}: {written} is not a position. Correct that point, or remove it.")
    return lon, lat


def _gpx_fields(parent: Element) -> Iterator[tuple[str, str]]:
    for child in parent:
        if child.tag in NOT_FIELDS:
            continue
        if len(child):  # a GIS keeps its fields in <extensions>
            yield from _gpx_fields(child)
        elif text := (child.text or "").strip():
            yield child.tag, text
