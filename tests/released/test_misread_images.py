"""Projects and models of format 1 whose images later formats read in another way."""

import shutil
import warnings

import numpy as np
import pytest
import rasterio

from egeria_al import EgeriaWarning, Model, Project
from egeria_al.imagery.inspect import inspect_image
from egeria_al.imagery.options import ReadOptions
from scenes import ROOT, read

OTHER_VALUES = ["scale", "order", "unnamed", "thermal", "nodata"]
KINDS = [*OTHER_VALUES, "holes", "glint", "placeholder"]
quietly = pytest.mark.filterwarnings("ignore::egeria_al.EgeriaWarning")


def stored(kind, tmp_path):
    return shutil.copytree(ROOT / "tests" / "fixtures" / "format-1" / "misread" / kind, tmp_path / kind)


def another_flight(folder):
    """Return a file with the same pixels and tags that no project or model knows."""
    copy = shutil.copy(folder / "a.tif", folder.parent / "b.tif")
    with rasterio.open(copy, "r+") as dataset:
        dataset.update_tags(FLIGHT="2")
    return copy


@quietly
@pytest.mark.parametrize("kind", KINDS)
def test_the_stored_model_gives_the_map_that_it_gave(kind, tmp_path):
    folder = stored(kind, tmp_path)
    model = Model.load(folder / "egeria.model")
    for image in (folder / "a.tif", another_flight(folder)):
        assert np.array_equal(model.classify(image).to_pixels(), read(folder / "map.tif"))
    model.save(tmp_path / "again.model")
    assert Model.load(tmp_path / "again.model").id == model.id


@quietly
@pytest.mark.parametrize("kind", KINDS)
def test_the_project_keeps_its_labels_answers_model_and_map(kind, tmp_path):
    folder = stored(kind, tmp_path)
    model = Model.load(folder / "egeria.model")
    with Project.open(folder) as project:
        assert (len(project.labels), project.estimate().points_answered, project.audit(30)) == (12, 30, [])
        assert project.current_model().id == model.id
        assert np.array_equal(read(project.map(tmp_path / "old").map), read(folder / "map.tif"))
        # A new model reads the file as the project does.
        retrained = project.train().classify(folder / "a.tif").to_pixels()
        assert np.array_equal(read(project.map(tmp_path / "new").map), retrained)


@quietly
@pytest.mark.parametrize("kind", [*OTHER_VALUES, "glint"])
@pytest.mark.parametrize("is_new_project", [False, True])
def test_a_later_flight_gives_the_values_that_were_labelled(kind, is_new_project, tmp_path):
    folder = stored(kind, tmp_path)
    with Project.open(folder) as project:
        (first,) = project._workspace.records()
        if is_new_project:
            project = Project.create(tmp_path / "new", another_flight(folder), from_model=folder / "egeria.model")
        else:
            project.add(another_flight(folder), "later")
        assert project._workspace.records()[-1].image.reading == first.image.reading


@pytest.mark.parametrize("kind", OTHER_VALUES)
def test_the_upgrade_and_the_model_say_what_was_misread(kind, tmp_path):
    folder = stored(kind, tmp_path)
    with pytest.warns(EgeriaWarning, match=r"a\.tif: an earlier release misread.*Project\.reread"):
        Project.open(folder).close()
    with pytest.warns(EgeriaWarning, match=r"an earlier release misread.*Project\.reread"):
        Model.load(folder / "egeria.model").classify(folder / "a.tif")


def test_holes_that_count_as_ground_are_named(tmp_path):
    folder = stored("holes", tmp_path)
    with pytest.warns(EgeriaWarning, match="holes count as ground"):
        Model.load(folder / "egeria.model").classify(folder / "a.tif")


@quietly
@pytest.mark.parametrize("kind", OTHER_VALUES)
def test_an_image_that_is_missing_during_the_upgrade_is_read_as_before(kind, tmp_path):
    folder = stored(kind, tmp_path)
    away = shutil.move(folder / "a.tif", tmp_path / "away.tif")
    Project.open(folder).close()
    with Project.open(folder) as project:
        project.relink(away)
        retrained = project.train().classify(away).to_pixels()
        assert np.array_equal(read(project.map(tmp_path / "maps").map), retrained)


@pytest.mark.parametrize("kind", KINDS)
def test_rereading_corrects_the_reading_and_keeps_the_labels(kind, tmp_path):
    folder = stored(kind, tmp_path)
    image, old = folder / "a.tif", Model.load(folder / "egeria.model")
    with warnings.catch_warnings(action="ignore", category=EgeriaWarning), Project.open(folder) as project:
        labels = project.labels
        assert project.reread() == [image]
    with Project.open(folder) as project:
        assert project.labels == labels
        fresh = inspect_image(image, ReadOptions(collar="none" if kind == "glint" else None))
        assert project._workspace.records()[0].image.reading == fresh.reading
        assert project.current_model().id != old.id
        if kind != "placeholder":  # one map of a survey needs a place
            with warnings.catch_warnings(action="ignore", category=EgeriaWarning):
                by_old = read(project.map(tmp_path / "by the old model", model=old).map)
            is_same = (by_old == read(folder / "map.tif"))[by_old != 255]
            assert is_same.mean() > (0.9 if kind == "holes" else 0.999)  # ground beside a hole has other context now


@quietly
@pytest.mark.parametrize("kind", ["holes", "order"])
def test_an_upgrade_without_the_images_reads_later_flights_as_one_with_them_does(kind, tmp_path):
    with rasterio.open(stored(kind, tmp_path / "source") / "a.tif", "r+") as later:
        if kind == "holes":  # an ordinary project, and a flight that says its bands are in another order
            later.descriptions = ["blue", "green", "red"]
        later.update_tags(FLIGHT="2")
    folder = stored(kind, tmp_path)
    shutil.move(folder / "a.tif", tmp_path / "away.tif")
    Project.open(folder).close()
    shutil.move(tmp_path / "away.tif", folder / "a.tif")
    with Project.open(folder) as project:
        project.add(later.name, "later")
        assert project._workspace.records()[-1].image.indexes == {"holes": (3, 2, 1), "order": (1, 2, 3, 4)}[kind]
