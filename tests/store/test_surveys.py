"""The dates, order and names of surveys, and imagery that comes without a survey's name."""

import os
import sys
from dataclasses import replace

import pytest
import rasterio
from rasterio.transform import from_origin

from egeria_al import ArgumentError, EgeriaWarning, InputError, Project, UnclearOrderError
from scenes import CLASSES, expecting, geojson, ring, scene, write
from seasons import answer_pairs, answer_points, two_flights


def flight(path, seed=1, col=0, pixels=None, **tags):
    """An image that begins `col` pixels east of the usual one."""
    pixels = scene(seed=seed) if pixels is None else pixels
    write(path, pixels, transform=from_origin(500_000 + col / 2, 4_200_000, 0.5, 0.5))
    with rasterio.open(path, "r+") as file:
        file.update_tags(**tags)
    return path


def started(tmp_path, survey, name="a.tif", **tags):
    return Project.create(tmp_path / "p", flight(tmp_path / name, 0, **tags), CLASSES, survey=survey, jobs=1)


@pytest.mark.parametrize(
    ("first", "second", "is_earlier"),
    [
        ("2028-06", "2027-sept", True),
        ("lake 20270915", "lake 20270902", True),
        ("15.09.2027", "14.06.2027", True),
        ("01.09.2027", "01.06.2027", True),
        ("2027-september", "2028-june", False),
        ("september", "2028-june", False),
        ("june", "september", False),
        ("2027 spring", "2027 autumn", False),
        ("before", "after", False),
    ],
)
def test_surveys_are_ordered_by_the_dates_in_their_names(tmp_path, first, second, is_earlier):
    project = started(tmp_path, first)
    project.add(flight(tmp_path / "b.tif"), second)
    assert list(project.surveys) == ([second, first] if is_earlier else [first, second])


@pytest.mark.parametrize(
    ("first", "second", "date"),
    [("september", "june", None), ("september", "june", "2027-06"), ("03.06.2027", "05.04.2027", None)],
)
def test_an_order_in_doubt_is_refused_until_it_is_given(tmp_path, first, second, date):
    project, image = started(tmp_path, first), flight(tmp_path / "b.tif")
    with pytest.raises(UnclearOrderError, match=rf"If it was, add it with `order=\['{second}', '{first}'\]`"):
        project.add(image, second, date=date)
    assert list(project.surveys) == [first]
    project.add(image, second, date=date, order=[second, first])
    assert list(project.surveys) == [second, first]


def test_the_users_date_comes_before_the_name_and_the_name_before_the_files(tmp_path):
    project = started(tmp_path, "one", ACQUISITION_DATE="2027-09-15")
    project.add(flight(tmp_path / "ortho_20270614.tif"), "two")
    project.add(flight(tmp_path / "ortho_20300101.tif", 2), "2026-05")
    project.add(flight(tmp_path / "c.tif", 3), "2031", date="2027-07-01")
    project.add(flight(tmp_path / "ortho_20280302.tif", 4), "march")
    project.add(flight(tmp_path / "DJI_2019.tif", 5), "undated")
    assert [(info.name, info.date, info.date_source) for info in Project.open(project.folder).survey_info] == [
        ("2026-05", "2026-05", "name"),
        ("two", "2027-06-14", "files"),
        ("2031", "2027-07-01", "given"),
        ("one", "2027-09-15", "files"),
        ("march", "2028-03-02", "files"),
        ("undated", None, None),
    ]


def test_the_day_on_which_a_file_was_saved_only_raises_a_doubt(tmp_path):
    project = started(tmp_path, "one", TIFFTAG_DATETIME="2027:10:01 09:00:00")
    with pytest.raises(UnclearOrderError, match="saved 2027-09-20"):
        project.add(flight(tmp_path / "b.tif", TIFFTAG_DATETIME="2027:09:20 09:00:00"), "two")


def test_a_new_date_or_name_moves_a_survey_and_a_set_order_outlasts_adding(tmp_path):
    project = started(tmp_path, "2027-06")
    for seed, name in enumerate(("undated", "2027-09"), 1):
        project.add(flight(tmp_path / f"{seed}.tif", seed), name)
    project.date_survey("2027-06", "2028-06")
    assert list(project.surveys) == ["2027-09", "undated", "2027-06"]
    project.rename_survey("2027-09", "2029-09")
    assert list(project.surveys) == ["2027-06", "undated", "2029-09"]
    project.configure(order=["2029-09", "undated", "2027-06"])
    project.add(flight(tmp_path / "c.tif", 3), "2030")
    assert list(project.surveys) == ["2029-09", "undated", "2027-06", "2030"]


def add_again(project, old, new):
    images = project.surveys[old]
    project.remove(images)
    project.add(images, new)


