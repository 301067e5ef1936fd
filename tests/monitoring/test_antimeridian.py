"""Imagery whose land stripe lies across the 180th meridian."""

import numpy as np
import pyogrio
import pytest
import shapely
from pyproj import Geod, Transformer
from rasterio.transform import from_origin

from egeria_al import Project, Zones
from field_files import dataset, sheet
from scenes import CLASSES, expecting, read, scene, taught, write

SEAM, LATITUDE = 72, -16.8  # the meridian's column
PIXELS = {"EPSG:32760": 0.5, "EPSG:32701": 0.5, "EPSG:3857": 0.5, "EPSG:4326": 5e-6, "west of -180": 5e-6}
# Ways of writing a longitude.
SPELLINGS = {
    "jumping": lambda lon: (lon + 180) % 360 - 180,
    "0 to 360": lambda lon: lon % 360,
    "below -180": lambda lon: lon % 360 - 360,
}


class Reef:
    def __init__(self, folder, system):
        crs = system if system.startswith("EPSG") else "EPSG:4326"
        self.to_degrees = Transformer.from_crs(crs, 4326, always_xy=True)
        east, north = self.to_degrees.transform(180 if crs == system else -180, LATITUDE, direction="INVERSE")
        side = PIXELS[system]
        self.grid = from_origin(east - SEAM * side, north, side, side)
        self.image = write(folder / "reef.tif", scene(), crs=crs, transform=self.grid)

    def lonlat(self, x, y, spelling="jumping"):
        lon, lat = self.to_degrees.transform(*(self.grid * (x, y)))
        return SPELLINGS[spelling](lon), lat

    def box(self, left, top, right, bottom, spelling="0 to 360"):
        if spelling == "cut":
            whole = self.box(left, top, right, bottom)
            east = shapely.affinity.translate(whole & shapely.box(180, -90, 190, 0), -360)
            return shapely.MultiPolygon([whole & shapely.box(170, -90, 180, 0), east])
        corners = ((left, top), (left, bottom), (right, bottom), (right, top))
        return shapely.Polygon([self.lonlat(x, y, spelling) for x, y in corners])


def hectares(shape):
    return Geod(ellps="WGS84").geometry_area_perimeter(shapely.orient_polygons(shape))[0] / 10_000


@pytest.fixture(params=PIXELS)
def reef(tmp_path, request):
    return Reef(tmp_path, request.param)


def tiles(project):
    found = {label.tile.window[:2] for label in project.labels}
    project.undo()
    return found


def test_points_lines_boxes_and_polygons_label_both_sides(tmp_path, reef):
    project = Project.create(tmp_path / "p", [reef.image], CLASSES, jobs=1)
    row = {(48, 16), (64, 16), (80, 16)}
    for spelling in SPELLINGS:
        points = [reef.lonlat(x, 24, spelling) for x in (56, 75, 88)]
        box = (*reef.lonlat(48, 32, spelling), *reef.lonlat(96, 16, spelling), "land")
        for path in (
            sheet(tmp_path / "points.csv", [("lon", "lat", "class"), *((*point, "land") for point in points)]),
            sheet(tmp_path / "box.csv", [("west", "south", "east", "north", "class"), box]),
            dataset(tmp_path / "line.geojson", [shapely.LineString(points)], ["land"]),
            dataset(tmp_path / "bed.geojson", [reef.box(48, 16, 96, 32, spelling)], ["land"]),
            dataset(tmp_path / "cut.geojson", [reef.box(48, 16, 96, 32, "cut")], ["land"]),
        ):
            project.import_labels(path)
            assert tiles(project) == row, (spelling, path.name)


@expecting("Outside the area of interest")
def test_zones_the_area_edits_and_field_points_have_their_hectares(tmp_path, reef):
    project = taught(tmp_path / "p", reef.image)
    expected = hectares(reef.box(56, 16, 88, 48))
    rakes = sheet(tmp_path / "rakes.csv", [("lon", "lat", "class"), *((*reef.lonlat(x, 24), "land") for x in (60, 80))])
    for spelling in (*SPELLINGS, "cut"):
        path = dataset(tmp_path / f"{spelling}.gpkg", [reef.box(56, 16, 88, 48, spelling)], ["water"])
        project.set_zones(path)
        project.set_area(dataset(tmp_path / "area.geojson", [reef.box(40, 8, 104, 56, "jumping")], ["area"]))
        assert [point.zone for point in project.check_field(rakes).points] == ["water", "water"]
        (edit,) = project.import_edits(path)
        result = project.map(tmp_path / "map", overwrite=True)
        assert edit.hectares == pytest.approx(expected, rel=1e-4)
        assert result.zones["water"]["water"].hectares == pytest.approx(expected, rel=1e-4), spelling
        assert sum(cover.hectares for cover in result.classes.values()) == pytest.approx(3 * expected, rel=1e-4)
        project.remove_edits([edit.number])
    brushed = project.edit_tiles([project.tile_at(reef.image, SEAM, 24)], "water")
    assert brushed.hectares == pytest.approx(expected / 4, rel=1e-4)
    assert project.map(tmp_path / "map", overwrite=True).edited["water"] == pytest.approx(expected / 4, rel=1e-4)


def test_an_area_round_the_whole_earth_holds_everything(tmp_path, reef):
    project = taught(tmp_path / "p", reef.image)
    project.set_area(dataset(tmp_path / "all.gpkg", [shapely.box(-180, -90, 180, 90)], ["all"]))
    assert sum(cover.pixels for cover in project.map(tmp_path / "map").classes.values()) == 144 * 96


def test_patches_do_not_reach_round_the_world(tmp_path, reef, egeria):
    project = taught(tmp_path / "p", reef.image)
    project.set_zones(Zones({"East": reef.box(76, 0, 144, 96)}))
    result = project.map(tmp_path / "map", patches=["geojson", "kml", "gpx", "shp"], patch_classes=["land"])
    expected = result.classes["land"].hectares
    egeria("classify", reef.image, "--project", project.folder, "-o", "each", "--patches", "geojson", "--jobs", 1)
    for path in (*result.patches, tmp_path / "each" / "reef-patches.geojson"):
        outlines = Zones.read(path, field=None if path.suffix == ".gpx" else "class").outlines
        land = outlines.get("land") or shapely.union_all(list(outlines.values()))
        assert hectares(land) == pytest.approx(expected, rel=2e-3), path.name
        if path.suffix != ".shp":
            meta, _, wkb, columns = pyogrio.raw.read(path, layer="tracks" if path.suffix == ".gpx" else None)
            west, _, east, _ = shapely.bounds(shapely.get_parts(shapely.from_wkb(wkb))).T
            assert (east - west).max() < 0.001 and west.min() == -180 and east.max() <= 180, path.name
    meta, _, _, columns = pyogrio.raw.read(result.patches[0])
    fields = dict(zip(meta["fields"], columns, strict=True))
    assert fields["zone"].tolist() == ["", "East"] and np.abs(fields["lon"]).max() <= 180


@expecting("unlike anything labelled")
def test_images_on_either_side_make_one_small_map(tmp_path):
    side = PIXELS["EPSG:4326"]
    west, east = (
        write(tmp_path / name, scene(seed=seed), crs="EPSG:4326", transform=from_origin(lon, LATITUDE, side, side))
        for name, seed, lon in (("west.tif", 0, 180 - 144 * side), ("east.tif", 1, -180))
    )
    project = taught(tmp_path / "p", east)
    project.add([west], survey=next(iter(project.surveys)))
    assert read(project.map(tmp_path / "map").map).shape == (96, 288)
