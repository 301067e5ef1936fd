"""Lining a later flight up. The ground has the same grain on both dates, and a bed of weed in its middle."""

import re

import numpy as np
import pytest
import rasterio
import shapely
from affine import Affine
from rasterio.warp import Resampling, calculate_default_transform, reproject
from scipy.ndimage import gaussian_filter, map_coordinates

from egeria_al import ArgumentError, EgeriaWarning, InputError, Project, ProjectError, Report, Window
from egeria_al.imagery.reader import open_image
from egeria_al.learning.learner import drawn_grid
from egeria_al.learning.session_imagery import SurveyImagery
from egeria_al.report.views import View, view_layers
from scenes import CLASSES, COLOURS, SHARED, UTM, expecting, geojson, lonlat, needs_shared, read, ring, write

pytestmark = expecting("unlike anything labelled")

SIDE = 512
ROWS, COLS = np.mgrid[:SIDE, :SIDE].astype(float)
TRUTH = np.zeros((SIDE, SIDE), np.uint8)
TRUTH[128:384, 128:384], TRUTH[448:] = 2, 1
GRAIN = gaussian_filter(np.random.default_rng(0).normal(0, 25, (SIDE, SIDE)), 1.2)


def still(x, y):
    return 0 * x, 0 * y


def shift(x, y):
    return 12 + 0 * x, -7 + 0 * y


def warp(x, y):
    return 8 + 6 * np.sin(y / 130), 6 * np.cos(x / 150)


def seen(values, move, order=1):
    """Resample the ground as a flight sees it whose pixel at x, y shows the ground that lies `move` pixels away."""
    across, down = move(COLS, ROWS)
    return map_coordinates(values, [ROWS + down, COLS + across], order=order, mode="nearest")


def photo(move=still, seed=1, truth=TRUTH, grain=GRAIN, gain=1):
    ground = np.moveaxis(COLOURS[truth], -1, 0) + 30 + grain
    noise = np.random.default_rng(seed).normal(0, 3, ground.shape)
    return (np.array([seen(band, move) for band in ground]) * gain + noise).clip(12, 250).astype(np.uint8)


def cut(folder, pixels, side, move=lambda index: (0, 0)):
    """Write a picture as square files, each georeferenced wrongly by `move` pixels."""
    for index, (col, row, _, _) in enumerate(Window(0, 0, SIDE, SIDE).split(side, side)):
        place = UTM["transform"] * Affine.translation(*np.add((col, row), move(index)))
        write(folder / f"{index:02}.tif", pixels[:, row : row + side, col : col + side], transform=place)
    return folder


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    project = Project.create(folder / "p", write(folder / "a.tif", photo(seed=0)), CLASSES, 16, survey="first", jobs=1)
    for x in range(8, SIDE, 64):
        for y in range(24, SIDE, 64):
            project.label(project.tile_at("a.tif", x, y), CLASSES[TRUTH[y, x]])
    return project


@pytest.fixture
def project(first, tmp_path):
    return first.copy(tmp_path / "p")


def grids(project):
    return [record.image.georeference for record in Project.open(project.folder)._workspace.records()]


def largest_error(project, move):
    """Return how far, in pixels, the later image lies from the truth at worst, away from its edges."""
    earlier, later = grids(project)
    x, y = COLS[40:-40:8, 40:-40:8], ROWS[40:-40:8, 40:-40:8]
    found = earlier.from_grid(later, *later.as_filed.from_grid(earlier, x, y))
    return np.hypot(*(np.subtract(found, (x, y)) - move(x, y))).max()


@pytest.mark.parametrize("move", [shift, warp])
def test_an_offset_is_corrected_in_spite_of_changed_beds_other_light_and_glint(tmp_path, project, move):
    shrunk = TRUTH.copy()
    shrunk[128:140] = shrunk[:448, 128:150] = 0
    pixels = photo(move, truth=shrunk, gain=np.linspace(0.6, 1.2, SIDE))
    pixels[:, np.random.default_rng(2).random((SIDE, SIDE)) < 0.005] = 250
    image = write(tmp_path / "b.tif", pixels)
    content = image.read_bytes()
    project.add(image, "later")
    assert largest_error(project, move) < 1
    assert (image.read_bytes(), (grids(project)[1].drift is None)) == (content, move is shift)
    assert project.change("first", "later").offset_metres < 0.2


