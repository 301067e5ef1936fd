"""Reading labels, sites, edits or field points from any supported file: a vector format, a table or an archive."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import shapely

from egeria_al.core import limits
from egeria_al.core.errors import EgeriaError, InputError, warn
from egeria_al.core.names import heading_words
from egeria_al.core.tiles import Array
from egeria_al.geo import archives, datasets, headings, workbooks
from egeria_al.geo.antimeridian import unwrap_antimeridian
from egeria_al.geo.archives import FORMATS
from egeria_al.geo.coordinate_columns import read_coordinates, read_lon_lat, read_numbers, table_shapes
from egeria_al.geo.georeference import LONLAT, WGS84, Georeference, is_local, parse_crs, reproject, wrap_longitude
from egeria_al.geo.kml_gpx import check_markup, check_members, parse_markup, read_gpx, read_kml
from egeria_al.geo.layers import Layer, choose_layer, has_value
from egeria_al.geo.tables import OLD_EXCEL, SEPARATORS, Table, check_readable, parse_table, read_bytes, read_text

FEATURE = "feature"
MAP = "map"  # as a coordinate system: that of the imagery
PLOT_METRES = 15  # a shape with a diagonal up to this long is a sampling plot, and its centre is its position
WIDEST_SIZED_BOX = 0.1  # degrees; a greater width was surely measured in metres

KML, KMZ, GPX = ".kml", ".kmz", ".gpx"
MARKUP = (KML, GPX, ".xml")
DATABASES = (".sqlite", ".db")
ZIP = b"PK"
OUTLINE_COLUMNS = "a WKT column, or the sides of boxes (west,south,east,north or xmin,ymin,xmax,ymax)"


@dataclass(frozen=True, eq=False)
class Records:
    """The rows or features of a file, as a table of text and, if they have shapes, also as a layer.

    A table that holds only points has no `layer`. Its coordinates are read from its columns, whose headings say what
    kind they are.
    """

    table: Table
    layer: Layer | None = None
    is_sized: bool = False  # whether the shapes are boxes that were given by a corner, a width and a height
    unread_lines: Sequence[str] = ()  # the names of a GPX file's tracks and routes, if only its waypoints were read

    @classmethod
    def of_layer(cls, path: Path, layer: Layer, unread_lines: Sequence[str] = ()) -> "Records":
        """Build records from a vector layer, with its fields copied into the table as text."""
        count = len(layer.shapes)
        texts = [[str(v).strip() if has_value(v) else "" for v in field.tolist()] for field in layer.fields.values()]
        rows = [[column[row] for column in texts] for row in range(count)]
        table = Table(path, list(layer.fields), rows, list(range(1, count + 1)), "", FEATURE)
        return cls(table, layer, unread_lines=unread_lines)

    @classmethod
    def of_table(cls, table: Table) -> "Records":
        """Build records from a table, with a layer if its columns describe shapes."""
        if (found := table_shapes(table)) is None:
            return cls(table)
        fields = {
            heading: np.array([cells[column] for cells in table.rows], object)
            for column, heading in enumerate(table.headings)
            if heading and column not in found.used
        }
        return cls(table, Layer(found.shapes, fields, found.crs), found.is_sized)

    @property
    def is_table(self) -> bool:
        """Whether the records come from a CSV file or a workbook, and not from a vector file."""
        return self.table.unit != FEATURE

    @property
    def origins(self) -> list[str]:
        """Each row's location in the file, for messages, such as "line 12" or "feature 3"."""
        return [f"{self.table.unit} {line}" for line in self.table.lines]

    def numbers(self, names: Sequence[str]) -> Array | None:
        """Read the column with one of these headings as numbers, NaN where blank. Return None if there is none."""
        column = self.table.find(names)
        return None if column is None else read_numbers(self.table, column)

    def pair(self, first: Sequence[str], second: Sequence[str]) -> tuple[Array, Array] | None:
        """Read an x and a y column, each given by its possible headings. Return None unless both exist."""
        found = read_coordinates(self.table, (first, second))
        return None if found is None else (found[0], found[1])

    def degrees(self) -> tuple[Array, Array] | None:
        """Read the table's longitudes and latitudes, or return None if it has none."""
        return read_lon_lat(self.table)

    def texts(self, names: Sequence[str]) -> list[str] | None:
        """Return the cells of the column with one of these headings, or None if there is no such column."""
        column = self.table.find(names)
        return None if column is None else [row[column] for row in self.table.rows]

    def layer_in(self, crs: str | None) -> Layer:
        """Return the layer with its coordinates taken to be in `crs`. Nothing is reprojected.

        In a geographic system, shapes that cross the 180th meridian are unwrapped.
        """
        assert self.layer is not None
        in_degrees = crs is not None and parse_crs(crs).is_geographic
        shapes = self._boxes_on_a_map(in_degrees) if self.is_sized else self.layer.shapes
        return replace(self.layer, shapes=unwrap_antimeridian(shapes) if in_degrees else shapes, crs=crs)

    def layer_with_crs(self) -> Layer:
        """Return the layer in its own coordinate system.

        A table that names none is taken to be in longitude and latitude, if its numbers are within their range.
        """
        assert self.layer is not None
        if self.layer.crs is None and self.is_table:
            lon, lat = abs(shapely.get_coordinates(self.layer.shapes)).T
            if (lon <= 360).all() and (lat <= 90).all():
                return self.layer_in(LONLAT)
        return self.layer_in(self.layer.crs)

    @property
    def crs_in_heading(self) -> str | None:
        """The coordinate system whose EPSG code is in the heading of a table's eastings, or None."""
        column = self.table.find([*headings.EASTING, *headings.X])
        match = None if column is None else headings.EPSG_CODE.search(self.table.headings[column])
        return match and f"EPSG:{match[1] or match[2]}"

    def positions(self, crs: str | None = None, imagery_crs: str | None = None) -> tuple[Array, Array] | None:
        """Return each row's longitude and latitude, NaN where it has none, or None if no positions can be read.

        `crs` is the coordinate system of a table's columns. Without it, eastings are in `imagery_crs`. The position of
        a small shape is its centre.
        """
        if self.layer is not None:
            layer = _with_local_system(self.table.path, self.layer_with_crs(), imagery_crs)
            found = _plot_centres(unwrap_antimeridian(layer.in_crs(LONLAT).shapes)) if layer.crs else None
        elif pair := self.degrees():
            found = reproject(*pair, crs or LONLAT, LONLAT)
        elif pair := self.pair(headings.EASTING, headings.NORTHING) or self.pair(headings.X, headings.Y):
            is_in_degrees = (
                not is_local(imagery_crs) and not (abs(pair[0]) > 360).any() and not (abs(pair[1]) > 90).any()
            )
            system = crs or self.crs_in_heading or (LONLAT if is_in_degrees else imagery_crs)
            found = reproject(*pair, system, LONLAT) if system else None
        else:
            found = None
        return found and (wrap_longitude(found[0]), found[1])

    def _boxes_on_a_map(self, in_degrees: bool) -> Array:
        """Return boxes that have a width and a height, where y runs north. They hang down from a column "top".

        Raise `InputError` if the corners are in degrees but the sizes are too large to be degrees.
        """
        assert self.layer is not None
        bounds, path = shapely.bounds(self.layer.shapes), self.table.path
        if in_degrees and (bounds[:, 2:] - bounds[:, :2] > WIDEST_SIZED_BOX).any():
            raise InputError(
                f"{path}: x and y would be degrees, but width and height are not. "
                "Give boxes as west,south,east,north; or call the columns lon and lat to use the points."
            )
        corner = self.table.normalised_headings[self.table.find(headings.SIZED_BOX[1]) or 0]
        if corner == "top":
            west, top, east, above = bounds.T
            return np.asarray(shapely.box(west, 2 * top - above, east, top))
        if corner != "ymin":
            warn(f"{path}: x and y are each box's south-west corner. For other corners, use xmin,ymin,xmax,ymax.")
        return self.layer.shapes


