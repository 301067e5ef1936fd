"""The files of a survey's map, read back by GDAL and GEOS."""

import math
import sqlite3
import warnings
from contextlib import closing
from functools import partial
from xml.etree import ElementTree

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
import tifffile
from affine import Affine
from hypothesis import given, settings, strategies as st
from scipy import ndimage

from egeria_al import EgeriaError, EgeriaWarning, OutputError, OutputExistsError
from egeria_al.core.parallel import Workers
from egeria_al.core.tiles import NO_DATA, Window
from egeria_al.geo.georeference import Georeference, parse_crs
from egeria_al.geo.layers import Layer
from egeria_al.geo.units import HECTARES
from egeria_al.mapping import geotiff, patch_files
from egeria_al.mapping.export import PatchOptions
from egeria_al.mapping.geotiff import Raster
from egeria_al.mapping.legend import Legend
from egeria_al.mapping.patch_files import PatchLayers
from egeria_al.mapping.patches import trace_patches
from egeria_al.mapping.runs import runs_of
from scenes import UTM, UTM_SCALE, expecting, geojson, lonlat, read, ring, scene, taught, write

GRID = Georeference(tuple(UTM["transform"])[:6], parse_crs(UTM["crs"]).to_wkt())
DEGREES = Georeference((1e-5, 0, 10, 0, -1e-5, 60), parse_crs("EPSG:4326").to_wkt())
LEGEND = Legend({0: "water", 1: "weed"}, "model")
FORMATS = {"gpkg": None, "geojson": None, "shp": None, "kml": None, "gpx": "tracks"}
PIXEL_HECTARES = 0.25 * UTM_SCALE / 10_000
EGERIA = 2


def features(path, layer=None):
    meta, _, shapes, columns = pyogrio.raw.read(path, layer=layer, force_2d=True)
    return shapely.from_wkb(shapes), dict(zip(meta["fields"], columns, strict=True))


def edits(folder, *boxes):
    """The whole scene as water, and weed in these boxes, so that its patches are known exactly."""
    drawn = [("water", (-5, -5, 400, 200)), *(("egeria", box) for box in boxes)]
    return geojson(folder / "edits.geojson", *(({"class": name}, "Polygon", [ring(*box)]) for name, box in drawn))


# The raster


@pytest.mark.parametrize("is_big", [False, True])
def test_gdal_reads_the_pixels_the_overviews_and_the_layout(tmp_path, monkeypatch, is_big):
    monkeypatch.setattr(geotiff, "LARGEST_CLASSIC", 0 if is_big else geotiff.LARGEST_CLASSIC)
    values = np.random.default_rng(0).integers(2, size=(1301, 2603), dtype=np.uint8)
    values[:, 400:2100] = NO_DATA
    bounds, path = Window(0, 0, 2603, 1301), tmp_path / "map.tif"
    raster = Raster(bounds, GRID, LEGEND, "class", {"NOTE": "<é>"})
    windows = [window for window in bounds.split(1024, 1024) if values[window.slices].min() < NO_DATA]
    raster.write(path, geotiff.compress_blocks(lambda w: values[w.slices], windows, 1024, bounds, Workers()))
    with rasterio.open(path) as dataset:
        assert dataset.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert (dataset.crs, dataset.transform, dataset.nodata) == (UTM["crs"], UTM["transform"], NO_DATA)
        assert (dataset.tags()["CLASS_1"], dataset.tags()["NOTE"]) == ("weed", "<é>")
        assert np.array_equal(dataset.read(1), values)
        assert dataset.overviews(1) == [2, 4, 8, 16]
    for level in range(4):
        with rasterio.open(path, overview_level=level) as overview:
            assert np.array_equal(overview.read(1), values[:: 2 << level, :: 2 << level])
    with tifffile.TiffFile(path) as tiff:
        assert tiff.is_bigtiff == is_big
        in_order = [page.offset for page in tiff.pages]
        in_order += [offset for page in list(tiff.pages)[::-1] for offset in page.dataoffsets if offset]
        assert in_order == sorted(in_order)
        assert tiff.pages[0].dataoffsets.count(0) == 4 * 6  # the two blocks that were left out


@pytest.mark.parametrize(("metres", "pixels"), [(10, 20), (3.3, 6.6 / UTM_SCALE**0.5), (0.5, 1)])
def test_cover_is_the_targets_part_of_each_cells_surveyed_ground(tmp_path, project, metres, pixels):
    project.set_area(geojson(tmp_path / "area.geojson", ({}, "Polygon", [ring(25, 0, 131, 77)])))
    result = project.map(tmp_path / "map", cover=metres)
    codes = read(result.map)
    rows, cols = ((np.indices(codes.shape) + 0.5) / pixels).astype(int)
    cells = rows * (cols.max() + 1) + cols
    found, surveyed = (np.bincount(cells.ravel(), mask.ravel()) for mask in (codes == EGERIA, codes != NO_DATA))
    with rasterio.open(result.cover) as dataset:
        assert dataset.transform.almost_equals(UTM["transform"] * Affine.scale(pixels))
        cover = dataset.read(1).ravel()
    assert np.array_equal(cover == NO_DATA, surveyed == 0)
    assert cover[surveyed > 0] == pytest.approx((100 * found[surveyed > 0] / surveyed[surveyed > 0]), abs=0.5)