def test_the_offset_is_reported(tmp_path, project):
    project.add(write(tmp_path / "b.tif", photo(shift)), "later")
    info = project.survey_info[1]
    assert (info.alignment, info.lined_up_with, info.unmeasured) == ("measured", ["first"], [])
    assert info.offset_metres == pytest.approx((6, 3.5), abs=0.01)
    assert info.remark.startswith("later was moved 6.00 m east and 3.50 m north to align it with first.")


def test_another_coordinate_system_and_pixel_size(tmp_path, project):
    bounds = rasterio.transform.array_bounds(SIDE, SIDE, UTM["transform"])
    grid, cols, rows = calculate_default_transform(UTM["crs"], 4326, SIDE, SIDE, *bounds)
    place = {"crs": "EPSG:4326", "transform": grid * Affine.scale(1.5)}
    coarse = np.zeros((3, int(rows / 1.5), int(cols / 1.5)), np.uint8)
    grids = {"src_transform": UTM["transform"], "src_crs": UTM["crs"], "dst_transform": place["transform"]}
    reproject(photo(warp), coarse, **grids, dst_crs=place["crs"], resampling=Resampling.average)
    project.add(write(tmp_path / "b.tif", coarse, nodata=0, **place), "later")
    assert largest_error(project, warp) < 1.5


@pytest.mark.parametrize("seed", range(3))
def test_a_flight_that_is_in_line_stays(tmp_path, project, seed):
    grain = GRAIN + gaussian_filter(np.random.default_rng(seed + 5).normal(0, 35, GRAIN.shape), 1.2)
    project.add(write(tmp_path / "b.tif", photo(grain=grain)), "later")
    assert (project.survey_info[1].alignment, grids(project)[1]) == ("in line", grids(project)[0])


def test_a_mat_that_floated_away_does_not_take_the_flight_along(tmp_path, project):
    grain = GRAIN.copy()
    grain[128:320, 128:320] = GRAIN[120:312, 120:312]
    project.add(write(tmp_path / "b.tif", photo(grain=grain)), "later")
    assert largest_error(project, still) == 0
    assert re.search(r"the worst within 5\.[67]\d m", project.survey_info[1].remark)  # the mat moved 5.66 m


def test_open_water_is_not_guessed_at(tmp_path, project, egeria):
    waves = gaussian_filter(np.random.default_rng(9).normal(0, 25, GRAIN.shape), (1, 4))
    image = write(tmp_path / "b.tif", photo(truth=0 * TRUTH, grain=waves))
    assert "could not be measured" in egeria("add", image, "--survey", "later", "--project", "p").out
    info = project.survey_info[1]
    assert (info.alignment, info.offset_metres, info.unmeasured) == ("not measured", None, [image])
    assert largest_error(project, still) == 0


def test_the_files_of_a_mosaic_move_together(tmp_path, project):
    project.add(cut(tmp_path / "later", photo(warp), 128), "later")
    earlier, *later = grids(project)
    assert later[0].drift is not None and later[0].offset_of(later[5], Window(0, 0, 128, 128)) == (128, 128)
    assert np.subtract(earlier.from_grid(later[5], 0, 0), 128) == pytest.approx(warp(128, 128), abs=1)


def test_frames_with_offsets_of_their_own(tmp_path, project):
    errors = np.random.default_rng(0).integers(-8, 9, (16, 2))
    project.add(cut(tmp_path / "later", photo(), 128, errors.__getitem__), "later")
    earlier, *later = grids(project)
    corners = [window[:2] for window in Window(0, 0, SIDE, SIDE).split(128, 128)]
    assert np.array([earlier.from_grid(grid, 0, 0) for grid in later]) == pytest.approx(np.array(corners), abs=0.5)


def test_separate_ground_does_not_borrow_an_offset(tmp_path, project):
    bank = write(tmp_path / "bank.tif", photo(shift)[:, :160, :160])
    place = UTM["transform"] * Affine.translation(350, 280)
    water = write(tmp_path / "water.tif", photo(truth=0 * TRUTH, grain=0 * GRAIN)[:, :160, :160], transform=place)
    project.add([bank, water], "later")
    assert project.survey_info[1].unmeasured == [water]
    assert [grid == grid.as_filed for grid in grids(project)[1:]] == [False, True]
    assert any("water.tif from first could not be measured" in note for note in project.change("first", "later").notes)


def test_the_reference_is_the_survey_nearest_in_date(tmp_path, project):
    project.date_survey("first", "2020")
    project.add(write(tmp_path / "b.tif", photo(shift)), "2027", align="none")
    project.add(write(tmp_path / "c.tif", photo(seed=2)), "2026")
    assert project.survey_info[1].lined_up_with == ["2027"]
    assert project.survey_info[1].offset_metres == pytest.approx((-6, -3.5), abs=0.01)


