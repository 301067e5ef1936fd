"""Hand edits are final on one survey's map."""

import shutil
import zipfile

import numpy as np
import pytest

from egeria_al import EgeriaError, OutputExistsError, Project, Report
from scenes import CLASSES, UTM_SCALE, expecting, geojson, read, ring, scene, write

WATER, LAND, EGERIA = range(3)
NO_DATA = 255
PIXEL_HECTARES = 0.25 * UTM_SCALE / 10_000
IN_WATER, IN_WEED = (10, 10, 40, 30), (100, 40, 140, 90)


def drawing(path, *edits):
    return geojson(path, *(({"class": name}, "Polygon", [ring(*box)]) for name, box in edits))


def where(box):
    left, top, right, bottom = box
    return np.s_[top:bottom, left:right]


def mapped(project, folder, survey="survey-1"):
    return read(project.map(folder / "map", survey, overwrite=True).map)


def test_edits_hold_through_retraining_on_their_own_survey_until_they_are_removed(tmp_path, project, image):
    project.add(write(tmp_path / "later.tif", scene(seed=1)), survey="later")
    labels, unedited = project.labels, mapped(project, tmp_path)
    later = mapped(project, tmp_path, "later")
    file = drawing(tmp_path / "edits.geojson", ("Egeria", IN_WATER), ("not surveyed", IN_WEED))
    edits = project.import_edits(file, "survey-1")
    assert [(edit.name, edit.source) for edit in edits] == [("egeria", "edits.geojson"), (None, "edits.geojson")]
    assert edits[0].hectares == pytest.approx(600 * PIXEL_HECTARES, rel=1e-4)
    expected = unedited.copy()
    expected[where(IN_WATER)], expected[where(IN_WEED)] = EGERIA, NO_DATA
    assert np.array_equal(mapped(project, tmp_path), expected)
    assert np.array_equal(mapped(project, tmp_path, "later"), later)
    assert project.labels == labels

    project.label(project.tile_at(image, 24, 24), "water")
    project.train()
    assert (mapped(Project.open(project.folder), tmp_path)[where(IN_WATER)] == EGERIA).all()
    project.undo()
    project.remove_edits([edit.number for edit in project.edits])
    assert np.array_equal(mapped(project, tmp_path), unedited)


def test_the_later_of_two_edits_counts_and_a_file_counts_once(tmp_path, project):
    first = drawing(tmp_path / "cloud.geojson", ("not surveyed", (0, 0, 40, 40)))
    project.import_edits(first)
    assert project.import_edits(first) == project.edits
    project.import_edits(drawing(tmp_path / "gap.geojson", ("land", (20, 20, 200, 30))))
    codes = mapped(project, tmp_path)
    assert (codes[10, 30], codes[25, 30], codes.shape) == (NO_DATA, LAND, (96, 144))
    project.import_edits(first)
    assert (len(project.edits), mapped(project, tmp_path)[25, 30]) == (2, NO_DATA)


@expecting("No label yet for marina")
def test_an_edit_may_have_a_class_that_the_model_lacks_and_follows_a_merge(tmp_path, project, model):
    project.add_class("marina")
    project.import_edits(drawing(tmp_path / "edits.geojson", ("marina", IN_WATER)))
    for result in (project.map(tmp_path / "own"), project.map(tmp_path / "other", model=model)):
        assert result.classes["marina"].pixels == 600
        assert (read(result.map)[where(IN_WATER)] == 3).all()
    project.merge_classes("marina", "land")
    assert (mapped(project, tmp_path)[where(IN_WATER)] == LAND).all()
    assert project.edits[0].name == "land"


@pytest.mark.parametrize("suffix", [".kml", ".kmz"])
def test_a_drawing_from_google_earth_with_folders(tmp_path, project, suffix):
    def folder(name, box):
        points = " ".join(f"{lon},{lat},0" for lon, lat in ring(*box))
        polygon = f"<outerBoundaryIs><LinearRing><coordinates>{points}</coordinates></LinearRing></outerBoundaryIs>"
        placemark = f"<Placemark><name>{name}</name><Polygon>{polygon}</Polygon></Placemark>"
        return f"<Folder><name>of {name}</name>{placemark}</Folder>"

    folders = folder("land", IN_WATER) + folder("Not surveyed", IN_WEED)
    text = f'<?xml version="1.0"?><kml xmlns="http://www.opengis.net/kml/2.2"><Document>{folders}</Document></kml>'
    path = tmp_path / f"drawn{suffix}"
    if suffix == ".kml":
        path.write_text(text)
    else:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("doc.kml", text)
    project.import_edits(path)
    codes = mapped(project, tmp_path)
    assert (codes[where(IN_WATER)] == LAND).all()
    assert np.sum(codes == NO_DATA) == 2000


