"""Training, status, export and review agree on which labels count."""

import csv
import shutil
from collections import Counter

import pytest

from egeria_al import EgeriaWarning, Label, Project
from scenes import CLASSES, expecting, layout, paint, scene, write


def exported(project):
    project.export_labels(project.folder / "out.csv")
    return list(csv.DictReader((project.folder / "out.csv").read_text("utf-8-sig").splitlines()))


def test_of_several_labels_on_a_larger_tile_the_latest_counts_everywhere(project, image):
    project.skip(project.tile_at(image, 20, 20))
    project.label(project.tile_at(image, 40, 8), "egeria")
    before = project.labels
    project.configure(tile_size=48)
    counts = {"water": 1, "land": 2, "egeria": 3}
    assert (project.status().labels, project.status().superseded_labels, project.status().skips) == (counts, 7, 0)
    assert Counter(project.training_data()[1]) == project.train().label_counts == counts
    assert Counter(label.name for label in project.labels) == counts
    assert set(project.review(100)) == set(project.labels)
    with pytest.warns(EgeriaWarning, match="leaves out 7 labels"):
        assert Counter(row["class"] for row in exported(project)) == counts
    project.configure(tile_size=16)
    assert (project.labels, project.status().skips) == (before, 1)


@expecting("is missing")
def test_labels_on_a_lost_image_wait_and_can_still_be_exported(tmp_path, project):
    other = write(tmp_path / "b.tif", scene(seed=1))
    project.add(other, "later")
    project.label(project.tile_at(other, 8, 8), "water")
    other.unlink()
    shutil.rmtree(project.folder / "cache")
    reopened = Project.open(project.folder)
    assert (reopened.status().labels, reopened.status().waiting_labels) == (reopened.train().label_counts, 1)
    assert (sum(reopened.status().labels.values()), len(exported(reopened))) == (12, 13)


@pytest.fixture
def insistent(tmp_path):
    """Two of its labels contradict all the others: one was pointed at, and one was given twice."""
    truth = layout(288, 288)
    image = write(tmp_path / "a.tif", paint(truth))
    project = Project.create(tmp_path / "p", image, CLASSES)
    for x in range(8, 288, 32):
        for y in range(8, 288, 32):
            project.label(project.tile_at(image, x, y), CLASSES[truth[y, x]])
    project.label(project.tile_at(image, 24, 24), "egeria", pointed=True)
    for _ in range(2):
        project.label(project.tile_at(image, 24, 216), "land")
    return project


def test_training_on_given_labels_keeps_what_was_pointed_at_or_confirmed(insistent):
    assert [(label.pointed, label.confirmed) for label in insistent.labels[-3:]] == [(0, 0), (1, 0), (0, 1)]
    assert insistent.train(labels=insistent.labels).id == insistent.train().id
    plain = insistent.train(labels=[Label(label.tile, label.name) for label in insistent.labels])
    image = insistent.images[0].path
    assert (plain.classify(image).to_pixels() != insistent.train().classify(image).to_pixels()).any()


@pytest.mark.parametrize("name", ["l.csv", "l.gpkg", "l.geojson"])
def test_export_and_import_keep_them_too(tmp_path, insistent, name):
    insistent.export_labels(tmp_path / name)
    other = Project.create(tmp_path / "other", insistent.images[0].path, CLASSES)
    other.import_labels(tmp_path / name)
    assert other.train().id == insistent.train().id
    assert len(other.undo()) == len(insistent.labels)


def test_masks_have_the_codes_that_maps_have(tmp_path, project, image):
    project.add_class("mud")
    project.merge_classes("land", "mud")
    mask = project.read_masks(write(tmp_path / "masks" / "a.tif", layout()[None]).parent)[image]
    assert (mask == project.train().classify(image).to_pixels()).mean() > 0.95
