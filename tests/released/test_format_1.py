"""Projects and models that the release of format 1 stored open whole, and give what they gave then."""

import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
import rasterio

from egeria_al import EgeriaError, EgeriaWarning, Model, Project
from egeria_al.ensemble.forest import Forest
from scenes import ROOT, expecting, read

FORMAT_1 = ROOT / "tests" / "fixtures" / "format-1"
EXPECTED = json.loads((FORMAT_1 / "two-surveys" / "expected.json").read_text())
IMAGES = list(EXPECTED["mapped"])
# Processors with other vector units round a rare pixel the other way.
SAME_MAP = 0.9999


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(FORMAT_1 / "two-surveys", tmp_path / "old")


def agreement(model, folder):
    """With the released map, on the image where it is lowest."""
    return min(np.mean(model.classify(folder / name).to_pixels() == read(folder / "maps" / name)) for name in IMAGES)


def test_the_model_keeps_its_id_and_its_map(folder, tmp_path):
    Model.load(folder / "egeria.model").save(tmp_path / "saved again")
    for path in (folder / "egeria.model", tmp_path / "saved again"):
        assert Model.load(path).id == EXPECTED["model"]
        assert agreement(Model.load(path), folder) >= SAME_MAP


def test_the_map_would_differ_without_the_trees(folder, monkeypatch):
    def abstain(forest, rows):
        return np.full((len(rows), forest.n_classes), 1 / forest.n_classes, np.float32)

    monkeypatch.setattr(Forest, "predict_proba", abstain)
    assert agreement(Model.load(folder / "egeria.model"), folder) < 0.98


def test_labels_skips_and_undone_labels(folder):
    project = Project.open(folder)
    assert [[label.tile.image.name, *label.tile.window, label.name] for label in project.labels] == EXPECTED["labels"]
    assert {name: len(images) for name, images in project.surveys.items()} == {"june": 2, "september": 1}
    assert project.status().skips == 2


@expecting("overlap, so the figures")
def test_the_stored_model_is_still_current_and_maps_the_same_hectares(folder, egeria):
    result = egeria(
        "classify", *(folder / name for name in IMAGES), "-o", "new", "--confidence", "--json", "--project", folder
    )
    assert result.json["model"] == EXPECTED["model"]
    for name, image in zip(IMAGES, result.json["images"], strict=True):
        for cover, expected in zip(image["classes"].values(), EXPECTED["mapped"][name].values(), strict=True):
            assert cover == pytest.approx(expected, rel=1e-3)
        confidence = name.replace(".tif", "-confidence.tif")
        assert np.mean(read(f"new/{confidence}") == read(folder / "maps" / confidence)) > 0.999


def test_the_finished_audit_still_stands(folder):
    project = Project.open(folder)
    assert project.audit(60, survey="june") == []
    estimates = project.estimate("june")
    assert (estimates.model, estimates.notes) == (EXPECTED["model"], [])
    for name, hectares in EXPECTED["audited"].items():
        now = estimates[name].hectares
        assert now.value == pytest.approx(hectares["value"])
        # Format 1's intervals were too narrow where strata have few points, or their points all agree.
        assert 0.97 * hectares["low"] < now.low <= hectares["low"]
        assert hectares["high"] <= now.high < 1.03 * hectares["high"]


def test_further_points_join_its_audit(folder):
    project = Project.open(folder)
    then = project.estimate("june")
    added = project.audit(90, survey="june")
    assert (len(added), project.estimate("june")["egeria"].share) == (30, then["egeria"].share)
    widths = []
    for point in added:
        project.answer(point, project.classes[read(folder / "maps" / point.image.name)[point.y, point.x]])
        now = project.estimate("june")
        widths.append(now["egeria"].share.high - now["egeria"].share.low)
    assert now.points_answered == then.points_answered + 30
    assert max(widths) < 1.25 * (then["egeria"].share.high - then["egeria"].share.low) > 1.25 * widths[-1]