def test_a_trace_of_weed_is_not_rounded_away_and_a_cell_cannot_be_finer_than_a_pixel(tmp_path, project):
    project.import_edits(edits(tmp_path, (3, 3, 4, 4)))
    assert read(project.map(tmp_path / "map", cover=40).cover).tolist() == [[1, 0], [0, 0]]
    with pytest.raises(EgeriaError, match=r"smaller than a pixel. Ask for 0\.5 m or more"):
        project.map(tmp_path / "fine", cover=0.2)


# Patches


@expecting("unlike anything labelled")
def test_a_patch_is_whole_across_files_and_the_same_in_every_format(tmp_path, project):
    east = UTM["transform"] * Affine.translation(144, 0)
    project.add(write(tmp_path / "east.tif", scene(seed=1), transform=east))
    frame = [(120, 10, 180, 20), (120, 60, 180, 70), (120, 10, 130, 70), (170, 10, 180, 70)]
    project.import_edits(edits(tmp_path, *frame, (10, 80, 30, 90), (50, 5, 52, 7)))
    zones = {"<Bay> & é": (100, 0, 200, 96), "around it": (90, 0, 220, 96)}
    project.set_zones(
        geojson(tmp_path / "z.geojson", *(({"name": n}, "Polygon", [ring(*b)]) for n, b in zones.items()))
    )
    project.rename_class("egeria", "<b>wéed & co")
    result = project.map(tmp_path / "map", patches=list(FORMATS), min_patch=2)
    assert result.patch_count == 2
    for path, layer in zip(result.patches, FORMATS.values(), strict=True):
        shapes, fields = features(path, layer)
        if layer:
            assert shapely.get_num_geometries(shapes).tolist() == [2, 1]  # the hole is a segment too
            assert fields["name"].tolist() == ["P001", "P002"]
            assert fields["desc"][0].startswith("P001 <b>wéed & co, 0.05 ha, <Bay> & é")
            continue
        on_map = Layer(shapes, {}, pyogrio.read_info(path)["crs"]).in_crs(UTM["crs"]).shapes
        assert shapely.area(on_map) == pytest.approx([500, 50], rel=1e-3)
        assert fields["hectares"].astype(float) == pytest.approx(np.array([2000, 200]) * PIXEL_HECTARES)
        assert fields["class"].tolist() == 2 * ["<b>wéed & co"]
        assert [zone or "" for zone in fields["zone"]] == ["<Bay> & é", ""]
        assert fields["confidence"].astype(float).tolist() == [1, 1]
        points = Layer(shapely.points(fields["lon"].astype(float), fields["lat"].astype(float)), {}, "EPSG:4326")
        assert shapely.contains(on_map, points.in_crs(UTM["crs"]).shapes).all()
    assert list(features(result.patches[2])[1]) == list(features(result.patches[0])[1])
    assert [child.tag.partition("}")[2] for child in ElementTree.parse(result.patches[4]).getroot()] == 2 * [
        "wpt"
    ] + 2 * ["trk"]
    assert features(result.patches[4], "waypoints")[0][1].distance(shapely.Point(lonlat(20, 85))) < 1e-7


def test_a_map_without_the_target_has_empty_files(tmp_path, project):
    project.import_edits(edits(tmp_path))
    result = project.map(tmp_path / "map", patches=list(FORMATS), simplify=1, buffer=1)
    assert result.patch_count == 0
    assert [len(features(path)[0]) for path in result.patches[:3]] == [0, 0, 0]
    assert all(ElementTree.parse(path) for path in result.patches[3:])


def test_patches_are_cut_at_the_borders_of_sites_and_ranked(tmp_path, project):
    project.import_edits(edits(tmp_path, (10, 10, 110, 30), (60, 70, 64, 72), (10, 80, 50, 90)))
    sites = {"west": (0, 0, 40, 60), "east": (40, 0, 90, 60)}
    project.set_zones(
        geojson(tmp_path / "z.geojson", *(({"name": n}, "Polygon", [ring(*b)]) for n, b in sites.items()))
    )
    result = project.map(tmp_path / "map", patches="gpkg")
    fields = features(result.patches[0])[1]
    assert list(zip(fields["name"], fields["zone"], np.rint(fields["hectares"] / PIXEL_HECTARES), strict=True)) == [
        ("P001", "east", 1000),
        ("P002", "west", 600),
        ("P003", "", 400),
        ("P004", "", 400),
        ("P005", "", 8),
    ]
    assert fields["hectares"][:2] == pytest.approx([result.zones[site]["egeria"].hectares for site in ("east", "west")])


