import csv
import os
import shlex

import pytest

from scenes import expecting, scene, write


def hint(result):
    (line,) = (line for line in result.err.splitlines() if line.startswith("Next: egeria "))
    return shlex.split(line.replace(os.sep, "/"))[2:]


def test_classify_leads_to_an_audit_of_those_images(tmp_path, egeria, project, image):
    later = write(tmp_path / "next flight" / "b.tif", scene(seed=1))
    project.train()
    classify = ("classify", "next flight", "--model", project.folder / "egeria.model", "-o", "maps")
    adding = hint(egeria(*classify))
    assert adding == ["add", "next flight", "--survey", "NAME", "--project", "project"]
    egeria(*adding)
    auditing = hint(egeria(*classify))
    assert auditing == ["audit", "--survey", "NAME", "--project", "project"]
    assert egeria(*auditing, "--export", "boat.csv", "--points", 30, "--json").json == {
        "file": "boat.csv",
        "points": 30,
    }
    assert later.name in (tmp_path / "boat.csv").read_text("utf-8")


def test_without_a_project_classify_leads_to_one(egeria, image, model_file):
    starting = hint(egeria("classify", image, "--model", model_file, "-o", "maps"))
    assert starting == ["init", "DIR", "images/a.tif", "--classes", "water,land,egeria"]
    egeria(*starting)


def test_imported_answers_show_the_survey_that_they_belong_to(tmp_path, egeria, project):
    egeria("audit", "--export", "boat.csv", "--points", 30, "--project", "project")
    rows = list(csv.DictReader((tmp_path / "boat.csv").read_text("utf-8-sig").splitlines()))
    (tmp_path / "boat.csv").write_text("point,answer\n" + "".join(f"{row['point']},water\n" for row in rows))
    project.add(write(tmp_path / "b.tif", scene(seed=1)), "later")
    assert "Audit of survey-1" in egeria("audit", "--import", "boat.csv", "--project", "project").out


def test_the_export_of_a_finished_audit_says_how_to_get_more_points(tmp_path, egeria, project):
    for point in project.audit(30):
        project.answer(point, "water")
    said = egeria("audit", "--export", "boat.csv", "--points", 30, "--project", "project").out
    assert "No point is waiting for an answer" in said
    assert "Fill in" not in said


@pytest.mark.parametrize(
    ("arguments", "note"),
    [
        (("audit", "--figures", "--new", "--points", 9), "--points, --new: no effect with --figures"),
        (("classify", "images", "-o", "maps", "--min-patch", 5), "--min-patch: no effect without --patches"),
        (("report", "--zone-field", "site"), "--zone-field: no effect without --zones"),
    ],
)
@expecting("no effect")
def test_an_option_without_effect_is_named(egeria, project, arguments, note):
    assert note in egeria(*arguments, "--project", "project", status=int(arguments[0] == "audit")).err


def test_many_images_give_few_lines(tmp_path, egeria, model_file):
    for number in range(13):
        write(tmp_path / "frames" / f"{number}.png", scene(seed=number))
    result = egeria("classify", "frames", "--model", model_file, "-o", "maps")
    assert "11 more of the images: not georeferenced" in result.err
    assert (result.err.count("not georeferenced"), result.out.count("water")) == (3, 1)


@expecting("The report leads with")
def test_one_class_leads_to_labelling_and_a_catch_all_never_leads_the_report(tmp_path, egeria, image):
    egeria("init", ".", image, "--classes", "iceplant,other")
    for name, x, step in (("other", 8, "label"), ("iceplant", 130, "label")):
        (tmp_path / "l.csv").write_text(f"col,row,class\n{x},8,{name}\n")
        assert hint(egeria("labels", "import", "l.csv")) == [step]
    assert "The report leads with iceplant" in egeria("report").err
