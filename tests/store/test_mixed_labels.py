"""Mixed labels, strokes, and classes that are removed."""

import numpy as np
import pytest
from PIL import Image

from egeria_al import EgeriaError, EgeriaWarning, Project
from scenes import CLASSES, expecting, geojson, layout, paint, ring, taught, write


def details(project):
    return [(a.tile.window, a.name, a.also, a.brushed, a.spare, a.labeller) for a in project.labels]


def block(project, image, left, top, side):
    return [project.tile_at(image, left + 16 * x, top + 16 * y) for y in range(side) for x in range(side)]


def test_a_second_class_is_stored_learned_from_and_undone(project, image):
    tile = project.tile_at(image, 24, 24)
    project.label(tile, "water")
    plain = project.train()
    project.label(tile, "water", also="Egeria")
    assert (project.labels[-1].also, project.current_model().id == plain.id) == ("egeria", False)
    assert project.train(labels=project.labels).id == project.current_model().id
    project.undo()
    assert project.labels[-1].also is None
    with pytest.raises(EgeriaError, match="main class already"):
        project.label(tile, "water", also="water")
    project.label(tile, "water", also="land")
    project.merge_classes("land", "water")
    assert project.labels[-1].also is None


@pytest.mark.parametrize("suffix", ["csv", "gpkg"])
def test_export_and_import_keep_second_classes_strokes_and_names(tmp_path, project, image, suffix):
    project.labeller = "=ana"
    project.label(project.tile_at(image, 24, 24), "water", also="land")
    project.label_stroke(block(project, image, 100, 8, 3), "egeria")
    project.export_labels(tmp_path / f"labels.{suffix}")
    other = Project.create(tmp_path / "other", [image], CLASSES)
    other.import_labels(tmp_path / f"labels.{suffix}")
    assert (details(other), other.train().id) == (details(project), project.train().id)


def test_masks_and_polygons_give_mixed_labels_on_borders(tmp_path, image):
    mask = (np.arange(144) >= 58) * np.ones((96, 1), np.uint8)
    Image.fromarray(mask).save(tmp_path / "a.png")
    halves = {"water": (0, 0, 58, 96), "land": (58, 0, 144, 96)}
    polygons = geojson(tmp_path / "p.geojson", *(({"class": n}, "Polygon", [ring(*box)]) for n, box in halves.items()))
    for path, options in ((tmp_path / "a.png", {"values": "codes"}), (polygons, {})):
        project = Project.create(tmp_path / path.suffix, [image], CLASSES)
        project.import_labels(path, **options)
        mixed = {(label.tile.window.col_off, label.name, label.also) for label in project.labels if label.also}
        assert mixed == {(48, "water", "land")}


def test_a_stroke_corrects_the_map_without_swamping_single_answers(tmp_path):
    classes = np.zeros((320, 480), int)
    classes[:96, :144], classes[128:288, 256:416] = layout(), 2
    pixels = paint(classes)
    pixels[2, 128:288, 256:416] += 12
    image = write(tmp_path / "a.tif", pixels)
    project = taught(tmp_path / "p", image)
    project.label(project.tile_at(image, 260, 130), "egeria")
    assert np.mean(project.train().classify(image).to_pixels()[128:288, 256:416] == 2) > 0.9
    assert project.label_stroke(block(project, image, 256, 128, 10), "water") == 99
    status, mapped = project.status(), project.train().classify(image).to_pixels()
    assert (status.labels, status.spare_labels) == ({"water": 14, "land": 4, "egeria": 5}, 89)
    assert (np.mean(mapped[128:288, 256:416] == 0) > 0.9, np.mean(mapped[:96, 96:144] == 2) > 0.9) == (True, True)
    assert not set(project.query(300)) & {label.tile for label in project.labels}
    assert (len(project.undo()), len(project.labels)) == (99, 13)


def test_tiles_become_a_hand_edit(tmp_path, project, image):
    edit = project.edit_tiles(block(project, image, 0, 0, 2), "land")
    assert project.map(tmp_path / "map").edited == {"land": pytest.approx(edit.hectares, rel=1e-3)}
    assert edit.hectares == pytest.approx(32 * 32 * 0.25 / 10_000, rel=0.01)


def test_a_removed_class_keeps_its_labels_for_its_return(tmp_path, project, image, egeria):
    before = project.labels
    egeria("classes", "remove", "land", "--project", project.folder)
    assert (project.classes, len(project.labels), project.status().set_aside_labels) == (["water", "egeria"], 8, 4)
    assert set(np.unique(project.current_model().classify(image).to_pixels())) == {0, 2}
    with pytest.warns(EgeriaWarning, match="4 labels of removed classes"):
        project.export_labels(tmp_path / "labels.csv")
    with pytest.raises(EgeriaError, match="needs two classes"):
        project.remove_class("water")
    for point in project.audit(30):
        project.answer(point, "water")
    assert list(project.estimate()) == ["water", "egeria"]
    project.add_class("Land")
    assert (project.labels, project.class_codes["land"]) == (before, 1)
    assert project.estimate()["water"].share.value == pytest.approx(1)


@expecting("No label yet")
def test_a_class_that_figures_rest_on_is_not_removed(project):
    project.add_class("mud")
    project.answer(project.audit(30)[0], "land")
    with pytest.raises(EgeriaError, match="audit 1 uses it"):
        project.remove_class("land")
    project.remove_class("mud")
