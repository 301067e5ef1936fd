"""Convert traced patches to vector features, and write them as GeoPackage, GeoJSON, Shapefile, KML or GPX."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import shapely

from egeria_al.core.errors import OutputError, warn
from egeria_al.core.files import atomic_write
from egeria_al.core.tiles import Array
from egeria_al.geo.antimeridian import cut_at_antimeridian
from egeria_al.geo.georeference import LONLAT, SQUARE_METRES_A_HECTARE, Georeference
from egeria_al.geo.gps_files import gps_writer
from egeria_al.geo.layers import Layer
from egeria_al.geo.units import HECTARES, AreaUnit
from egeria_al.geo.writers import DECIMALS, Placemark, append_layer, kml_writer, layer_writer, position_names
from egeria_al.mapping.export import SHAPEFILE_PARTS
from egeria_al.mapping.legend import Legend
from egeria_al.mapping.patches import Patch

CLEARANCE = 0.2  # pixels between a patch's point and its outline, so that rounding cannot put it outside
ROUND_CORNER = 4  # the segments in a quarter circle of a buffer

Write = Callable[[Layer], None]

LAYER, SHAPE = "patches", "MultiPolygon"
SHAPEFILE_INDEXES = (".qix", ".sbn", ".sbx")
SHAPEFILE_TEXT_BYTES, SHAPEFILE_BYTES = 254, 2**31
# KML has no limits. These are the ones that Google documents for showing it on Google Maps.
MAPS_FEATURES, MAPS_BYTES = 1000, 3_000_000
FILL_OPACITY = 0x66
# Google Earth's default balloon would treat the names of classes and sites as HTML. So this one leaves them out. They
# are in the placemark's name, which is plain text.
BALLOON = "<BalloonStyle><text>Patch $[patch] at $[lat], $[lon]; confidence $[confidence]</text></BalloonStyle>"
FEWER = "`min_patch=` leaves out small patches, and `simplify=` takes out corners."


def pixel_patch_layer(georeference: Georeference, legend: Legend, batch: list[Patch]) -> tuple[Layer, Layer]:
    """Make the layer of one image's patches, whose outlines follow the pixels. The image need not be georeferenced.

    It is returned twice, to match `PatchLayers`. The writer of GeoJSON converts it to degrees where that is possible.
    """
    outlines, number, code, pixels, hectares, patch_hectares, confidence, _ = (
        zip(*batch, strict=True) if batch else [()] * len(Patch._fields)
    )
    # Without a grid, a GIS shows an image below the x axis.
    place = georeference if georeference.transform else Georeference((1, 0, 0, 0, -1, 0))
    placed = shapely.transform(np.array(outlines, object), lambda xy: place.ring_to_map(xy, None))
    fields = {
        "patch": np.array(number, np.int64),
        "class": np.array([legend.names[value] for value in code], object),
        "code": np.array(code, np.int32),
        "pixels": np.array(pixels, np.int64),
        "hectares": np.array(hectares, float),
        "patch_hectares": np.array(patch_hectares, float),
        "confidence": np.array(confidence, float),
        "model": np.full(len(batch), legend.model, object),
    }
    layer = Layer(placed, fields, georeference.crs)
    return layer, layer


@dataclass(frozen=True, eq=False)
class PatchLayers:
    """A converter from a survey's traced patches to vector layers, with simplified or buffered outlines if wanted.

    Field names have at most ten letters, so that a Shapefile has the same fields as the other formats.
    """

    georeference: Georeference
    legend: Legend
    survey: str
    zones: list[str]
    unit: AreaUnit
    simplify: float  # metres
    buffer: float

    def __call__(self, patches: list[Patch]) -> tuple[Layer, Layer]:
        """Return the patches as two layers: in the map's coordinate system, and in longitude and latitude."""
        traced = np.array([patch.outline for patch in patches], object)
        bounds = shapely.bounds(traced)
        metres = self.georeference.pixel_sides(*(bounds[:, :2] + bounds[:, 2:]).T / 2)
        drawn = self._simplify_and_buffer(traced, metres)
        fields = self._fields(patches, traced, drawn, metres)
        crs = self.georeference.crs
        on_map = Layer(_make_valid(self._to_map_coordinates(drawn, None)), fields, crs)
        if self.georeference.is_local:
            return on_map, on_map
        return on_map, Layer(shapely.set_precision(self._in_degrees(drawn), 10.0**-DECIMALS), fields, LONLAT)

    def _simplify_and_buffer(self, traced: Array, metres: Array) -> Array:
        """Simplify and buffer outlines in pixel coordinates. `metres` is the pixel width and height at each patch."""
        if not (self.simplify or self.buffer):
            return traced
        outlines = _scaled(traced, metres)
        if self.simplify:
            outlines = _make_valid(shapely.simplify(outlines, self.simplify))
        if self.buffer:
            outlines = shapely.buffer(outlines, self.buffer, quad_segs=ROUND_CORNER)
        return _make_valid(_scaled(outlines, 1 / metres))

    def _fields(self, patches: list[Patch], traced: Array, drawn: Array, metres: Array) -> dict[str, Array]:
        """Return the patches' attribute columns. `traced` outlines follow the pixels; `drawn` ones are written."""

        def column(name: str, kind: type) -> Array:
            return np.array([getattr(patch, name) for patch in patches], kind)

        x, y = shapely.get_coordinates(_inner_points(traced, drawn)).T
        crs = self.georeference.shown_crs
        position = zip(position_names(crs), self.georeference.to_map(x, y, crs), strict=True)
        hectares = column("hectares", float)
        areas = {"hectares": hectares}
        if self.unit != HECTARES:
            areas[self.unit.name] = hectares / self.unit.hectares
        drawn_hectares = shapely.area(drawn) * metres.prod(axis=1) / SQUARE_METRES_A_HECTARE
        return {
            "patch": column("number", np.int32),
            "name": np.array([short_name("P", patch.number) for patch in patches], object),
            "class": np.array([self.legend.names[patch.code] for patch in patches], object),
            "zone": np.array([self.zones[patch.site - 1] if patch.site else "" for patch in patches], object),
            **areas,
            f"drawn_{self.unit.symbol}": drawn_hectares / self.unit.hectares,
            "confidence": column("confidence", float),
            **{name: values.round(DECIMALS) for name, values in position},
            "survey": np.full(len(patches), self.survey, object),
            "model": np.full(len(patches), self.legend.model, object),
        }

    def _in_degrees(self, outlines: Array) -> Array:
        """Convert outlines from pixels to valid polygons in longitude and latitude, cut at the antimeridian."""
        return _make_valid(cut_at_antimeridian(self._to_map_coordinates(outlines, LONLAT)))

    def _to_map_coordinates(self, outlines: Array, crs: str | None) -> Array:
        """Convert outlines from pixels to a coordinate system. None means the map's own."""
        return np.asarray(shapely.transform(outlines, lambda xy: self.georeference.ring_to_map(xy, crs)))