def layers_of(values, grid, simplify=0, buffer=0):
    planes = np.stack([values, np.full_like(values, 80)])
    windows = list(Window(0, 0, *values.shape[::-1]).split(16, 16))
    (patches,) = trace_patches(lambda w: runs_of(planes[:, *w.slices]), windows, grid, PatchOptions((1,)), Workers())
    return PatchLayers(grid, LEGEND, "june", [], HECTARES, simplify, buffer)(patches)


@settings(max_examples=25)
@given(
    st.integers(0, 10_000), st.sampled_from([GRID, DEGREES]), st.sampled_from([0, 0.4, 3]), st.sampled_from([0, 0.7])
)
def test_outlines_are_valid_and_hold_their_points_whatever_is_done_to_them(seed, grid, simplify, buffer):
    values = (np.random.default_rng(seed).random((30, 40)) < 0.6).astype(np.uint8)
    on_map, in_degrees = layers_of(values, grid, simplify, buffer)
    assert len(on_map.shapes) == ndimage.label(values)[1]
    for layer in (on_map, in_degrees):
        assert (shapely.is_valid(layer.shapes) & (shapely.area(layer.shapes) > 0)).all()
    assert shapely.contains_xy(in_degrees.shapes, in_degrees.fields["lon"], in_degrees.fields["lat"]).all()
    assert values[
        *np.floor(grid.to_pixels(on_map.fields["lon"], on_map.fields["lat"], "EPSG:4326")).astype(int)[::-1]
    ].all()


@pytest.mark.parametrize("grid", [GRID, DEGREES])
def test_a_buffer_is_in_metres_on_the_ground(grid):
    values = np.pad(np.ones((20, 20), np.uint8), 5)
    on_map, _ = layers_of(values, grid, buffer=3)
    width, height = 20 * grid.pixel_sides(15, 15)
    assert on_map.fields["hectares"] * 10_000 == pytest.approx(width * height, rel=1e-4)
    widened = width * height + 2 * 3 * (width + height) + math.pi * 3**2
    assert on_map.fields["drawn_ha"] * 10_000 == pytest.approx(widened, rel=0.005)


@pytest.mark.parametrize(
    ("suffix", "limit", "expect", "words"),
    [
        ("kml", "MAPS_FEATURES", partial(pytest.warns, EgeriaWarning), "Google Maps"),
        ("shp", "SHAPEFILE_TEXT_BYTES", partial(pytest.raises, OutputError), "would cut the text"),
        ("shp", "SHAPEFILE_BYTES", partial(pytest.raises, OutputError), "over 2 GB"),
    ],
)
def test_a_limit_that_is_passed_is_named(tmp_path, project, monkeypatch, suffix, limit, expect, words):
    project.map(tmp_path / "within", patches=suffix)
    monkeypatch.setattr(patch_files, limit, 0)
    with expect(match=f"patches.{suffix}: .*{words}"):
        project.map(tmp_path / "beyond", patches=suffix)
    assert not list((tmp_path / "beyond").glob("*.dbf"))


def test_a_journal_left_by_qgis_does_not_corrupt_the_next_geopackage(tmp_path, image):
    project = taught(tmp_path / "project", image)
    (path,) = project.map(tmp_path / "map", patches="gpkg", patch_classes=project.classes).patches
    journal = path.with_name(f"{path.name}-wal")
    with closing(sqlite3.connect(path)) as open_in_qgis:
        open_in_qgis.executescript("PRAGMA journal_mode = WAL; CREATE TABLE layer_styles AS SELECT * FROM patches")
        left = journal.read_bytes()
    journal.write_bytes(left)
    project.map(tmp_path / "map", patches="gpkg", overwrite=True)
    assert not journal.exists()
    with warnings.catch_warnings(action="error"):
        assert features(path)[1]["class"].tolist() == ["egeria"]


def test_a_rerun_restores_what_is_missing_and_keeps_what_the_user_changed(tmp_path, model, image):
    folder = tmp_path / "maps"
    model.classify_all(image, folder, summary=True)
    (folder / "a.qml").write_text("saved in QGIS")
    assert model.classify_all(image, folder, summary=True).images[0].was_kept
    (folder / "a.tif.aux.xml").unlink()
    model.classify_all(image, folder)
    assert (folder / "a.tif.aux.xml").exists()
    assert (folder / "a.qml").read_text() == "saved in QGIS"
    (folder / "summary.csv").write_text((folder / "summary.csv").read_text("utf-8").replace("land", "levee"), "utf-8")
    with pytest.raises(OutputExistsError, match="summary"):
        model.classify_all(image, folder, summary=True)