def differing(path, move, own, value=lambda codes: codes):
    """Return the share of the later image's `own` pixels that a written map does not have on their true ground."""
    x, y = COLS[20:-20, 20:-20], ROWS[20:-20, 20:-20]
    with rasterio.open(path) as file:
        cols, rows = ~file.transform * UTM["transform"] * tuple(np.add((x, y), move(x, y)) + 0.5)
        return np.mean(value(file.read(1)[rows.astype(int), cols.astype(int)]) != own[20:-20, 20:-20])


@pytest.mark.parametrize("move", [shift, warp])
def test_maps_audits_and_the_screen_use_the_corrected_position(tmp_path, project, move):
    image = write(tmp_path / "b.tif", photo(move))
    project.add(image, "later")
    truth = seen(TRUTH, move, order=0)
    for x, y in np.mgrid[8:SIDE:48, 8:SIDE:48].reshape(2, -1).T:
        project.label(project.tile_at(image, x, y), CLASSES[truth[y, x]])
    project.set_zones(geojson(tmp_path / "z.geojson", ({"name": "bed"}, "Polygon", [ring(128, 128, 384, 384)])))
    result = project.map(tmp_path / "maps", patches="geojson")
    own = project.current_model().classify(image).to_pixels()
    assert differing(result.map, move, own) < 0.003
    bed = shapely.union_all(shapely.get_parts(shapely.from_geojson(result.patches[0].read_text())))
    y, x = np.nonzero(own == 2)
    middle = np.mean(np.add((x, y), move(x, y)), axis=1) + 0.5
    assert bed.centroid.coords[0] == pytest.approx(lonlat(*middle), abs=5e-6)  # half a metre
    in_bed = np.sum(own[truth == 2] == 2)
    assert result.zones["bed"]["egeria"].pixels == pytest.approx(in_bed, rel=0.004)

    change = project.change("first", "later")
    assert change.classes["egeria"].unchanged == pytest.approx(in_bed / 40_000, rel=0.005)
    (changes,) = change.write_maps("egeria", tmp_path / "changes")
    assert differing(changes, move, own == 2, lambda kinds: np.isin(kinds, (1, 2))) < 0.003
    for pair in project.audit_change("first", "later", 40):
        x, y = pair.after.x, pair.after.y
        assert np.subtract((pair.before.x, pair.before.y), (x, y)) == pytest.approx(move(x, y), abs=1.5)

    workspace, (earlier, later) = project._workspace, grids(project)
    shown = view_layers(workspace, change._pair.second, View(earlier, Window(0, 0, 448, 448)))
    x, y = COLS[20:420, 20:420], ROWS[20:420, 20:420]
    cols, rows = np.rint(np.add((x, y), move(x, y))).astype(int)
    assert np.mean((shown[4][rows, cols] == 2) != (own[20:420, 20:420] == 2)) < 0.003
    Report(project).write_html(tmp_path / "report.html")
    ((_, match),) = SurveyImagery(workspace, "later").other_dates((2, Window(200, 200, 16, 16)))
    assert np.subtract(match.centre, 208) == pytest.approx(move(208, 208), abs=1.5)
    drawn = drawn_grid(later, Window(200, 200, 64, 64), (32, 32))
    assert np.subtract(earlier.from_grid(drawn, 4, 4), 208) == pytest.approx(move(208, 208), abs=1)

    batch = project.classify_all(image, tmp_path / "classified")
    assert batch.zones["bed"]["egeria"].pixels == result.zones["bed"]["egeria"].pixels
    with rasterio.open(batch.images[0].map) as file:
        assert file.transform == later.affine != UTM["transform"]
    assert any("only the mean" in remark for remark in batch.images[0].remarks) == (move is warp)


def test_the_user_gives_an_offset_or_turns_it_off(tmp_path, project, egeria):
    image = write(tmp_path / "b.tif", photo(shift))
    egeria("add", image, "--survey", "later", "--align", "none", "--project", "p")
    assert largest_error(project, still) == 0
    assert "2.00 m west and 1.50 m north" in egeria("surveys", "align", "later", "-2,1.5", "--project", "p").out
    assert largest_error(project, lambda x, y: (-4 + 0 * x, -3 + 0 * y)) < 1e-6
    listed = egeria("surveys", "align", "later", "--json", "--project", "p").json["surveys"]
    assert (listed[1]["alignment"], largest_error(project, shift) < 0.1) == ("measured", True)
    for wrong in ("left", "3", "1,2,3", "nan,0", (5000, 0)):
        with pytest.raises(ArgumentError, match="Give auto, none, or the metres"):
            project.align_survey("later", wrong)