def _plot_centres(shapes: Array) -> tuple[Array, Array]:
    """Return the longitude and latitude of the centre of each shape's bounds, or NaN if it is larger than a plot."""
    west, south, east, north = shapely.bounds(shapes).T
    _, _, metres = WGS84.inv(west.tolist(), south.tolist(), east.tolist(), north.tolist())
    is_small = np.array(metres) <= PLOT_METRES
    return np.where(is_small, west / 2 + east / 2, np.nan), np.where(is_small, south / 2 + north / 2, np.nan)


@dataclass(frozen=True)
class _Request:
    """What the caller wants from a file: the headings that a table must have, and the layer to read."""

    required: Sequence[Sequence[str]]
    wanted: str
    layer: str | None
    wants_outlines: bool = False
    depth: int = 0  # the number of archives around the file

    def is_header(self, cells: list[str]) -> bool:
        """Tell whether a row has a heading from each of the required groups."""
        present = {*headings.normalise_headings(cells), *(word for cell in cells for word in _marked_words(cell))}
        return all(present.intersection(names) for names in self.required)


def read_records(
    path: Path, required: Sequence[Sequence[str]], wanted: str, layer: str | None = None, crs: str | None = None
) -> Records:
    """Read the rows or features of a file, from its only layer or sheet or from the one that `layer` names.

    `crs` overrides the file's own coordinate system. A table's header is its first row with a heading from each group
    in `required`, and `wanted` describes those headings in messages.
    """
    records = _override_crs(_read(path, _Request(required, wanted, layer)), crs)
    if not records.table.rows:
        raise InputError(f"{path}: holds no features. Export it again.")
    return records


