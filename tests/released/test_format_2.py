"""Projects and models that the release of format 2 stored open whole, and give what they gave then."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
import rasterio
import shapely

from egeria_al import Model, Project
from egeria_al.ensemble.forest import Forest
from scenes import ROOT, read

FORMAT_2 = ROOT / "tests" / "fixtures" / "format-2"
# Processors with other vector units round a rare pixel the other way.
SAME_MAP = 0.9995
SAME_HECTARES = 2e-3
OTHER_MAP = 0.99
SAME_DEGREES = 1e-9
AUDITED_CHANGE = ("audited_net", "audited_gain", "audited_loss", "audited_before", "audited_after")

of_both = pytest.mark.parametrize("stored", ["two-surveys", "band-files"])


@pytest.fixture
def stored():
    return "two-surveys"


@pytest.fixture
def project(tmp_path, stored):
    with Project.open(shutil.copytree(FORMAT_2 / stored, tmp_path / "old")) as opened:
        yield opened


def test_an_upgrade_neither_moves_nor_reorders_the_surveys(project):
    found = [(info.name, info.alignment, info.offset_metres) for info in project.survey_info]
    assert found == [("june", None, None), ("september", None, None)]


@pytest.fixture
def expected(stored):
    return json.loads((FORMAT_2 / stored / "expected.json").read_text())


def fields(record, like):
    """Only those that were stored, since a later release may add more."""
    return {name: value for name, value in asdict(record).items() if name in like}


def agreement(project, made):
    return np.mean(read(made.map) == read(project.folder / "maps" / made.map.name))


@of_both
def test_every_label_is_as_it_was_given(project, expected):
    for label, row in zip(project.labels, expected["labels"], strict=True):
        assert {"image": label.tile.image.name, "window": list(label.tile.window)} | fields(label, row) == row


@of_both
def test_the_model_keeps_its_id_and_is_still_current(project, expected, tmp_path):
    before = project.model_path.read_bytes()
    Model.load(project.model_path).save(tmp_path / "saved again")
    assert Model.load(tmp_path / "saved again").id == project.current_model().id == expected["model"]
    assert project.model_path.read_bytes() == before


@of_both
def test_each_survey_has_the_same_map(project, expected, tmp_path):
    assert list(project.surveys) == list(expected["mapped"])
    for survey, hectares in expected["mapped"].items():
        made = project.map(tmp_path / "new", survey)
        assert made.model == expected["model"]
        assert agreement(project, made) >= SAME_MAP
        assert {name: c.hectares for name, c in made.classes.items()} == pytest.approx(hectares, rel=SAME_HECTARES)
        with rasterio.open(made.map) as new, rasterio.open(project.folder / "maps" / made.map.name) as old:
            assert (new.crs, new.transform) == (old.crs, old.transform)


@of_both
def test_the_map_would_differ_without_the_trees(project, tmp_path, monkeypatch):
    def abstain(forest, rows):
        return np.full((len(rows), forest.n_classes), 1 / forest.n_classes, np.float32)

    monkeypatch.setattr(Forest, "predict_proba", abstain)
    assert agreement(project, project.map(tmp_path / "new")) < OTHER_MAP


@of_both
def test_the_audits_still_stand(project, expected):
    for audit, row in zip(project.audits, expected["audits"], strict=True):
        assert fields(audit, row) == row
    first = project.audits[0]
    assert project.audit(first.points, survey=first.survey) == []
    estimates = project.estimate(audit=first.number)
    assert (estimates.audit, estimates.model) == (first.number, expected["model"])
    for name, hectares in expected["audited"].items():
        assert estimates[name].hectares.value == pytest.approx(hectares["value"])
        assert fields(estimates[name].hectares, hectares) == pytest.approx(
            hectares, abs=0.01 * estimates.surveyed_hectares
        )


def test_every_answer_of_both_audits_counts_in_the_change(project, expected):
    change = project.change("june", "september")
    sites = {"whole": change.classes} | change.zones
    assert list(sites) == list(expected["change"])
    assert change.classes["egeria"].answers == sum(audit.answered for audit in project.audits)
    for site, then in expected["change"].items():
        now = sites[site]["egeria"]
        assert now.answers > then["answers"]
        assert (now.audited_gain.value, now.audited_loss.value) == pytest.approx(
            (then["audited_gain"]["value"], then["audited_loss"]["value"])
        )
        for figure in AUDITED_CHANGE:
            assert then[figure]["low"] <= getattr(now, figure).value <= then[figure]["high"]


def test_places_edits_and_settings(project, expected):
    assert project.area.equals_exact(shapely.from_wkt(expected["area"]), SAME_DEGREES)
    for edit, row in zip(project.edits, expected["edits"], strict=True):
        assert fields(edit, row) == pytest.approx(row)
    assert (project.has_target, project.target) == (True, "egeria")
    assert (project.units, project.colours["egeria"]) == ("acres", "#cc79a7")
    assert project.status().skips == 1


def test_a_removed_class_comes_back_with_its_label(project):
    assert project.classes == ["water", "land", "egeria"]
    project.add_class("mud")
    assert project.status().labels["mud"] == 1


def test_its_rows_are_known_in_a_copy(project, tmp_path):
    merged = project.merge(shutil.copytree(FORMAT_2 / "two-surveys", tmp_path / "copy"))
    assert (merged.labels, merged.audits, merged.answers, merged.edits) == (0, 0, 0, 0)


@pytest.mark.parametrize("stored", ["band-files"])
def test_files_of_one_band_each_are_still_one_image(project, expected, stored):
    (image,) = project.images
    assert (list(image.roles), image.problem) == (expected["roles"], None)
    files = [Path(shutil.copy(file, project.folder.parent)) for file in project.folder.glob("lake_*.tif")]
    batch = Model.load(project.model_path).classify_all(files, project.folder.parent / "new")
    (made,) = batch.images
    assert np.mean(read(made.map) == read(project.folder / "maps" / "lake.tif")) >= SAME_MAP
