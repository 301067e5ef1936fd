"""Audit points that go through GPS units and their software, and the export of answers."""

import csv
import re
import shutil
import subprocess
import warnings

import pytest

from egeria_al import EgeriaError, EgeriaWarning, Project
from egeria_al.geo.readers import read_layer
from scenes import CLASSES, scene, taught, write
from seasons import two_flights


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audited")
    with taught(folder / "p", write(folder / "a.tif", scene())) as project:
        return project.folder, project.audit(30)


@pytest.fixture
def points(drawn):
    return drawn[1]


@pytest.fixture
def project(drawn, tmp_path):
    with Project.open(drawn[0]) as original:
        original._workspace.copy_to(tmp_path / "copy")
    with Project.open(tmp_path / "copy") as copy:
        for name in ("mud", "mudflat", "open reeds", "marsh"):
            copy.add_class(name)
        yield copy


def answers(project):
    names = project._workspace.classes.names
    return [("?" if p.code is None else names[p.code]) for p in project._workspace.audits.points() if p.is_answered]


def waypoints(project, points, *contents):
    """Export the points, and replace the name of the first ones. # stands for a point's number."""
    path, own = project.folder / "boat.gpx", iter(contents)
    project.export_points(points, path)
    fill = lambda match: next(own, "<name>#</name>").replace("#", match[1])  # noqa: E731
    path.write_text(re.sub(r"<name>(\d+)</name>", fill, path.read_text("utf-8")), "utf-8")
    return path


def test_what_units_add_is_no_answer(project, points):
    remarks = ["#", "26-DEC-26 10:00:00AM", "CRTD 14:05 3-MAR-27", "2027-06-30T10:00:00Z", "6/30/2027 9:05 PM", "3.2"]
    remarks += ["Depth: 3.2 m", "Water Depth 12ft\nWater Temp 18.5°C", "D3.2FT", "Flag, Blue", "⚓", "# 30.06.2027"]
    remarks += ["Wed June 30, 2027", "Waypoint"]
    contents = [f"<name>#</name><cmt>{remark}</cmt><sym>Flag, Blue</sym>" for remark in remarks]
    result = project.import_answers(waypoints(project, points, *contents))
    assert (result.new, result.blank) == (0, 30)


def test_an_answer_is_found_among_what_units_add(project, points):
    cases = {
        "<name># EGERIA</name><cmt># EGERIA</cmt><desc>26-DEC-26 10:00:00</desc>": "egeria",
        "<name>#</name><cmt>land 26-DEC-26 10:00 Depth 3.2 m</cmt>": "land",
        "<name>#openreeds</name>": "open reeds",
        "<name>#?</name>": "?",
        "<name># egr</name><cmt># egeria</cmt>": "egeria",
        "<name># MUD</name><cmt>mudflat</cmt>": "mudflat",
        "<name># MUD</name><cmt>mud</cmt>": "mud",
        "<name># water</name><cmt>a heron stood here</cmt>": "water",
    }
    project.import_answers(waypoints(project, points, *cases))
    assert answers(project) == list(cases.values())


@pytest.mark.parametrize("length", [10, 11])
def test_names_that_a_plotter_cut_are_completed_with_a_note(project, points, length):
    typed = ["egeria", "water", "land", "open reeds", "marsh", "?"]
    path = waypoints(project, points, *(f"<name># {name[: length - 7].upper()}</name>" for name in typed))
    with pytest.warns(EgeriaWarning, match="EGER? as egeria, WATE? as water"):
        project.import_answers(path)
    assert answers(project) == typed


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("<name># MUD</name>", "could be mud or mudflat"),
        ("<name># EG</name>", "no class 'EG'"),
        ("<name># wate</name>", "no class 'wate'"),
        ("<name># ELO</name><cmt># ELO</cmt>", "no class 'ELO'"),
        ("<name>#</name><cmt>26-DEC-26 10:00</cmt><desc>egria</desc>", "no class 'egria'"),
        ("<name>#</name><cmt>mar</cmt>", "no class 'mar'"),
        ("<name>#</name><cmt>3</cmt>", "no class '3'"),
        ("<name>#</name><cmt>egeria 0</cmt>", "no class 'egeria 0'"),
        ("<name>#</name><cmt>egeria?</cmt>", "no class 'egeria"),
        ("<name>#</name><cmt>Water 3.2 m</cmt>", "no class 'Water 3.2 m'"),
        ("<name># elodea</name><desc>water</desc>", "no class 'elodea'"),
        ("<name>#</name><cmt>egria</cmt><desc>water</desc>", "no class 'egria'"),
        ("<name>#</name><cmt>la</cmt><desc>mudflat</desc>", "no class 'la'"),
        ("<name># LAN</name><desc>water</desc>", "two different answers"),
    ],
)
def test_what_could_be_misread_is_refused(project, points, content, message):
    path = waypoints(project, points, "<name># egeria</name>", content)
    with pytest.raises(EgeriaError, match=f"boat.gpx, feature 2: .*{message}"):
        project.import_answers(path)
    assert answers(project) == []