def read_layer(path: Path, layer: str | None = None, crs: str | None = None, imagery_crs: str | None = None) -> Layer:
    """Read a file's outlines as a layer, from its only layer or sheet or from the one that `layer` names.

    `crs` overrides the file's own coordinate system, and "map" stands for `imagery_crs`. Raise `InputError` for a table
    without outlines.
    """
    crs = resolve_crs(crs, imagery_crs)
    records = _override_crs(_read(path, _Request([headings.OUTLINES], OUTLINE_COLUMNS, layer, True)), crs)
    if records.layer is None:
        raise InputError(f"{path}: has no outlines. A table needs {OUTLINE_COLUMNS}.")
    return _with_local_system(path, records.layer_with_crs(), imagery_crs)


def resolve_crs(crs: str | None, imagery_crs: str | None) -> str | None:
    """Return the coordinate system that a user gave, or `imagery_crs` for the word "map"."""
    return imagery_crs if crs == MAP and imagery_crs else crs


def _with_local_system(path: Path, layer: Layer, imagery_crs: str | None) -> Layer:
    """Give a layer the imagery's local system if it names none. Raise `InputError` if only one of them is local.

    GeoJSON passes for degrees whatever it holds, so it counts as naming none if its numbers cannot be a site's degrees.
    """
    if imagery_crs is None or not (is_local(imagery_crs) or is_local(layer.crs)):
        return layer
    points = shapely.get_coordinates(layer.shapes)
    points = points[np.isfinite(points).all(axis=1)]
    is_wide = len(points) and (np.ptp(points, axis=0).max() > 1 or (abs(points) > (360, 90)).any())
    if layer.crs is None or (parse_crs(layer.crs).is_geographic and is_wide):
        return replace(layer, crs=imagery_crs)
    if not Georeference(crs=imagery_crs).has_local_system(layer.crs):
        theirs, own = (parse_crs(crs).name for crs in (layer.crs, imagery_crs))
        raise InputError(
            f"{path}: no transformation is known from its coordinate system ({theirs!r}) to the imagery's ({own!r}). "
            "If its numbers are the imagery's own, give `crs='map'`."
        )
    return layer


def _marked_words(heading: str) -> list[str]:
    """Return a heading's words, each after a star. A required heading of that form may be any word of a heading."""
    return [f"*{word}" for word in heading_words(heading)]


def _override_crs(records: Records, crs: str | None) -> Records:
    """Return the records with their layer's coordinate system replaced by `crs`, if that is given."""
    return replace(records, layer=replace(records.layer, crs=crs)) if records.layer and crs else records


def _read(path: Path, request: _Request) -> Records:
    """Read the dataset that a path stands for, and turn an `OSError` into an `InputError`."""
    try:
        return _read_by_format(_main_file(path, request.layer), request)
    except OSError as error:
        cause = error.strerror or error
        raise InputError(f"{path}: cannot be read ({cause}). Check its permissions, or copy it again.") from error


def _main_file(path: Path, layer: str | None) -> Path:
    """Return the path to open for a path that the user gave.

    Any file of a Shapefile or a geodatabase stands for the whole dataset, and a folder stands for the Shapefile in it.
    """
    if path.is_dir():
        files = (file for file in sorted(path.iterdir()) if not file.name.startswith("."))
        shapefiles = {file.stem: file for file in files if file.suffix.lower() == datasets.SHAPEFILE}
        return shapefiles[choose_layer(path, list(shapefiles), layer)] if shapefiles else path
    if path.suffix.lower() in archives.SHAPEFILE_PARTS[1:] and path.is_file():
        return path.with_suffix(".SHP" if path.suffix.isupper() else datasets.SHAPEFILE)
    return path.parent if path.parent.suffix.lower() == datasets.GEODATABASE and path.is_file() else path


def _read_by_format(path: Path, request: _Request) -> Records:
    """Recognise a file's format by its first bytes or its suffix, and read it with the reader for that format."""
    if datasets.is_geodatabase(path):
        size = sum(file.stat().st_size for file in path.iterdir())
        limits.check(path, "bytes", size, limits.LABEL_FILE_BYTES, "Export the layer that you need.")
        return Records.of_layer(path, datasets.read_dataset(path, request.layer))
    if path.is_dir():
        raise InputError(f"{path}: is a folder, and not a file geodatabase. Name a file in it: {FORMATS}.")
    check_readable(path)
    with path.open("rb") as file:
        start = file.read(len(OLD_EXCEL))
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    # Zip files and old Excel files are recognised by their content, because programs may name a KMZ file .kml, and any
    # table .xls.
    if start.startswith(ZIP) and not start[len(ZIP) :].decode("latin-1").isprintable():
        with archives.open_archive(path) as archive:
            return _read_archive(path, archive, request)
    if start == OLD_EXCEL:
        return _read_sheet(path, None, request)
    if suffix in DATABASES:
        _refuse_project(path)
    if suffix in (*datasets.BINARY, *DATABASES):
        return Records.of_layer(path, datasets.read_dataset(path, request.layer))
    if suffix in datasets.GEOJSON:
        return Records.of_layer(path, datasets.read_geojson(path))
    if suffix in (*MARKUP, KMZ):
        return _read_xml(path, request)
    return _read_text_table(path, request)


