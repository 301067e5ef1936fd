"""One map of a survey: joins, overlap, other grids, the area of interest, zones and settings."""

import json
import pickle
import shutil
from dataclasses import asdict
from itertools import pairwise

import numpy as np
import pytest
import rasterio
from affine import Affine
from rasterio.warp import Resampling, calculate_default_transform, reproject

from egeria_al import EgeriaError, EgeriaWarning, OutputExistsError, Project, Report
from egeria_al.core.tiles import TileWindow
from egeria_al.experiments.demo import sample_folder
from egeria_al.experiments.expert import Expert
from egeria_al.learning import pool
from egeria_al.mapping.painter import Painter
from scenes import CLASSES, UTM, UTM_SCALE, expecting, geojson, layout, read, ring, scene, taught, write

WATER, LAND, EGERIA = range(3)
NO_DATA = 255
PIXEL_HECTARES = 0.25 * UTM_SCALE / 10_000
pytestmark = expecting("unlike anything labelled")


def placed(path, pixels, x, y):
    """A scene whose corner lies at this pixel of the usual one."""
    return write(path, pixels, transform=UTM["transform"] * Affine.translation(x, y))


def polygons(path, **boxes):
    return geojson(path, *(({"name": name}, "Polygon", [ring(*box)]) for name, box in boxes.items()))


def hectares(covers):
    return {name: cover.hectares for name, cover in covers.items()}


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """A synthetic image with ragged beds, its mask, and a model of it."""
    folder = tmp_path_factory.mktemp("sample")
    with rasterio.open(sample_folder() / "june" / "june-west.tif") as dataset:
        pixels = dataset.read()[:, 128:896, 128:896]
    truth = read(sample_folder() / "masks" / "june-west.png")[128:896, 128:896]
    whole = write(folder / "whole.tif", pixels)
    project = Project.create(folder / "project", whole, CLASSES, jobs=1)
    expert = Expert(project, {whole: truth})
    expert.point_at_examples()
    expert.label_until(80)
    return pixels, truth, project.train(), read(project.map(folder).map)


def cut_up(folder, pixels, cuts):
    edges = [0, *cuts, None]
    spans = list(pairwise(edges))
    files = [
        placed(folder / f"{x}-{y}.tif", pixels[:, y:bottom, x:right], x, y) for y, bottom in spans for x, right in spans
    ]
    return Project.create(folder / "project", files, CLASSES, jobs=1)


# Joins


def test_nine_files_cut_on_tile_borders_give_the_map_of_one(tmp_path, sample):
    pixels, _, model, of_whole = sample
    result = cut_up(tmp_path, pixels, [256, 528]).map(tmp_path / "map", model=model)
    assert np.mean(read(result.map) == of_whole) > 0.9999


def test_files_cut_anywhere_meet_without_a_seam(tmp_path, sample):
    pixels, truth, model, of_whole = sample
    cuts = [201, 390, 570]
    project = cut_up(tmp_path, pixels, cuts)
    codes = read(project.map(tmp_path / "map", model=model).map)

    def changes(offset):
        return sum(
            np.sum(side[:, cut + offset] != side[:, cut + offset - 1]) for side in (codes, codes.T) for cut in cuts
        )

    assert changes(0) < 2 * np.mean([changes(offset) for offset in range(-20, 21) if offset])
    assert np.mean(codes == truth) > np.mean(of_whole == truth) - 0.01


def test_labelling_sees_across_joins_and_so_does_a_worker(tmp_path, sample):
    pixels = sample[0]
    whole = Project.create(tmp_path / "one", write(tmp_path / "whole.tif", pixels), CLASSES)._store.cache(1)
    store = cut_up(tmp_path, pixels, [256, 528])._store
    middle = next(r.id for r in store.workspace.records() if r.image.path.name == "256-256.tif")
    expected = whole.features(TileWindow(16, 16, 17, 17))
    assert np.array_equal(store.features([(middle, 0, 16)])[0][0], expected[:, 16, 0])
    assert np.array_equal(pickle.loads(pickle.dumps(store.cache(middle))).features(TileWindow(0, 0, 17, 17)), expected)


