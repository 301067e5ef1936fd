"""Points that go to a boat and come back, and points that a boat chose itself."""

import csv
import re

import pytest

from egeria_al import EgeriaError, EgeriaWarning
from egeria_al.geo.readers import read_layer
from scenes import CLASSES, geojson, lonlat, scene, taught, write
from seasons import sites_file

WRITINGS = {
    "gpx name": "<name>{number} {answer}</name><cmt>26-DEC-26 10:00:00</cmt>",
    "gpx comment": "<name>{number}</name><cmt>{answer}</cmt><desc>{answer}</desc>",
    "kml name": "<name>{number}: {answer}</name>",
    "kml description": "<name>{number}</name><description><![CDATA[<div>{answer}</div>]]></description>",
}


def filled_in(path, points, writing):
    answers = {str(point.id): CLASSES[point.x // 48].title() for point in points}
    fill = lambda match: writing.format(number=match[1], answer=answers[match[1]])  # noqa: E731
    path.write_text(re.sub(r"<name>(\d+)</name>", fill, path.read_text()))


@pytest.mark.parametrize("writing", WRITINGS)
def test_an_audit_goes_out_as_waypoints_and_comes_back_answered(tmp_path, project, egeria, writing):
    path = tmp_path / f"boat.{writing[:3]}"
    egeria("audit", "--points", 30, "--export", path, "--project", project.folder)
    points = project.audit(30)
    first = read_layer(path).shapes[0]
    assert (first.x, first.y) == pytest.approx(lonlat(points[0].x + 0.5, points[0].y + 0.5), abs=1e-8)
    assert not any(name in path.read_text().replace("egeria-al", "") for name in CLASSES)
    assert project.import_answers(path).blank == 30
    filled_in(path, points, WRITINGS[writing])
    assert project.import_answers(path).new == 30
    assert project.estimate().overall_accuracy.value > 0.9


def test_a_gps_units_other_waypoints_are_left_out_and_a_moved_one_is_refused(tmp_path, project):
    points, path = project.audit(30), tmp_path / "boat.gpx"
    project.export_points(points, path)
    filled_in(path, points, WRITINGS["gpx name"])
    others = '<wpt lat="38" lon="-123"><name>Ramp</name></wpt><wpt lat="38" lon="-123"><name>001</name></wpt></gpx>'
    good = path.read_text().replace("</gpx>", others)
    path.write_text(good.replace('lat="37.9', 'lat="37.8', 1))
    with pytest.warns(EgeriaWarning, match="2 waypoints"), pytest.raises(EgeriaError, match="feature 1: lies 11,"):
        project.import_answers(path)
    path.write_text(good)
    with pytest.warns(EgeriaWarning, match="2 waypoints"):
        assert project.import_answers(path).new == 30


def test_bare_answers_of_another_project_are_refused(tmp_path, project):
    other = taught(tmp_path / "other", write(tmp_path / "b.tif", scene(seed=1)))
    project.audit(30)
    (tmp_path / "back.csv").write_text("point,answer\n" + "".join(f"{p.id},water\n" for p in other.audit(30, seed=1)))
    with pytest.raises(EgeriaError, match="not from this project's audits"):
        project.import_answers(tmp_path / "back.csv")


RAKES = [
    (120, 20, "EGDE", "2027-06-02"),
    (92, 20, "EGDE", "2027-06-02"),  # 2 m from the bed
    (20, 20, "EGDE", "2027-06-03"),  # too deep to see
    (20, 70, "water", "2027-09-20"),
    (500, 20, "water", "2027-06-03"),
    (20, 80, "", "2027-06-03"),
]


@pytest.fixture
def rakes(tmp_path):
    lines = ["{},{},{},{}".format(*lonlat(x, y), name, day) for x, y, name, day in RAKES]
    (tmp_path / "rakes.csv").write_text("\n".join(["Longitude,Latitude,Species,Date", *lines]))
    return tmp_path / "rakes.csv"


def test_field_points_are_compared_within_the_tolerance(tmp_path, project, rakes):
    project.set_zones(sites_file(tmp_path, {"deep": (0, 0, 48, 48)}))
    check = project.check_field(rakes, values="EGDE=egeria")
    assert [point.agrees for point in check.points] == [True, True, False, True]
    assert (check.agreeing_exactly, check.points[2].zone, check.points[2].origin) == (2, "deep", "line 4")
    assert check.table == {"egeria": {"egeria": 2, "water": 1}, "water": {"water": 1}}
    assert check.left_out == {"without a class": ["line 7"], "off the map": ["line 6"]}
    assert all(
        words in " ".join(check.notes) for words in ("at 1 of the 3", "`first_date=` and `last_date=`", "no interval")
    )
    assert project.check_field(rakes, values="EGDE=egeria", tolerance=1).agreeing == 2
    assert len(project.check_field(rakes, values="EGDE=egeria", last_date="2027-06-02").points) == 2
    assert (project.audits, len(project.labels)) == ([], 12)


def test_other_forms_of_field_points_give_the_same(tmp_path, project, rakes):
    places = [(lonlat(x, y), name, day) for x, y, name, day in RAKES]
    vector = geojson(tmp_path / "r.geojson", *(({"class": n, "date": d}, "Point", place) for place, n, d in places))
    marks = [f'<wpt lon="{x}" lat="{y}"><time>{d}T10:00:00Z</time><name>{n}</name></wpt>' for (x, y), n, d in places]
    (tmp_path / "r.gpx").write_text(f'<?xml version="1.0"?><gpx version="1.1" creator="a">{"".join(marks)}</gpx>')
    lines = [f"{500_000 + x / 2};{4_200_000 - y / 2};{name};{day}" for x, y, name, day in RAKES]
    (tmp_path / "utm.csv").write_text("\n".join(["easting;northing;class;date", *lines]))
    options = {"values": "EGDE=egeria", "first_date": "2027-06-03"}
    for path, crs in ((vector, None), (tmp_path / "r.gpx", None), (tmp_path / "utm.csv", "EPSG:32610")):
        assert project.check_field(path, crs=crs, **options).table == {"egeria": {"water": 1}, "water": {"water": 1}}


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("water", "mud", "lacks: 'mud'"),
        ("2027-06-03", "03/06/2027", "line 4: '03/06/2027' is not a clear date"),
        ("Longitude,Latitude", "Latitude,Longitude", "not swapped"),
        ("Longitude,Latitude", "y,x", "`crs=`"),
    ],
)
def test_field_points_that_could_be_misread_are_refused(project, rakes, old, new, words):
    rakes.write_text(rakes.read_text().replace(old, new))
    with pytest.raises(EgeriaError, match=words):
        project.check_field(rakes, values="EGDE=egeria", first_date="2027-01-01")


def test_the_command(tmp_path, project, rakes, egeria):
    options = ("--values", "EGDE=egeria", "--project", project.folder)
    said = egeria("field", rakes, "-o", "compared.csv", "--report", "r.html", *options).out
    assert "agrees with 3 of 4 points within 3 m, and with 2 at their exact positions" in said
    rows = list(csv.DictReader((tmp_path / "compared.csv").read_text("utf-8-sig").splitlines()))
    assert [row["agrees"] for row in rows] == list("1101")
    assert "It misses egeria at 1 of the 3" in (tmp_path / "r.html").read_text("utf-8")