def test_the_cached_features_keep_their_names_and_maps_of_the_old_layout_are_never_read(folder, egeria):
    egeria("report", "--survey", "june", "--json", "--project", folder)
    assert sorted(path.name for path in folder.glob("cache/tiles/*")) == EXPECTED["cached tiles"]
    maps = {path.name for path in folder.glob("cache/maps/*/*.tif")}
    assert (len(maps), maps & set(EXPECTED["cached maps"])) == (len(EXPECTED["cached maps"]), set())


def test_a_merged_class_and_an_unfinished_audit(tmp_path):
    folder = shutil.copytree(FORMAT_1 / "merged-class", tmp_path / "old")
    project, model = Project.open(folder), Model.load(folder / "egeria.model")
    assert (project.classes, model.classes) == (["water", "land", "egeria"], ["water", "land", "egeria", "mud"])
    assert project.surveys == {"june": [folder / "a.tif"]}
    assert (project.status().labels, project.status().skips) == ({"water": 4, "land": 5, "egeria": 4}, 1)
    assert project.estimate().points_answered == 29
    assert project.estimate()["egeria"].share.value == pytest.approx(1 / 3, abs=0.03)
    assert len(project.audit(40, model=model)) == 10
    for each in (model, project.train()):
        assert np.mean(each.classify(folder / "a.tif").to_pixels() == read(folder / "map.tif")) > 0.995


def test_pointed_and_confirmed_labels(folder):
    labels = Project.open(folder).labels
    assert [label.pointed for label in labels[:4]] == [True, True, True, False]
    assert sum(label.confirmed for label in labels) == 1


def test_an_archived_project_opens_without_being_written_to(folder, monkeypatch):
    connect = sqlite3.connect

    def read_only(path, *arguments, **options):  # file modes would not stop a test that runs as root
        return connect(path if path == ":memory:" else f"{path.as_uri()}?mode=ro", *arguments, uri=True, **options)

    with closing(connect(folder / "egeria.sqlite")) as database, database:
        for name in IMAGES:
            database.execute("UPDATE images SET path = ? WHERE relative_path = ?", (str(folder / name), name))
    before = (folder / "egeria.sqlite").read_bytes()
    monkeypatch.setattr(sqlite3, "connect", read_only)
    project = Project.open(folder)
    assert (len(project.labels), project.estimate("june").points_answered) == (len(EXPECTED["labels"]), 60)
    with pytest.raises(EgeriaError, match="readonly"):
        project.undo()
    assert (folder / "egeria.sqlite").read_bytes() == before


def test_pixels_within_15_percent_are_still_read_as_they_are(folder):
    model = Model.load(folder / "egeria.model")
    with rasterio.open(folder / "june-a.tif") as dataset:
        pixels = dataset.read()
    as_they_are = model.classify(pixels, pixel_size=0.25 * 1.14).to_pixels()
    assert np.mean(as_they_are == read(folder / "maps" / "june-a.tif")) >= SAME_MAP
    with pytest.warns(EgeriaWarning, match="in tiles of 14 of its own pixels"):
        model.classify(pixels, pixel_size=0.25 * 1.16)


def test_mapping_with_a_model_does_not_upgrade_the_project_around_it(folder, egeria):
    before = (folder / "egeria.sqlite").read_bytes()
    result = egeria("classify", folder / "june-a.tif", "--model", folder / "egeria.model", "-o", "new")
    assert "Next: egeria" in result.err
    assert (folder / "egeria.sqlite").read_bytes() == before


def test_its_map_of_a_survey_has_the_hectares_of_its_report(folder, egeria):
    options = ("--survey", "june", "--json", "--project", folder)
    mapped, report = egeria("map", *options).json, egeria("report", *options).json
    assert mapped["model"] == EXPECTED["model"]
    assert [c["hectares"] for c in mapped["classes"].values()] == [c["hectares"] for c in report["mapped"].values()]