def test_overlapping_ground_counts_once_by_the_first_image(tmp_path, project):
    project.add(placed(tmp_path / "b.tif", scene(seed=1), 72, 48))
    result = project.map(tmp_path / "map")
    expected = np.full((144, 216), NO_DATA)
    expected[48:, 72:] = layout()
    expected[:96, :144] = layout()
    codes = read(result.map)
    assert np.array_equal(codes == NO_DATA, expected == NO_DATA)
    assert np.mean(codes == expected) > 0.95
    assert [cover.pixels for cover in result.classes.values()] == np.bincount(codes.ravel())[:3].tolist()
    assert "counts once, and is taken from the first" in result.notes[0]


@expecting("of its own pixels")
@pytest.mark.parametrize(("crs", "finer"), [("EPSG:32610", 2), ("EPSG:32611", 1), ("EPSG:4326", 1)])
def test_a_file_on_another_grid_lands_in_its_place(tmp_path, project, crs, finer):
    pixels = scene(64, 144, seed=1)
    grid = UTM["transform"] * Affine.translation(0, 128)
    bounds = rasterio.transform.array_bounds(64, 144, grid)
    transform, width, height = calculate_default_transform(UTM["crs"], crs, 144 * finer, 64 * finer, *bounds)
    warped = np.zeros((3, height, width), np.uint8)
    reproject(
        pixels, warped, src_transform=grid, src_crs=UTM["crs"], dst_transform=transform, dst_crs=crs,
        resampling=Resampling.nearest,
    )  # fmt: skip
    project.add(write(tmp_path / "other.tif", warped, crs=crs, transform=transform, nodata=0))
    result = project.map(tmp_path / "map")
    with rasterio.open(result.map) as dataset:
        assert (dataset.crs, dataset.res) == (UTM["crs"], (0.5, 0.5))
        codes = dataset.read(1)
        row, col = dataset.index(*grid * (0.5, 0.5))
    assert np.mean(codes[row : row + 64, col : col + 144] == layout(64, 144)) > 0.9
    assert sum(hectares(result.classes).values()) == pytest.approx(160 * 144 * PIXEL_HECTARES, rel=0.01)
    assert "grid differs from that of 1 of the 2 images" in result.notes[-1]


def test_sites_far_apart_cost_nothing_for_the_ground_between(tmp_path, project, monkeypatch):
    from egeria_al.mapping.mosaic import Mosaic

    project.add(placed(tmp_path / "far.tif", scene(seed=1), 200_000, 150_000))
    read_windows = []
    on_grid = Mosaic.on_grid
    monkeypatch.setattr(Mosaic, "on_grid", lambda self, *given: read_windows.append(given[1]) or on_grid(self, *given))
    result = project.map(tmp_path / "map", patches="gpkg", cover=10)
    assert len(set(read_windows)) == 2
    assert result.patch_count == 2
    assert result.map.stat().st_size < 2_000_000
    with rasterio.open(result.map) as dataset:
        assert dataset.shape == (150_096, 200_144)
        assert np.mean(dataset.read(1, window=((150_000, 150_096), (200_000, 200_144))) == layout()) > 0.97
        assert (dataset.read(1, window=((70_000, 70_010), (0, 10))) == NO_DATA).all()


def test_images_without_a_place_are_sent_to_classify(tmp_path):
    project = taught(tmp_path / "project", write(tmp_path / "a.png", scene()))
    with pytest.raises(EgeriaError, match=r"a\.png: is not georeferenced.*classify_all"):
        project.map(tmp_path / "map")
    assert not (tmp_path / "map").exists()


# Stopping, and what is in the way


def test_a_stopped_run_keeps_the_images_that_it_finished(tmp_path, sample, monkeypatch):
    pixels, _, model, of_whole = sample
    project = cut_up(tmp_path, pixels, [256, 528])

    def stop(done, total):
        if done / total > 0.3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        project.map(tmp_path / "map", model=model, jobs=1, progress=stop)
    assert not list(tmp_path.glob("map/*.tif"))
    painted, paint = [], Painter.paint
    monkeypatch.setattr(Painter, "paint", lambda *given: painted.append(1) or paint(*given))
    assert np.mean(read(project.map(tmp_path / "map", model=model, jobs=2).map) == of_whole) > 0.9999
    assert 0 < len(painted) < 6