def test_further_images_follow_the_users_choice(tmp_path, project):
    files = sorted(cut(tmp_path / "later", photo(shift), 256).iterdir())
    project.add(files[0], "later", align=(1, 2))
    project.add(files[1:])
    assert {tuple(np.subtract(g.transform, g.as_filed.transform)[[2, 5]]) for g in grids(project)[1:]} == {(1, 2)}


def test_a_survey_with_answers_is_not_moved(tmp_path, project):
    image = write(tmp_path / "b.tif", photo(shift))
    project.add(image, "later", align="none")
    project.answer(project.audit(20)[0], "water")
    with pytest.raises(ProjectError, match="has audit answers"):
        project.align_survey("later")
    project.remove(image)
    with pytest.warns(EgeriaWarning, match="does not move images"):
        project.add(image, "renamed", align="auto")
    assert largest_error(project, still) == 0


@expecting("its labels stay with it")
def test_the_correction_outlasts_reading_again_and_renaming(tmp_path, project):
    image = write(tmp_path / "b.tif", photo(warp))
    project.add(image, "later")
    place = grids(project)[1]
    project.remove("a.tif")
    project.add(image, collar="none")
    assert project.reread() == []
    with rasterio.open(image, "r+") as file:
        file.update_tags(PILOT="A")
    project.add(image)
    project.remove(image)
    project.add(image, "renamed")
    assert grids(project) == [place]


def test_hand_edits_move_with_their_survey(tmp_path, project):
    image = write(tmp_path / "b.tif", photo(shift))
    project.add(image, "later", align="none")
    project.edit_tiles([project.tile_at(image, 40, 40)], "land")
    project.align_survey("later")
    assert np.all(read(project.map(tmp_path / "maps").map)[32:48, 32:48] == 1)


def test_edits_are_not_merged_from_a_copy_that_lies_elsewhere(tmp_path, project):
    image = write(tmp_path / "b.tif", photo(shift))
    project.add(image, "later")
    copy = project.copy(tmp_path / "copy")
    copy.align_survey("later", "none")
    copy.edit_tiles([copy.tile_at(image, 40, 40)], "land")
    with pytest.raises(InputError, match="aligned differently"):
        project.merge(copy.folder)
    copy.align_survey("later")
    assert project.merge(copy.folder).edits == 1


def test_places_drawn_on_the_files_can_be_imported(tmp_path, project):
    project.add(write(tmp_path / "b.tif", photo(shift)), "later")
    point = geojson(tmp_path / "l.geojson", ({"class": "water"}, "Point", lonlat(40, 44)))
    with pytest.warns(EgeriaWarning, match="`aligned=False`"):
        project.import_labels(point)
    project.import_labels(point, aligned=False)
    assert [label.tile.window[:2] for label in project.labels[-2:]] == [(16, 48), (32, 32)]
    square = geojson(tmp_path / "e.geojson", ({"class": "land"}, "Polygon", [ring(32, 32, 48, 48)]))
    project.import_edits(square, aligned=False)
    assert np.all(read(project.map(tmp_path / "maps").map)[32:48, 32:48] == 1)


def test_the_band_files_of_a_moved_image_stay_together(tmp_path, project):
    pixels = photo(shift)
    for band, name in zip(pixels, ("red", "green", "blue"), strict=True):
        write(tmp_path / "later" / f"lake_{name}.tif", band[None])
    project.add(tmp_path / "later", "later")
    with open_image(image := project._workspace.record(2).image) as reader:
        assert image.georeference != image.georeference.as_filed
        assert np.array_equal(reader.read(image.bounds)[0], pixels)


@needs_shared
def test_real_dates_with_a_known_warp(tmp_path):
    from measure_alignment import MOVES, added, write_copy

    ponds = SHARED / "dates" / "ponds"
    first = Project.create(tmp_path / "first", ponds / "first", CLASSES, survey="first", jobs=1)
    later = ponds / "later-2021" / "later-2021.tif"
    info, truth = added(first, later, tmp_path)
    _, found = added(first, write_copy(later, tmp_path / "copy.tif", MOVES["warp"]), tmp_path)
    y, x = np.mgrid[40:130:8, 40:700:8]
    across, down = MOVES["warp"](x / 896, y / 704)
    assert np.hypot(*info.offset_metres) < 0.25
    assert np.hypot(*np.subtract(truth.from_grid(found, x, y), (x + across, y + down))).max() < 1.5