def short_name(letter: str, rank: int) -> str:
    """Return a name such as P007, which fits a chart plotter's screen and sorts by rank."""
    return f"{letter}{rank:03d}"


def _scaled(outlines: Array, factors: Array) -> Array:
    """Multiply each outline's coordinates by its own x and y factors, given as (outlines, 2)."""
    _, owners = shapely.get_coordinates(outlines, return_index=True)
    return np.asarray(shapely.transform(outlines, lambda xy: xy * factors[owners]))


def _make_valid(outlines: Array) -> Array:
    """Repair invalid outlines. Rings that touch on the grid can cross after their corners are moved or rounded."""
    outlines = outlines.copy()
    is_broken = ~shapely.is_valid(outlines)
    outlines[is_broken] = shapely.make_valid(outlines[is_broken], method="structure", keep_collapsed=False)
    return outlines


def _inner_points(traced: Array, drawn: Array) -> Array:
    """Return a point for each patch that lies on its own pixels, and inside its drawn outline too."""
    points = shapely.point_on_surface(traced)
    is_clear = shapely.contains(drawn, points) & (shapely.distance(shapely.boundary(drawn), points) > CLEARANCE)
    for row in np.flatnonzero(~is_clear):
        both = [part for part in shapely.get_parts(shapely.intersection(traced[row], drawn[row])) if part.area]
        radius = shapely.maximum_inscribed_circle(max(both or [drawn[row]], key=shapely.area))
        points[row] = shapely.get_point(radius, 0)
    return np.asarray(points)


def patch_writer(
    path: Path, crs: str | None, shape: str, legend: Legend, unit: AreaUnit
) -> AbstractContextManager[Write]:
    """Return a context manager that gives a function for writing layers of patches to `path`.

    The suffix chooses the format. KML and GPX need layers in degrees.
    """
    if path.suffix == ".shp":
        return _shapefile_writer(path)
    if path.suffix == ".kml":
        return _kml_patch_writer(path, legend, unit)
    if path.suffix == ".gpx":
        return _gpx_patch_writer(path, unit)
    return layer_writer(path, LAYER, shape, crs)