def _read_text_table(path: Path, request: _Request) -> Records:
    """Read a CSV file or another delimited text file."""
    _check_table_size(path, read_bytes(path, limits.TEXT_BYTES))
    text = read_text(path, limits.TEXT_BYTES)
    return Records.of_table(parse_table(path, text, request.is_header, request.wanted, limits.CELLS))


def _check_table_size(path: Path, data: bytes) -> None:
    """Raise `InputError` if a text file has too many lines or cells, before it is parsed and takes much memory.

    Cells are counted by their separators, so a comma between quotes counts too.
    """
    limits.check(path, "lines", max(map(data.count, b"\r\n")), limits.ROWS, limits.SPLIT)
    limits.check(path, "cells", max(map(data.count, SEPARATORS.encode())), limits.CELLS, limits.SPLIT)


def _read_sheet(path: Path, archive: ZipFile | None, request: _Request) -> Records:
    """Read a sheet of a workbook. `archive` is the opened file, or None for Excel's old .xls format."""
    return Records.of_table(workbooks.read_workbook(path, archive, request.layer, request.is_header, request.wanted))


def _read_xml(path: Path, request: _Request) -> Records:
    """Read a KML or GPX file. Its root element tells which it is."""
    opener = partial(BytesIO, read_bytes(path, limits.TEXT_BYTES))
    check_markup(path, [opener])
    root = parse_markup(path, opener)
    if root.tag == "gpx":
        return Records.of_layer(path, *read_gpx(path, root, request.layer, request.wants_outlines))
    if root.tag not in ("kml", "document", "folder"):
        raise InputError(f"{path}: is neither KML nor GPX. Export the places as {FORMATS}.")
    return Records.of_layer(path, read_kml(path, [root], request.layer))


def _read_archive(path: Path, archive: ZipFile, request: _Request) -> Records:
    """Read a zip file, which may be a workbook, a KMZ file, or an archive that holds another supported file."""
    limits.check(path, "archives within each other", request.depth + 1, limits.ARCHIVE_DEPTH, "Unpack it first.")
    if workbooks.is_workbook(archive):
        return _read_sheet(path, archive, request)
    if "model.json" in archive.namelist():
        raise InputError(
            f"{path}: is a model, which holds no places. To map with it, give it to `Model.classify_all`. "
            "For its labels, use `Project.export_labels` in the project that made it."
        )
    kml_files = [entry for name, entry in archives.members(archive).items() if name.suffix.lower() == KML]
    if kml_files and (path.suffix.lower() != ".zip" or "doc.kml" in archive.namelist()):
        roots = [parse_markup(path, opener) for opener in check_members(path, archive, kml_files)]
        return Records.of_layer(path, read_kml(path, roots, request.layer))
    member, layer = archives.choose_member(path, archives.contents(archive), request.layer)
    if member.suffix.lower() not in (*datasets.BINARY, *workbooks.SUFFIXES, KMZ, ".zip"):
        size = archives.members(archive)[member].file_size
        limits.check(f"{path} ({member})", "bytes unpacked", size, limits.TEXT_BYTES, limits.SPLIT)
    with archives.unpack_to_temporary(archive, member) as file:
        try:
            records = _read_by_format(file, replace(request, layer=layer, depth=request.depth + 1))
        except EgeriaError as error:
            raise type(error)(str(error).replace(str(file), f"{path} ({member})")) from error
    return replace(records, table=replace(records.table, path=path))


def _refuse_project(path: Path) -> None:
    """Raise `InputError` if a SQLite database has no map layers, as is the case for a project's database."""
    query = "SELECT 1 FROM sqlite_master WHERE name IN ('geometry_columns', 'gpkg_contents')"
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?immutable=1", uri=True)) as database:
            has_layers = database.execute(query).fetchone()
    except sqlite3.Error:
        return  # GDAL will say that it cannot be read
    if not has_layers:
        raise InputError(
            f"{path}: is a database without map layers. If it is a project's, add its work with "
            "`Project.merge(FOLDER)`, or use `Project.export_labels` there and import that file."
        )