@expecting("of an earlier map", "is out of date")
def test_only_the_same_map_is_replaced_without_being_asked(tmp_path, project, image):
    result = project.map(tmp_path / "map", patches="geojson")
    assert project.map(tmp_path / "map", patches=["geojson", "kml"]).classes == result.classes
    result.patches[0].write_text("changed in a GIS")
    with pytest.raises(EgeriaError, match=r"patches\.geojson exists.*overwrite=True"):
        project.map(tmp_path / "map", patches="geojson")
    assert result.patches[0].read_text() == "changed in a GIS"
    project.label(project.tile_at(image, 24, 24), "water")
    with pytest.raises(EgeriaError, match=r"survey-1\.tif exists"):
        project.map(tmp_path / "map")
    assert project.map(tmp_path / "map", overwrite=True).model != result.model


def test_a_survey_named_like_its_image_does_not_replace_it(tmp_path):
    project = taught(tmp_path / "project", write(tmp_path / "june.tif", scene()), survey="june")
    with pytest.raises(EgeriaError, match="is an image of the project"):
        project.map(tmp_path, overwrite=True)


def test_a_survey_name_cannot_lead_out_of_the_folder(tmp_path, image):
    project = taught(tmp_path / "project", image, survey="../27/6")
    assert project.map(tmp_path / "map").map == tmp_path / "map" / "_._27_6.tif"


# The area and the zones


def test_all_work_keeps_to_the_area(tmp_path, project, image):
    whole = read(project.map(tmp_path / "whole").map)
    labels = project.labels
    project.set_area(polygons(tmp_path / "area.geojson", a=(70, 0, 130, 50)))
    inside = np.zeros(whole.shape, bool)
    inside[:50, 70:130] = True
    result = project.map(tmp_path / "map")
    assert np.array_equal(read(result.map), np.where(inside, whole, NO_DATA))
    assert sum(hectares(result.classes).values()) == pytest.approx(3000 * PIXEL_HECTARES)
    tiles = project.query(50)
    assert len(tiles) > 5
    assert all(inside[tile.window.centre[::-1]] for tile in tiles)
    points = project.audit(40)
    assert all(inside[point.y, point.x] for point in points)
    assert np.array_equal(read(project.classify_all(image, tmp_path / "each").images[0].map), read(result.map))
    assert project.labels == labels
    project.set_area(None)
    assert np.array_equal(read(project.map(tmp_path / "again").map), whole)


def test_ground_outside_the_area_is_not_painted(tmp_path, sample, monkeypatch):
    project = cut_up(tmp_path, sample[0], [256, 528])
    project.set_area(polygons(tmp_path / "area.geojson", a=(10, 20, 110, 70)))
    windows, paint = [], Painter.paint
    monkeypatch.setattr(
        Painter, "paint", lambda self, cache, *given: windows.append(given[0]) or paint(self, cache, *given)
    )
    project.map(tmp_path / "map", model=sample[2])
    (window,) = windows
    assert 100 * 50 <= window.width * window.height < 104 * 54


def test_a_small_area_of_a_large_survey_has_tiles_to_ask_and_the_same_model(tmp_path, sample, monkeypatch):
    monkeypatch.setattr(pool, "MOST_TILES", 300)
    monkeypatch.setattr("egeria_al.learning.fit.SCANNED_ROWS", 200)
    monkeypatch.setattr(pool, "EMBEDDED_TILES", 200)
    whole = write(tmp_path / "whole.tif", sample[0])
    project = Project.create(tmp_path / "project", whole, CLASSES)
    Expert(project, {whole: sample[1]}).point_at_examples()
    before = project.train().id
    project.set_area(polygons(tmp_path / "area.geojson", a=(0, 0, 96, 96)))
    assert len(project.query(100)) >= 34
    assert project.train().id == before


