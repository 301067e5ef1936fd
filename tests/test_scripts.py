import numpy as np
import pytest

from egeria_al import EgeriaError, Model, Project
from egeria_al.experiments.expert import Expert
from map_new_flights import FAILED, UNCHECKED, map_new_flights
from new_season import new_season
from retrain import retrain
from scenes import CLASSES, geojson, layout, paint, read, ring, scene, write
from scheduled_retrain import is_held_out, retrain_if_no_worse


def test_retraining_with_other_settings_leaves_the_project_alone(tmp_path, project, image):
    settings = project.settings
    retrain(project, tmp_path / "model", tile_size=8, recipe="tile-only", pruner="lvfd")
    assert (len(Model.load(tmp_path / "model").feature_names), project.settings) == (23, settings)
    assert np.mean(Model.load(tmp_path / "model").classify(image).to_pixels() == layout()) > 0.95


def test_a_new_season_needs_the_model_and_not_the_old_images(tmp_path, project, image):
    project.configure(units="acres")
    project.set_area(geojson(tmp_path / "area.geojson", ({}, "Polygon", [ring(0, 0, 144, 90)])))
    project.set_zones(tmp_path / "area.geojson")
    moved = write(tmp_path / "next" / "a.tif", scene(seed=1)[:, :, ::-1])
    season = new_season(project, tmp_path / "season", [moved], "2028")
    image.unlink()
    assert (season.labels, season.standings["2028"].kind, season.units) == ([], "unchecked", "acres")
    assert season.area.symmetric_difference(project.area).area < 1e-6 * project.area.area
    assert list(season.zones.outlines) == ["site 1"]
    assert np.mean(season.train().classify(moved).to_pixels() == layout()[:, ::-1]) > 0.95


def test_a_scheduled_run_maps_each_new_flight_once_and_gives_its_standing(tmp_path, project, capsys):
    inbox, output = tmp_path / "inbox", tmp_path / "out"
    write(inbox / "2027-09" / "a.tif", scene(seed=1))
    assert map_new_flights(project, inbox, output) == 0
    assert "still arriving" in capsys.readouterr().out
    assert map_new_flights(project, inbox, output, minutes=0) == UNCHECKED
    assert "2027-09 is carried over" in capsys.readouterr().out
    assert np.mean(read(output / "2027-09.tif") == layout()) > 0.95
    (inbox / "2027-10").mkdir()
    assert map_new_flights(project, inbox, output, minutes=0) == FAILED
    said = capsys.readouterr()
    assert (said.out, "2027-10: holds no images" in said.err) == ("", True)


def test_a_scheduled_retrain_keeps_the_better_model(tmp_path):
    image = write(tmp_path / "a.tif", paint(layout(192, 192)))
    project = Project.create(tmp_path / "p", [image], CLASSES)
    Expert(project, {image: layout(192, 192)}).label_until(90)
    assert retrain_if_no_worse(project, tmp_path / "model")[0]
    good = (tmp_path / "model").read_bytes()
    for label in project.labels:
        if not is_held_out(label):
            project.label(label.tile, CLASSES[CLASSES.index(label.name) - 1])
    assert not retrain_if_no_worse(project, tmp_path / "model")[0]
    assert (tmp_path / "model").read_bytes() == good


def test_a_slip_costs_no_file_and_leaves_none(tmp_path, project):
    (tmp_path / "notes.csv").write_text("mine")
    with pytest.raises(EgeriaError, match="is no model"):
        retrain(project, tmp_path / "notes.csv")
    with pytest.raises(EgeriaError, match="no such file"):
        new_season(project, tmp_path / "season", [tmp_path / "typo.tif"], "2028")
    with pytest.raises(EgeriaError, match="would always win"):
        retrain_if_no_worse(project, project.folder / "egeria.model")
    assert ((tmp_path / "notes.csv").read_text(), (tmp_path / "season").exists()) == ("mine", False)
