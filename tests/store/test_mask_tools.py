"""Masks as other tools write them."""

import shutil
import zipfile

import numpy as np
import pytest
from PIL import Image

from egeria_al import InputError, Project
from scenes import CLASSES, layout

COLOURS = np.array([(40, 60, 220), (190, 130, 40), (30, 160, 60), (0, 0, 0)], np.uint8)


@pytest.fixture
def fresh(tmp_path, image):
    return Project.create(tmp_path / "fresh", image, CLASSES)


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return path


def are_right(project):
    return all(CLASSES[layout()[label.tile.window.centre[::-1]]] == label.name for label in project.labels)


@pytest.mark.parametrize("zero", ["0=skip,", ""])
def test_scribbles_label_the_tiles_whose_middle_they_cross(tmp_path, fresh, zero):
    strokes = np.zeros_like(layout())
    for row in (7, 42, 63):  # the last only grazes two rows of tiles
        strokes[row : row + 2] = layout()[row : row + 2] + 1
    added = fresh.import_labels(save(tmp_path / "a.png", strokes), values=f"{zero}1=water,2=land,3=egeria").added
    assert (added, are_right(fresh)) == (dict.fromkeys(CLASSES, 6), True)


@pytest.mark.parametrize("is_zipped", [True, False])
@pytest.mark.parametrize("table", ["labelmap.txt", "label_colors.txt"])
def test_an_export_is_read_with_its_own_table_of_colours(tmp_path, fresh, is_zipped, table):
    export, labels = tmp_path / "export", ["water", "land", "Egeria densa", "background"]
    classes = np.where(np.arange(96)[:, None] < 32, 3, layout())
    save(export / ("SegmentationClass" if table == "labelmap.txt" else "defaultannot") / "a.png", COLOURS[classes])
    save(export / "SegmentationObject" / "a.png", COLOURS[classes[:, ::-1]])
    line = "{0}:{1},{2},{3}::" if table == "labelmap.txt" else "{1} {2} {3} {0}"
    lines = (line.format(label, *colour) for label, colour in zip(labels, COLOURS, strict=True))
    (export / table).write_text("\n".join(["# label:color_rgb:parts:actions", *lines]))
    path = shutil.make_archive(export, "zip", export) if is_zipped else export
    assert fresh.import_labels(path, values="Egeria densa=egeria").added == dict.fromkeys(CLASSES, 12)
    assert are_right(fresh)


def test_a_zip_of_masks_is_named_in_errors_and_unpacked_nowhere_else(tmp_path, fresh):
    with zipfile.ZipFile(tmp_path / "m.zip", "w") as archive:
        archive.write(save(tmp_path / "small.png", layout(8, 8)), "../a.png")
    with pytest.raises(InputError, match=r"m\.zip.a\.png: is 8 x 8"):
        fresh.import_labels(tmp_path / "m.zip", values="codes")


def test_a_mirrored_mask_is_refused_unless_the_user_insists(tmp_path, project):
    mask, before = save(tmp_path / "a.png", layout()[:, ::-1].copy()), project.labels
    with pytest.raises(InputError, match="mirrored, since it fits the project's labels"):
        project.import_labels(mask, values="codes")
    assert project.labels == before
    assert project.import_labels(mask, values="codes", aligned=True).added