def test_an_area_that_misses_the_imagery_is_refused_and_the_old_one_stays(tmp_path, project):
    project.set_area(polygons(tmp_path / "area.geojson", a=(0, 0, 50, 50)))
    area = project.area
    with pytest.raises(EgeriaError, match=r"far\.geojson: its polygons lie outside all the imagery"):
        project.set_area(polygons(tmp_path / "far.geojson", a=(900, 900, 950, 950)))
    assert project.area == area


def test_classify_keeps_its_maps_and_polygons_to_the_zones(tmp_path, model, image):
    import pyogrio

    zones = polygons(tmp_path / "zones.geojson", bed=(100, 10, 140, 30))
    elsewhere = placed(tmp_path / "elsewhere.tif", scene(seed=1), 500, 0)
    batch = model.classify_all([image, elsewhere], tmp_path / "maps", zones=zones, patches="gpkg")
    assert [result.summary.valid_pixels for result in batch.images] == [800, 0]
    assert "its map is empty" in batch.images[1].remarks[-1]
    assert np.sum(read(batch.images[0].map) != NO_DATA) == 800
    assert pyogrio.raw.read(tmp_path / "maps" / "a-patches.gpkg", columns=["pixels"])[3][0].tolist() == [800]
    with pytest.raises(OutputExistsError):  # neither the map nor its patches pass for those of the whole
        model.classify_all(image, tmp_path / "maps")
    with pytest.warns(EgeriaWarning, match="removed these files of an earlier map: a-patches.gpkg"):
        (whole,) = model.classify_all(image, tmp_path / "maps", overwrite=True).images
    assert (whole.was_kept, whole.summary.valid_pixels) == (False, 96 * 144)


@expecting("Outside the area of interest")
def test_every_command_gives_the_same_hectares_without_being_told_the_places(tmp_path, project, egeria):
    project.add(placed(tmp_path / "b.tif", scene(seed=1), 100, 30))
    project.add(
        [placed(tmp_path / f"later-{x}.tif", scene(200, 130, abs(x)), x, -20) for x in (-5, 125)], survey="later"
    )
    area = polygons(tmp_path / "area.geojson", a=(20, 10, 200, 110))
    zones = polygons(tmp_path / "zones.geojson", west=(0, 0, 60, 60), east=(90, 20, 150, 70))
    egeria("set", "--area", area, "--zones", zones, "--project", project.folder)
    area.unlink()
    zones.unlink()
    moved = shutil.move(project.folder, tmp_path / "moved")
    first = ("--survey", "survey-1", "--project", moved, "--json")
    assert egeria("status", *first).json["mapped"] is None
    mapped = egeria("map", *first).json
    report = egeria("report", *first).json
    assert egeria("status", *first).json["mapped"] == mapped["classes"]
    assert report["mapped_zones"] == mapped["zones"]
    assert sum(cover["pixels"] for cover in mapped["zones"]["west"].values()) == 40 * 50
    change = egeria("change", *first[2:]).json
    assert list(change["zones"]) == ["west", "east"]
    reopened = Project.open(moved)
    for point in reopened.audit(30, survey="survey-1"):
        reopened.answer(point, "water")
    for name, cover in mapped["classes"].items():
        assert report["mapped"][name]["hectares"] == cover["hectares"]
        assert reopened.estimate("survey-1")[name].mapped_hectares == pytest.approx(cover["hectares"])
        assert change["classes"][name]["lost"] + change["classes"][name]["unchanged"] == pytest.approx(
            cover["hectares"]
        )