@pytest.mark.parametrize(
    ("features", "cause"),
    [
        (
            [({"class": "land"}, "Polygon", [ring(*IN_WATER)]), ({"class": "wed"}, "Polygon", [ring(*IN_WEED)])],
            "'wed' is not a class",
        ),
        ([({"class": None}, "Polygon", [ring(*IN_WATER)])], "'' is not a class"),
        ([({}, "Polygon", [ring(*IN_WATER)])], "`name=`"),
        ([({"class": "land"}, "Point", ring(*IN_WATER)[0])], "not a polygon"),
        ([({"class": "land"}, "Polygon", [ring(900, 900, 950, 950)])], "no polygon meets the imagery"),
        ([], "holds no polygons"),
    ],
)
def test_a_bad_file_stores_nothing(tmp_path, project, features, cause):
    with pytest.raises(EgeriaError, match=f"bad.geojson.*{cause}"):
        project.import_edits(geojson(tmp_path / "bad.geojson", *features))
    assert project.edits == []


def test_edits_become_labels_only_when_asked(tmp_path, project, egeria):
    before = len(project.labels)
    file = drawing(tmp_path / "edits.geojson", ("water", (16, 64, 48, 96)), ("not surveyed", IN_WEED))
    assert "Labels added: 4" in egeria("edits", "import", file, "--as-labels", "--project", project.folder).out
    assert [label.name for label in project.labels[before:]] == ["water"] * 4
    assert "There is no edit 9" in egeria("edits", "remove", 1, 9, "--project", project.folder, status=1).err
    egeria("edits", "remove", 1, "--project", project.folder)
    assert [edit["name"] for edit in egeria("edits", "list", "--json", "--project", project.folder).json["edits"]] == [
        None
    ]
    assert len(project.labels) == before + 4


def test_the_report_states_the_edited_hectares(tmp_path, project):
    project.import_edits(drawing(tmp_path / "edits.geojson", ("egeria", IN_WATER), ("not surveyed", IN_WEED)))
    report = Report(project)
    assert report.edited == pytest.approx({"egeria": 600 * PIXEL_HECTARES})
    assert report.not_surveyed_hectares == pytest.approx(2000 * PIXEL_HECTARES)
    assert report.mapped == project.map(tmp_path / "map").classes
    report.write_html(tmp_path / "report.html")
    assert "Hand edits mark 0.0150 ha as egeria, 0.0500 ha as not surveyed." in (tmp_path / "report.html").read_text(
        "utf-8"
    )


def test_answers_stay_in_use_and_judge_the_edited_map(tmp_path, project):
    points = project.audit(200)
    for point in points:
        project.answer(point, CLASSES[point.x // 48])
    before = project.estimate()
    project.import_edits(drawing(tmp_path / "edits.geojson", ("egeria", IN_WATER), ("not surveyed", IN_WEED)))
    assert (Report(project, audit=1).edited, project.estimate(audit=1).classes) == ({}, before.classes)
    after, edited = project.estimate(), project.map(tmp_path / "map").classes
    assert after.points_answered == sum(not (100 <= point.x < 140 and 40 <= point.y < 90) for point in points)
    assert after["egeria"].mapped_hectares == pytest.approx(edited["egeria"].hectares)
    assert after["egeria"].share.low < (48 * 96 - 2000) / (144 * 96 - 2000) < after["egeria"].share.high
    assert after["egeria"].users_accuracy.value < 0.95
    assert not any(100 <= point.x < 140 and 40 <= point.y < 90 for point in project.audit(400))


def test_change_leaves_out_ground_that_was_not_surveyed(tmp_path, project):
    project.add(write(tmp_path / "later.tif", scene(seed=1)), survey="later")
    project.import_edits(drawing(tmp_path / "cloud.geojson", ("not surveyed", IN_WEED)), "survey-1")
    project.import_edits(drawing(tmp_path / "bed.geojson", ("egeria", IN_WATER)), "later")
    change = project.change("survey-1", "later")
    assert change.shared_hectares == pytest.approx((96 * 144 - 2000) * PIXEL_HECTARES)
    assert change.classes["egeria"].gained == pytest.approx(600 * PIXEL_HECTARES, rel=0.2)
    assert sum("has hand edits (1)" in note for note in change.notes) == 2


@expecting("overlap")
def test_classify_in_a_project_writes_what_map_writes(project, image, tmp_path):
    project.import_edits(geojson(tmp_path / "edits.geojson", ({"class": "egeria"}, "Polygon", [ring(*IN_WATER)])))
    survey = project.map(tmp_path / "survey")
    copy, stranger = shutil.copy(image, tmp_path / "copy.tif"), write(tmp_path / "other.tif", scene(seed=1))
    batch = project.classify_all([copy, stranger], tmp_path / "batch")
    edited, unedited = batch.images
    assert np.array_equal(read(edited.map), read(survey.map))
    assert edited.summary.classes == survey.classes
    assert edited.map.with_suffix(".qml").read_text() == survey.map.with_suffix(".qml").read_text()
    assert np.array_equal(read(unedited.map), project.current_model().classify(stranger).to_pixels())
    assert not np.array_equal(read(edited.map), project.current_model().classify(image).to_pixels())

    project.remove_edits([1])
    with pytest.raises(OutputExistsError, match=r"copy\.tif exists"):
        project.classify_all(copy, tmp_path / "batch")