@pytest.mark.parametrize("rename", [Project.rename_survey, add_again])
def test_renaming_loses_nothing(tmp_path, rename):
    project = two_flights(tmp_path)
    project.import_edits(geojson(tmp_path / "e.geojson", ({}, "Polygon", [ring(0, 0, 9, 9)])), name="not surveyed")
    answer_points(project, project.audit(60))
    answer_pairs(project, project.audit_change("june", "september", 90))
    labels, area, change = project.labels, project.estimate(), project.change("june", "september")
    rename(project, "june", "before")
    rename(project, "september", "after")
    assert (list(project.surveys), project.labels) == (["before", "after"], labels)
    assert [edit.survey for edit in project.edits] == ["after"]
    then, now = change.classes["egeria"], project.change("before", "after").classes["egeria"]
    assert then.audited_net and replace(then, warning="after unchecked") == now
    assert (project.estimate().classes, project.estimate().notes) == (area.classes, area.notes)
    assert (project.audit_change("before", "after", 90), len(project.audits)) == ([], 2)


@expecting("unlike anything labelled")
def test_work_follows_a_survey_only_when_all_its_images_do(tmp_path, project, image):
    project.add(east := flight(tmp_path / "east.tif", col=144))
    project.edit_tiles([project.tile_at(image, 1, 1)], "land")
    project.remove([image, east])
    with pytest.warns(EgeriaWarning, match="stay with its removed image east.tif"):
        project.add(image, "new")
    with pytest.raises(ArgumentError, match="taken by a removed survey"):
        project.rename_survey("new", "Survey-1")
    project.add(east, "new")
    assert [edit.survey for edit in project.edits] == ["new"]


@pytest.mark.parametrize(
    ("name", "col", "width"), [("b.tif", 0, 144), ("b.tif", 20, 144), ("b.tif", 0, 400), ("2027-09-15.tif", 80, 144)]
)
def test_another_flight_over_the_same_ground_needs_a_survey(tmp_path, name, col, width):
    project = started(tmp_path, "2027-06")
    later = flight(tmp_path / name, col=col, pixels=scene(96, width, 1))
    with pytest.raises(InputError, match=r"covers ground that 2027-06 has already.*`survey=NAME`"):
        project.add(later)
    assert len(project.images) == 1
    assert project.add(later, "2027-06") == [later]


def test_undated_images_of_some_of_the_plots_become_a_survey_of_their_own(tmp_path):
    plots = [flight(tmp_path / f"plot{index}.tif", index, col=1000 * index) for index in range(3)]
    project = Project.create(tmp_path / "p", plots, CLASSES, jobs=1)
    with pytest.warns(EgeriaWarning, match="They are now the survey survey-2"):
        (again,) = project.add(flight(tmp_path / "again.tif", 7, col=1000))
    assert project.surveys == {"survey-1": plots, "survey-2": [again]}


def test_other_ground_and_frames_of_the_same_flight_join(tmp_path):
    project = started(tmp_path, None, "20270614_1.tif")
    project.add(flight(tmp_path / "20270614_2.tif", col=10))
    project.add(flight(tmp_path / "cut.tif", col=8, pixels=scene()[:, :, 8:]))
    project.add([flight(tmp_path / f"frame{step}.tif", step, col=28 * step) for step in range(2, 7)][::-1])
    project.add([flight(tmp_path / f"west{step}.tif", 10 + step, col=-28 * step) for step in range(1, 6)])
    project.add(flight(tmp_path / "20270915.tif", 9, col=1000))
    assert [len(images) for images in project.surveys.values()] == [14]


def test_a_project_is_not_started_on_two_dates_of_one_ground(tmp_path):
    images = [flight(tmp_path / name, seed) for seed, name in enumerate(("2027-06.tif", "2027-09.tif"))]
    with pytest.raises(InputError, match="shows the same ground on 2027-09"):
        Project.create(tmp_path / "p", images, CLASSES)
    assert not (tmp_path / "p").exists()


def test_the_commands(tmp_path, egeria, image):
    egeria("init", "p", image, "--classes", "a,b", "--survey", "september")
    later = flight(tmp_path / "b.tif")
    assert "--order june,september" in egeria("add", later, "--survey", "june", "--project", "p", status=1).err
    egeria("add", later, "--survey", "june", "--date", "2028-06-14", "--order", "september,june", "--project", "p")
    egeria("surveys", "rename", "september", "autumn", "--project", "p")
    assert "2029" in egeria("surveys", "date", "autumn", "2029", "--project", "p").out
    listed = egeria("surveys", "--json", "--project", "p").json["surveys"]
    assert [(survey["name"], survey["date"]) for survey in listed] == [("june", "2028-06-14"), ("autumn", "2029")]


@pytest.mark.skipif(os.name == "nt", reason="pseudo-terminals need POSIX")
def test_a_terminal_is_asked_for_the_order(tmp_path):
    import pexpect

    project = started(tmp_path, "september")
    arguments = ["add", flight(tmp_path / "b.tif"), "--survey", "june", "--project", project.folder]
    with pexpect.spawn(sys.executable, ["-m", "egeria_al", *map(str, arguments)], timeout=120) as terminal:
        terminal.expect("1  before september")
        terminal.sendline("1")
        terminal.expect(pexpect.EOF)
    assert list(project.surveys) == ["june", "september"]
