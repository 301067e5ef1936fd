"""Gained and lost beds: their order, their files, and their review."""

import asyncio
from dataclasses import astuple

import pyogrio
import pytest

from egeria_al import ArgumentError, OutputExistsError
from egeria_al.terminal import drawing
from egeria_al.terminal.beds import BedApp
from egeria_al.terminal.graphics import Graphics
from pilot import Person
from scenes import expecting, geojson, ring
from seasons import answer_pairs, sites_file, two_flights

pytestmark = expecting("unlike anything labelled")
PIXEL = 0.25 / 10_000
OLD = [(110, 10, 140, 40), (110, 60, 140, 90)]
# The second old bed is gone, and the first has spread. Two beds are new, and one speck.
NEW = [(100, 10, 140, 40), (70, 20, 80, 30), (4, 20, 12, 28), (40, 80, 42, 82)]


def draw(project, folder, survey, beds):
    """Makes a survey's map exactly these beds on land."""
    features = [("land", (-5, -5, 150, 100)), *(("egeria", box) for box in beds)]
    path = geojson(folder / f"{survey}.geojson", *(({"class": c}, "Polygon", [ring(*box)]) for c, box in features))
    project.import_edits(path, survey)


def kinds(project):
    return [(bed.kind, bed.zone, bed.is_confirmed) for bed in project.change("june", "september").beds(min_patch=100)]


@pytest.fixture
def project(tmp_path):
    return two_flights(tmp_path)


def test_new_beds_come_first_from_the_farthest(tmp_path, project):
    draw(project, tmp_path, "june", OLD)
    draw(project, tmp_path, "september", NEW)
    project.set_zones(sites_file(tmp_path, {"north": (90, 0, 144, 70)}))
    change = project.change("june", "september")
    found = [
        (b.name, b.zone, round(b.hectares / PIXEL), b.distance_metres and round(b.distance_metres))
        for b in change.beds(min_patch=4)
    ]
    assert found == [
        ("N001", None, 64, 49),
        ("N002", None, 100, 15),
        ("S001", "north", 300, 0),
        ("L001", None, 600, None),
        ("L002", "north", 300, None),
    ]
    assert len(change.beds(min_patch=0)) == 6
    within = project.change("june", "september", zones=project.zones).beds()
    assert [bed.name for bed in within] == ["S001", "L001"]


def test_change_writes_the_beds_and_brings_its_own_files_up_to_date(tmp_path, project, egeria):
    said = egeria("change", "--project", "p", "--patches", "gpkg,gpx,kml,shp,geojson", "--min-patch", 100)
    assert "Mapped beds: 1 new, 0 spread from old ones, 1 lost." in said.out

    def names(suffix, layer=None):
        meta, _, _, columns = pyogrio.raw.read(tmp_path / "change" / f"september-beds.{suffix}", layer=layer)
        return columns[list(meta["fields"]).index("name")].tolist()

    assert (names("gpkg"), names("shp"), names("gpx", "waypoints")) == (["N001", "L001"], ["N001", "L001"], ["N001"])
    project.answer_bed(project.change("june", "september").beds()[0], "on neither date")
    egeria("change", "--project", "p", "--min-patch", 100)
    assert (names("gpkg"), names("gpx", "waypoints")) == (["L001"], [])
    assert sorted(path.suffix for path in (tmp_path / "change").glob("*beds*")) == [".gpkg", ".gpx"]
    with pytest.raises(OutputExistsError):
        project.copy(tmp_path / "copy").change("june", "september").write(tmp_path / "change")
    with (tmp_path / "change" / "september-beds.gpx").open("a") as file:
        file.write(" ")
    assert "--overwrite" in egeria("change", "--project", "p", status=1).err


@pytest.mark.parametrize(
    ("row", "answer", "classes", "left"),
    [
        (0, "confirmed", ["water", "egeria"], [("new", "spreading", True), ("lost", "treated", False)]),
        (0, "on neither date", ["water", "water"], [("lost", "treated", False)]),
        (0, "on both dates", ["egeria", "egeria"], [("lost", "treated", False)]),
        (1, "confirmed", ["egeria", "water"], [("new", "spreading", False), ("lost", "treated", True)]),
    ],
)
def test_an_answer_edits_both_maps_and_no_audited_figure(project, row, answer, classes, left):
    answer_pairs(project, project.audit_change("june", "september", 60))
    before, points = project.change("june", "september"), project.audit_points()
    made = project.answer_bed(before.beds(min_patch=100)[row], answer)
    assert ([edit.name for edit in made], kinds(project)) == (classes, left)
    after = project.change("june", "september")
    for site in before.zones:
        old, new = (astuple(change.zones[site]["egeria"].audited_net) for change in (before, after))
        assert new == pytest.approx(old)
    assert (project.audit_points(), after.notes[:2], "hand edits" in str(after.notes)) == (
        points,
        before.notes[:2],
        False,
    )
    with pytest.raises(ArgumentError, match="Choose from: confirmed"):
        project.answer_bed(before.beds()[0], "yes")


def test_one_key_a_bed_on_the_screen(project):
    beds = project.change("june", "september").beds(min_patch=100)

    async def run():
        with project.session(beds=beds) as session:
            app = BedApp(session, Graphics())
            async with app.run_test(size=(80, 24)) as pilot:
                person = Person(app, pilot)
                await person.looks()
                assert ("N001 new" in person.reads("classes"), "RIGHT only" in person.reads("progress")) == (True, True)
                rgb = drawing.question_montage(session.imagery, app.subject, (80, 80), 0, drawing.DisplayOptions()).rgb
                assert all((half == drawing.MARK).all(axis=2).any() for half in (rgb[:, :39], rgb[:, 41:]))
                await person.presses("1", "space")
                assert (project.edits, "L001 lost" in person.reads("classes")) == ([], True)
                await person.presses("u", "n")
                assert [edit.name for edit in project.edits] == ["water", "water"]
                await person.presses("u", "y", "b")
                assert ("last bed" in person.reads("outcome"), session.answers_given) == (True, 2)

    asyncio.run(run())
    assert kinds(project) == [("new", "spreading", True)]


def test_status_says_where_the_next_hour_is_best_spent(tmp_path, project, egeria):
    assert "best spent on labels of september" in egeria("status", "--project", "p").out
    answer_pairs(project, project.audit_change("june", "september", 40))
    assert "on audit answers. These sites are nearest to a verdict" in project.status().next_hour
    while pairs := project.audit_change("june", "september", "auto"):
        answer_pairs(project, pairs)
    change = project.change("june", "september")
    change.write(tmp_path / "change", min_patch=100)
    status = project.status()
    assert (status.next_step, "on the 1 new bed that nobody" in status.next_hour) == (["change", "--review"], True)
    assert "needs a terminal" in egeria("change", "--review", "--project", "p", status=1).err
    project.answer_bed(change.beds()[0])
    assert "Write the beds again" in project.status().next_hour
    project.change("june", "september").write(tmp_path / "change", min_patch=100)
    assert project.status().next_hour.endswith("Write the report.")
