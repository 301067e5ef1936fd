"""Two people, in one project or in copies."""

import shutil

import pytest

from egeria_al import EgeriaError, Project
from scenes import ROOT, expecting, layout, scene, write
from seasons import answer_pairs, answer_points, two_flights


@pytest.fixture
def ana(project):
    project.labeller = "ana"
    return project


@pytest.fixture
def ben(tmp_path, ana):
    copy = ana.copy(tmp_path / "ben")
    copy.labeller = "ben"
    return copy


def label(project, x, y, name, **options):
    project.label(project.tile_at("a.tif", x, y), name, **options)


def labels(project):
    return {a.tile.window: (a.name, a.also, a.labeller) for a in project.labels}


def test_names_come_from_the_environment(project, monkeypatch):
    monkeypatch.setenv("EGERIA_LABELLER", "Zoë")
    label(Project.open(project.folder), 24, 24, "water")
    assert project.labels[-1].labeller == "Zoë"


def test_merging_both_ways_ends_in_the_same_labels_and_can_be_repeated(ana, ben):
    label(ana, 24, 24, "water")
    ana.add_class("mud")
    label(ana, 70, 24, "mud")
    ana.rename_class("egeria", "weed")
    ben.undo()
    ben.add_class("reeds")
    label(ben, 70, 70, "reeds", also="egeria")
    label(ben, 120, 24, "egeria")
    merged = ana.merge(ben.folder)
    assert (merged.labels, merged.new_classes, merged.disputed, len(ana.labels)) == (2, ["reeds"], 0, 15)
    assert labels(ana)[64, 64, 16, 16] == ("reeds", "weed", "ben")
    ben.rename_class("egeria", "weed")
    ben.merge(ana.folder)
    assert labels(ana) == labels(ben)
    assert [one.merge(other.folder).labels for one, other in ((ana, ben), (ben, ana), (ana, ana))] == [0, 0, 0]


def test_disagreements_go_to_review_until_someone_settles_them(ana, ben, egeria):
    for project, name in ((ana, "water"), (ben, "egeria")):
        label(project, 24, 24, "water")
        label(project, 24, 72, name)
    assert "People disagree on 1 tile." in egeria("merge", ben.folder, "--project", ana.folder).out
    assert (
        "agree on 1 of the 2 tiles that several of them labelled (50%)" in egeria("status", "--project", ana.folder).out
    )
    (first,) = ana.review(1)
    assert first.opinions == {"ana": "water", "ben": "egeria"}
    ana.label(first.tile, "water")
    assert ben.merge(ana.folder).disputed == 0
    for project in (ana, ben):
        status = project.status()
        assert (status.seen_by_several, status.agreed, status.disputed) == (2, 1, 0)
        assert labels(project)[first.tile.window][0] == "water"


def test_correcting_oneself_is_no_disagreement_but_two_at_once_can_have_one(ana):
    other = Project.open(ana.folder)
    other.labeller = "ben"
    label(ana, 24, 24, "land")
    label(ana, 24, 24, "water")
    assert ana.status().seen_by_several == 0
    label(other, 24, 24, "land")
    assert ana.status().disputed == 1


def test_work_on_an_unknown_image_stops_the_merge_whole(tmp_path, ana, ben):
    label(ben, 24, 24, "water")
    ben.add(write(tmp_path / "b.tif", scene(seed=1)), "later")
    ben.label(ben.tile_at("b.tif", 8, 8), "water")
    with pytest.raises(EgeriaError, match=r"b\.tif of later, which this project lacks"):
        ana.merge(ben.folder)
    assert len(ana.labels) == 12
    ana.add(tmp_path / "b.tif", "autumn")
    assert ana.merge(ben.folder).labels == 2


def test_an_audit_is_shared_and_a_point_with_two_answers_is_asked_again(tmp_path, ana):
    points = ana.audit(40)
    ben = ana.copy(tmp_path / "ben")
    ben.labeller = "ben"
    answer_points(ana, points[:22], layout())
    answer_points(ben, ben.audit(50, seed=5)[20:], layout())
    ben.answer(points[20], None)
    merged = ana.merge(ben.folder)
    assert (merged.audits, merged.reopened, ana.audit(50)) == (0, 1, [points[20]])
    answer_points(ana, [points[20]], layout())
    assert (ben.merge(ana.folder).reopened, ana.merge(ben.folder).answers) == (0, 0)
    assert ana.estimate().classes == ben.estimate().classes
    assert ana.audits[0].labellers == {"ana": 21, "ben": 29}


@expecting("unlike anything labelled")
def test_audits_and_edits_of_a_copy_come_over_whole(tmp_path):
    ana = two_flights(tmp_path)
    ben = ana.copy(tmp_path / "ben")
    ana.edit_tiles([ana.tile_at("june.tif", 60, 8)], "water")
    ben.edit_tiles([ben.tile_at("september.tif", 60, 60)], "egeria")
    answer_pairs(ben, ben.audit_change("june", "september", 60))
    merged = ana.merge(ben.folder)
    assert (merged.edits, merged.audits, merged.answers) == (1, 1, 120)
    first, second = (each.change("june", "september").zones["treated"]["egeria"] for each in (ana, ben))
    assert first.audited_net == second.audited_net is not None
    assert len(ana.audit_change("june", "september", 70, audit=1)) == 10
    ben.remove_edits([1])
    assert (ana.merge(ben.folder).audits, [edit.survey for edit in ana.edits]) == (0, ["june"])


def test_copies_of_format_1_merge_and_the_other_stays_as_it_was(tmp_path):
    ours, theirs = (shutil.copytree(ROOT / "tests/fixtures/format-1/two-surveys", tmp_path / name) for name in "ab")
    before = (theirs / "egeria.sqlite").read_bytes()
    merged = Project.open(ours).merge(theirs)
    assert (merged.labels, merged.audits, merged.answers, (theirs / "egeria.sqlite").read_bytes()) == (0, 0, 0, before)


def test_named_labellers_are_asked_about_different_tiles(tmp_path):
    project = Project.create(tmp_path / "p", ROOT / "sample_images" / "june", ["water", "land", "egeria"])
    project.import_labels(ROOT / "sample_images" / "masks", values="codes")
    first, second = (set(project._selector.select(40, "survey-1", "margin", labeller=name)) for name in ("ana", "ben"))
    assert (len(first), len(first & second) < 20) == (40, True)