def test_a_whole_class_is_refused_only_where_a_longer_one_could_be_cut_to_it(project, points):
    project.add_class("water hyacinth")
    with pytest.raises(EgeriaError, match="could be water or water hyacinth"):
        project.import_answers(waypoints(project, points, "<name># WATER</name>"))
    assert project.import_answers(waypoints(project, points, "<name># WATER</name>", "<name># MUDFLAT</name>")).new == 2


@pytest.mark.parametrize("suffix", ["csv", "gpkg", "geojson", "gpx", "kml"])
def test_exported_answers_import_as_no_change(project, points, drawn, tmp_path, suffix):
    project.add_class("unknown")
    given = ["egeria", None, "unknown", "mud", "open reeds"]
    for point, name in zip(points, given, strict=False):
        project.answer(point, name)
    path = tmp_path / f"answers.{suffix}"
    project.export_points(project.audit_points(), path)
    result = project.import_answers(path)
    assert (result.new, result.blank) == (0, 25)
    project._workspace.audits.answer([(point.id, None) for point in points], withdrawn=True)
    assert (project.import_answers(path).new, answers(project)) == (5, [name or "?" for name in given])
    if suffix in ("gpx", "kml"):
        assert max(map(len, read_layer(path).fields["name"])) <= 10


def test_answers_of_a_merged_class_import_as_no_change_and_a_removed_one_is_refused(project, points, tmp_path):
    project.answer(points[0], "mud")
    project.merge_classes("mud", "mudflat")
    project.remove_class("marsh")
    project.export_points(points, path := tmp_path / "answers.csv")
    assert project.import_answers(path).new == 0
    path.write_text(f"point,answer\n{points[2].id},marsh\n")
    with pytest.raises(EgeriaError, match="no class 'marsh'"):
        project.import_answers(path)


def test_a_table_says_who_gave_each_answer(project, points, tmp_path):
    for who, point in (("ana", points[0]), ("ana", points[1]), ("ben", points[1])):
        project._workspace.name_labeller(who)
        project.answer(point, "land")
    project.export_points(points[:3], tmp_path / "a.csv")
    rows = csv.DictReader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines())
    assert [(row["answer"], row["labeller"]) for row in rows] == [("land", "ana"), ("land", "ben"), ("", "")]


def test_audit_points_are_listed_by_survey_answered_or_not(tmp_path):
    project = two_flights(tmp_path)
    pairs = project.audit_change("june", "september", 40)
    project.answer(pairs[0].before, "land")
    assert set(project.audit_points("June")) == {pair.before for pair in pairs}
    assert len(project.audit_points()) == 2 * len(pairs)


@pytest.mark.skipif(not shutil.which("gpsbabel"), reason="GPSBabel, which writes GPS units' formats, is not installed")
@pytest.mark.parametrize(
    ("unit", "back", "suffix"),
    [
        ("gdb", "gpx,gpxver=1.0", "gpx"),
        ("garmin_gpi", "gpx,gpxver=1.1", "gpx"),
        ("humminbird", "gpx", "gpx"),  # drops vowels to fit 11 letters
        ("gtm", "kml", "kml"),  # cuts names at 10 letters
        ("lowranceusr", "unicsv", "csv"),
    ],
)
def test_a_round_trip_through_gpsbabel(project, points, tmp_path, unit, back, suffix):
    typed = [*CLASSES, "?"]
    path = waypoints(project, points, *(f"<name># {name}</name>" for name in typed))
    on_unit, returned = tmp_path / "unit", tmp_path / f"back.{suffix}"
    subprocess.run(["gpsbabel", "-i", "gpx", "-f", path, "-o", unit, "-F", on_unit], check=True)
    subprocess.run(["gpsbabel", "-i", unit, "-f", on_unit, "-o", back, "-F", returned], check=True)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*cut short")
        assert (project.import_answers(returned).blank, answers(project)) == (26, typed)
