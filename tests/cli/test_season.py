"""The commands as one tool: the next step, the order of surveys, help and completion."""

import os
import shlex
import subprocess
import sys

import pytest
import typer

from egeria_al import EgeriaError, EgeriaWarning, Project
from egeria_al.cli import app
from egeria_al.cli.help import SECTIONS
from egeria_al.experiments.expert import Expert
from scenes import CLASSES, expecting, geojson, layout, paint, ring, scene, write

TRUTH = layout(192, 192)


@expecting("unlike anything labelled")
def test_following_status_leads_through_a_season(tmp_path, egeria):
    june, september = (write(tmp_path / f"{seed}.tif", paint(TRUTH, seed)) for seed in (0, 1))
    egeria("init", ".", june, "--classes", ",".join(CLASSES), "--survey", "june")
    project = Project.open(".")
    expert = Expert(project, {june: TRUTH, september: TRUTH})

    def step():
        (line,) = (line for line in egeria("status").err.splitlines() if line.startswith("Next: egeria "))
        assert shlex.split(line)[2:] == project.next_step()
        return line.removeprefix("Next: egeria ")

    def follow(expected):
        assert step() == expected
        egeria(*expected.split())

    assert step() == "label"
    expert.label_until(90)
    follow("map")
    egeria("map", "-o", "boat", "--patches", "gpx", "--min-patch", 2)
    egeria("edits", "import", geojson(tmp_path / "e.geojson", ({"class": "land"}, "Polygon", [ring(0, 0, 20, 20)])))
    follow("map -o boat --patches gpx --min-patch 2 --overwrite")
    assert step() == "audit"
    first, *rest = project.audit(30)
    for point in rest:
        expert.answer(point)
    assert step() == "audit"
    expert.answer(first)
    follow("report -o june.html")
    assert step() == "add NEXT-FLIGHT --survey NAME"

    egeria("add", september, "--survey", "september")
    assert step() == "label"
    expert.label_until(125)
    follow("map")
    assert step() == "audit --change"
    while pairs := project.audit_change("june", "september", "auto"):
        assert step() == "audit --change"
        for point in (point for pair in pairs for point in pair.unanswered):
            expert.answer(point)
    follow("report -o september.html")
    for pair in project.audit_change("june", "september", project.change("june", "september").places + 10):
        expert.answer(pair.before)
        expert.answer(pair.after)
    follow("report -o september.html --overwrite")
    assert step() == "add NEXT-FLIGHT --survey NAME"
    september.unlink()
    assert project.next_step() == ["images", "relink", "FOLDER"]


def test_the_order_decides_the_sign_of_a_change(tmp_path, egeria, project):
    project.add(write(tmp_path / "b.tif", paint(layout() % 2, 1)), "cleared")

    def net(*options):
        result = egeria("change", "--json", "--project", "project", *options).json
        return result["before"], result["after"]

    assert net() == net("survey-1") == ("survey-1", "cleared")
    assert net("cleared", "survey-1") == ("cleared", "survey-1")
    egeria("set", "--order", "Cleared,survey-1", "--project", "project")
    assert net() == ("cleared", "survey-1")
    with pytest.raises(EgeriaError, match="each survey once"):
        project.configure(order=["cleared"])


def commands(group, names=()):
    for name, command in group.commands.items():
        yield (*names, name), command
        if hasattr(command, "commands"):
            yield from commands(command, (*names, name))


def test_help_lists_each_command_once_and_each_has_an_example_of_itself(egeria):
    group = typer.main.get_command(app)
    assert sorted(name for names in SECTIONS.values() for name in names) == sorted(group.commands)
    listed = egeria("--help").out
    assert listed.index("  init ") < listed.index("  label ") < listed.index("  map ") < listed.index("  report ")
    for names, command in commands(group):
        assert f"egeria {' '.join(names)}" in command.help.partition("Example:")[2], names


@pytest.mark.parametrize(
    ("words", "expected"),
    [("egeria ma", "map"), ("egeria map --survey s", "survey-1"), ("egeria report --target e", "egeria")],
)
def test_completion(project, words, expected):
    asked = {"_EGERIA_COMPLETE": "complete_bash", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
    command = [sys.executable, "-m", "egeria_al"]
    done = subprocess.run(command, cwd=project.folder, env=os.environ | asked, capture_output=True, text=True)
    assert done.stdout.split() == [expected]


def test_patches_of_an_earlier_map_are_named(tmp_path, project):
    project.map(tmp_path / "maps", patches="gpx", cover=8)
    project.map(tmp_path / "maps")
    project.import_edits(geojson(tmp_path / "e.geojson", ({"class": "land"}, "Polygon", [ring(100, 0, 140, 20)])))
    with pytest.warns(EgeriaWarning, match="of an earlier map: survey-1-patches.gpx, survey-1-cover.tif"):
        project.map(tmp_path / "maps", overwrite=True)


def test_a_site_that_the_area_cuts_is_named(tmp_path, project):
    project.set_zones(geojson(tmp_path / "z.geojson", ({"name": "bay"}, "Polygon", [ring(0, 0, 100, 50)])))
    with pytest.warns(EgeriaWarning, match="in no figure: 25% of bay"):
        project.set_area(geojson(tmp_path / "a.geojson", ({}, "Polygon", [ring(25, 0, 144, 96)])))


def test_a_folder_that_was_added_by_mistake_is_removed_as_one(tmp_path, project, image):
    for seed in (1, 2):
        write(tmp_path / "later" / f"{seed}.tif", scene(seed=seed))
    project.add(tmp_path / "later", "survey-1")
    project.remove(tmp_path / "later")
    assert project.surveys == {"survey-1": [image]}


def test_an_audit_from_before_the_surveys_were_put_in_order_leads_to_the_report(tmp_path, project):
    project.add(write(tmp_path / "b.tif", scene(seed=1)), "earlier")
    for pair in project.audit_change("survey-1", "earlier", 120):
        for point in (pair.before, pair.after):
            project.answer(point, CLASSES[layout()[point.y, point.x]])
    project.configure(order=["earlier", "survey-1"])
    assert project.next_step() == ["report", "-o", "survey-1.html"]