@contextmanager
def _shapefile_writer(path: Path) -> Iterator[Write]:
    """Yield a function that writes patches to a Shapefile. Raise `OutputError` if they exceed its limits."""
    too_long: set[str] = set()
    with TemporaryDirectory() as scratch:
        draft = Path(scratch, f"{LAYER}.shp")

        def write(layer: Layer) -> None:
            texts = (text for column in layer.fields.values() if column.dtype == object for text in set(column))
            too_long.update(text for text in texts if len(text.encode()) > SHAPEFILE_TEXT_BYTES)
            append_layer(draft, path, LAYER, SHAPE, layer)

        yield write
        if too_long:
            raise OutputError(
                f"{path}: a Shapefile would cut the text {min(too_long)[:30]}... Shorten it, or use gpkg."
            )
        if max(draft.with_suffix(suffix).stat().st_size for suffix in SHAPEFILE_PARTS) >= SHAPEFILE_BYTES:
            raise OutputError(f"{path}: would be over 2 GB, which a Shapefile cannot be. Use gpkg.")
        for suffix in (".shp", *SHAPEFILE_INDEXES):  # first, so that a mix of old and new parts can never be opened
            path.with_suffix(suffix).unlink(missing_ok=True)
        for suffix in SHAPEFILE_PARTS:
            with atomic_write(path.with_suffix(suffix)) as part:
                shutil.move(draft.with_suffix(suffix), part)


@contextmanager
def _kml_patch_writer(path: Path, legend: Legend, unit: AreaUnit) -> Iterator[Write]:
    """Yield a function that writes patches as KML placemarks. At the end, warn if Google Maps cannot show them all."""
    count = 0
    style_ids = {name: f"class-{code}" for code, name in legend.names.items()}
    styles = ""
    for code, name in legend.names.items():
        colour = "{2:02x}{1:02x}{0:02x}".format(*legend.colour(code))  # KML has blue first
        styles += (
            f'<Style id="{style_ids[name]}"><LineStyle><color>ff{colour}</color><width>2</width></LineStyle>'
            f"<PolyStyle><color>{FILL_OPACITY:02x}{colour}</color></PolyStyle>{BALLOON}</Style>\n"
        )
    with kml_writer(path, styles) as add:

        def write(layer: Layer) -> None:
            nonlocal count
            count += len(layer.shapes)
            for outline, row in _features(layer):
                add(
                    Placemark(
                        _title(row, unit), row["lon"], row["lat"], outline, style=style_ids[row["class"]], fields=row
                    )
                )

        yield write
    if count > MAPS_FEATURES or path.stat().st_size > MAPS_BYTES:
        warn(
            f"{path}: has {count:,} patches in {path.stat().st_size / 1e6:.1f} MB, and Google Maps shows at most "
            f"{MAPS_FEATURES:,} in {MAPS_BYTES / 1e6:g} MB. {FEWER}"
        )


@contextmanager
def _gpx_patch_writer(path: Path, unit: AreaUnit) -> Iterator[Write]:
    """Yield a function that writes patches as waypoints and tracks, in as many GPX files as a GPS unit needs."""
    with gps_writer(path) as add:

        def write(layer: Layer) -> None:
            for outline, row in _features(layer):
                detail = f"{_title(row, unit)}, confidence {row['confidence']:.0%}"
                add(Placemark(row["name"], row["lon"], row["lat"], outline, detail, row["patch"]))

        yield write


def _features(layer: Layer) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Yield each feature of a layer as its outline, with the outer ring anticlockwise, and a dict of its fields."""
    rows = zip(*(column.tolist() for column in layer.fields.values()), strict=True)
    for outline, row in zip(shapely.orient_polygons(layer.shapes), rows, strict=True):
        yield outline, dict(zip(layer.fields, row, strict=True))


def _title(row: dict[str, Any], unit: AreaUnit) -> str:
    """Return a patch's title: its name and class, its area, and its site if it has one."""
    area = np.format_float_positional(row[unit.name], precision=3, fractional=False, trim="-")
    what = " ".join(filter(None, [row["name"], row.get("kind"), row["class"]]))
    return ", ".join(filter(None, [what, f"{area} {unit.symbol}", row["zone"]]))
