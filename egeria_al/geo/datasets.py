"""Reading vector files through GDAL: GeoPackage, GeoJSON, Shapefile, file geodatabase and FlatGeobuf."""

import json
import shutil
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import shapely

from egeria_al.core import limits
from egeria_al.core.errors import InputError
from egeria_al.geo.georeference import parse_crs
from egeria_al.geo.layers import Layer, choose_layer
from egeria_al.geo.tables import read_text

GEOJSON = (".geojson", ".json")
SHAPEFILE, GEODATABASE, GEODATABASE_TABLE = ".shp", ".gdb", ".gdbtable"
BINARY = (".gpkg", SHAPEFILE, GEODATABASE, ".fgb")
READ_ERRORS = (RuntimeError, UnicodeError, ValueError, NotImplementedError, IndexError, shapely.errors.ShapelyError)


def is_geodatabase(path: Path) -> bool:
    """Tell whether a path is a folder that holds the tables of a file geodatabase."""
    return path.is_dir() and any(path.glob(f"*{GEODATABASE_TABLE}"))


def read_dataset(path: Path, layer: str | None) -> Layer:
    """Read the named layer, or the only one, of a binary vector file. Raise `InputError` if that fails."""
    is_shapefile = path.suffix.lower() == SHAPEFILE
    try:
        with with_plain_name(path) as plain:
            return _read_layer(path, plain, None if is_shapefile else layer)
    except READ_ERRORS as error:
        lost = " A Shapefile needs its .shx and .dbf files beside it." if is_shapefile else ""
        raise InputError(
            f"{path}: not a readable vector file. Save it again as GeoPackage or GeoJSON.{lost}"
        ) from error


def read_geojson(path: Path) -> Layer:
    """Read a GeoJSON file as a layer. Raise `InputError` if that fails."""
    try:
        return _read_layer(path, _clean_geojson(path), None)
    except READ_ERRORS as error:
        raise InputError(f"{path}: not a readable vector file. Save it again as GeoPackage or GeoJSON.") from error


def _read_layer(path: Path, source: Path | bytes, layer: str | None) -> Layer:
    """Read one layer with pyogrio from `source`, a file or GeoJSON bytes. `path` names the file in messages."""
    import pyogrio

    with warnings.catch_warnings(action="ignore"):
        listed = pyogrio.list_layers(source).tolist()
        name = choose_layer(path, [name for name, kind in listed if kind], layer)
        # Use the layer's number, since data in memory gets a new layer name each time that it is opened.
        number = [own for own, _ in listed].index(name)
        count = pyogrio.read_info(source, layer=number, force_feature_count=True)["features"]
        limits.check(path, "features", count, limits.ROWS, limits.SPLIT)
        meta, _, wkb, columns = pyogrio.raw.read(source, layer=number, force_2d=True, datetime_as_string=True)
        shapes = shapely.from_wkb(wkb, on_invalid="fix")
    crs = meta["crs"]
    if crs and parse_crs(crs).name.lower().startswith("undefined"):
        crs = None
    return Layer(shapes, dict(zip(meta["fields"], columns, strict=True)), crs)


def _clean_geojson(path: Path) -> bytes:
    """Read a GeoJSON file and return it rewritten in a form that GDAL reads correctly.

    GDAL reads only UTF-8, and finds the "type" of a file only if it is near the start.
    """
    try:
        document = json.loads(read_text(path, limits.TEXT_BYTES))
        if "features" in document:  # GDAL silently drops a feature whose type is misspelt
            document["features"] = [{**feature, "type": "Feature"} for feature in document["features"]]
        return json.dumps({"type": document["type"], **document}).encode()
    except json.JSONDecodeError as error:
        raise InputError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}). Export it again.") from None
    except (KeyError, TypeError, ValueError, RecursionError):
        raise InputError(f'{path}: not GeoJSON, which begins with a "type". Export it again.') from None


@contextmanager
def with_plain_name(path: Path) -> Iterator[Path]:
    """Yield a path under which pyogrio can open a dataset: its own, or one in a temporary folder.

    pyogrio takes a path that holds !, #, ? or ; for a URL. Such a dataset is copied to a temporary folder, and so is a
    geodatabase whose folder lacks the suffix .gdb.
    """
    is_misnamed = path.is_dir() and path.suffix.lower() != GEODATABASE  # GDAL recognises a geodatabase by its suffix
    if not (set("!#?;") & set(str(path.absolute())) or is_misnamed):
        yield path
        return
    with TemporaryDirectory() as scratch:
        if path.is_dir():
            yield shutil.copytree(path, Path(scratch, "layer" + GEODATABASE))
            return
        for part in (file for file in path.parent.iterdir() if file.stem == path.stem and file.is_file()):
            shutil.copyfile(part, Path(scratch, "layer" + part.suffix))
        yield Path(scratch, "layer" + path.suffix)