def test_a_report_covers_images_that_came_after_the_audit(tmp_path, project):
    for point in project.audit(30):
        project.answer(point, CLASSES[point.x // 48])
    project.add(placed(tmp_path / "east.tif", scene(seed=1), 144, 0))
    zones = polygons(tmp_path / "zones.geojson", straddles=(124, 0, 164, 50), east=(200, 0, 240, 50))
    report = Report(project, zones=zones)
    assert [sum(cover.pixels for cover in covers.values()) for covers in report.zones.values()] == [2000, 2000]
    assert (report.estimates, "only part of this ground" in " ".join(report.notes)) == (None, True)
    assert "Site east lies outside the surveyed imagery." in Report(project, zones=zones, audit=1).notes


def test_the_figures_follow_a_smaller_area(tmp_path, project):
    points = project.audit(100)
    for point in points:
        project.answer(point, CLASSES[point.x // 48])
    project.set_area(polygons(tmp_path / "area.geojson", a=(70, 0, 130, 50)))
    held, estimates = sum(70 <= point.x < 130 and point.y < 50 for point in points), project.estimate()
    assert estimates.points_answered == held
    assert estimates["egeria"].share.low < 34 / 60 < estimates["egeria"].share.high
    assert len(project.audit(40)) == 40 - held


# Target, colours and units


def test_the_target_follows_its_class_and_leads_the_patches(tmp_path, project):
    project.configure(target="LAND")
    project.rename_class("land", "bank")
    project.add_class("boat")
    assert Project.open(project.folder).target == "bank"
    project.merge_classes("boat", "water")
    result = project.map(tmp_path / "map", patches="geojson")
    assert [feature["properties"]["class"] for feature in json.loads(result.patches[0].read_text())["features"]] == [
        "bank"
    ]
    project.merge_classes("bank", "water")
    assert project.target == "water"


def test_a_colour_reaches_maps_patches_and_the_report(tmp_path, project, image):
    project.configure(colours={"egeria": "#FF0080"})
    project.configure(colours={"water": "navy"})
    assert project.colours == {"water": "#000080", "land": "#c4b28c", "egeria": "#ff0080"}
    result = project.map(tmp_path / "map", patches="kml")
    for path in (result.map, project.classify_all(image, tmp_path / "each").images[0].map):
        with rasterio.open(path) as dataset:
            assert dataset.colormap(1)[EGERIA][:3] == (255, 0, 128)
    assert "<color>ff8000ff</color>" in result.patches[0].read_text()
    assert "255,0,128," in result.patches[0].with_suffix(".qml").read_text()
    assert 'color="#ff0080" alpha="255" label="egeria"' in result.map.with_suffix(".qml").read_text()
    Report(project).write_html(tmp_path / "report.html")
    assert "background: #ff0080" in (tmp_path / "report.html").read_text("utf-8")


def test_a_bad_setting_changes_none(tmp_path, project, egeria):
    settings = egeria("set", "--json", "--project", project.folder).json
    for wrong in (("--colour", "egeria=plaid"), ("--units", "furlongs"), ("--area", "absent.gpkg")):
        assert (
            wrong[1].partition("=")[2]
            in egeria("set", "--target", "land", *wrong, "--project", project.folder, status=1).err
        )
    assert egeria("set", "--json", "--project", project.folder).json == settings


def test_people_read_acres_and_programs_get_hectares(tmp_path, project, image, egeria):
    project.add(write(tmp_path / "later.tif", scene(seed=1)), survey="later")
    project.import_edits(polygons(tmp_path / "edit.geojson", land=(0, 0, 20, 20)), "survey-1")
    project.set_zones(polygons(tmp_path / "zones.geojson", bay=(0, 0, 60, 60)))
    for point in project.audit(30, survey="survey-1"):
        project.answer(point, CLASSES[point.x // 48])
    first = ("--survey", "survey-1")
    in_hectares = asdict(project.map(tmp_path / "before", "survey-1").classes["egeria"])
    project.configure(units="acres")
    commands = [("map", *first), ("status", *first), ("classify", image, "-o", "each"), ("audit", "--figures", *first)]
    commands += [("change",), ("edits", "list"), ("report", *first)]
    texts = [egeria(*command, "--project", project.folder).out for command in commands]
    texts.append((tmp_path / "report.html").read_text("utf-8"))
    for text in texts:
        assert "acres" in text
        assert "hectares" not in text.lower()
        assert " ha " not in text
    assert f"{in_hectares['hectares'] * 2.47105:.3f}" in texts[0]
    assert egeria("map", *first, "--json", "--project", project.folder).json["classes"]["egeria"] == in_hectares
