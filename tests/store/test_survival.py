import os
import shutil

import numpy as np
import pytest

from egeria_al import EgeriaError, EgeriaWarning, Project
from scenes import CLASSES, expecting, layout, scene, taught, write


def is_whole(project, labels=12):
    (image,) = project.surveys["survey-1"]
    right = np.mean(project.train().classify(image).to_pixels() == layout())
    return len(project.labels) == labels and right > 0.9 and len(project.query(2)) == 2


def test_moved_with_or_without_its_images(tmp_path, project):
    assert is_whole(Project.open(shutil.copytree(project.folder, tmp_path / "far" / "away")))
    for name in ("project", "images"):
        shutil.copytree(tmp_path / name, tmp_path / "other" / name, copy_function=shutil.copy)
    moved = Project.open(tmp_path / "other" / "project")
    assert moved.surveys["survey-1"] == [tmp_path / "other" / "images" / "a.tif"]
    assert is_whole(moved)


def test_a_renamed_image_is_found(project, image):
    image.rename(image.with_name("b.tif"))
    assert is_whole(Project.open(project.folder))


@expecting("is missing")
def test_a_moved_image_is_relinked(tmp_path, project, image, egeria):
    (tmp_path / "archive" / "2027").mkdir(parents=True)
    image.rename(tmp_path / "archive" / "2027" / "z.tif")
    assert "egeria images relink" in egeria("train", "--project", project.folder).err
    assert "Still lost: a.tif" in egeria("images", "relink", "images", "--project", project.folder, status=1).err
    egeria("images", "relink", "archive", "--project", project.folder)
    assert is_whole(Project.open(project.folder))


@expecting("replaces another image", "was replaced or edited")
def test_a_replaced_image_is_noticed_and_its_labels_wait(tmp_path, project, image):
    shutil.copy(image, tmp_path / "old.tif")
    write(image, scene()[:, :, ::-1])
    with pytest.warns(EgeriaWarning, match="was replaced"):
        reopened = Project.open(project.folder)
    shutil.rmtree(project.folder / "cache")
    with pytest.raises(EgeriaError, match="needs labels of two classes"):
        reopened.train()
    reopened.add([image])
    assert reopened.labels == []
    reopened.remove([image])
    reopened.add([tmp_path / "old.tif"])
    assert is_whole(reopened)


@pytest.mark.parametrize(
    "damage", [lambda f: f.unlink(), lambda f: f.write_bytes(b""), lambda f: f.write_bytes(f.read_bytes()[::-1])]
)
def test_a_damaged_cache_is_rebuilt(project, damage, egeria):
    before = egeria("report", "--json", "--project", project.folder).json
    for file in (*project.folder.glob("cache/*/*/*"), project.folder / "egeria.model"):
        damage(file)
    assert egeria("report", "--json", "--project", project.folder).json == before


@pytest.mark.parametrize("change", [{"tile_size": 8}, {"tile_size": "6m"}, {"recipe": "tile-only"}])
def test_other_tiles_or_features_keep_the_labels(project, change):
    labels, before = project.labels, project.train()
    project.configure(**change)
    assert project.settings["tile_size"] == {8: 8, "6m": 12, None: 16}[change.get("tile_size")]
    assert project.labels == labels
    assert is_whole(project)
    project.configure(tile_size=16, recipe="context")
    assert project.train().id == before.id


def test_class_codes_stay_fixed(tmp_path, project, image):
    project.add_class("reed")
    project.rename_class("egeria", "weed")
    project.merge_classes("land", "reed")
    assert project.classes == ["water", "weed", "reed"]
    model = project.train()
    assert model.classes == ["water", "land", "weed", "reed"]
    assert model.classify(image).to_pixels()[48, 24::48].tolist() == [0, 3, 2]
    assert list(model.classify(image).write(tmp_path / "map.tif").classes) == project.classes
    with pytest.raises(EgeriaError, match="is taken"):
        project.add_class("WATER")


def test_a_removed_image_takes_its_labels_along_and_brings_them_back(tmp_path, project, image):
    project.add([write(tmp_path / "b.tif", scene(seed=1))], "survey-1")
    project.remove(["a.tif"])
    assert project.labels == []
    project.add([image])
    assert len(project.labels) == 12


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"classes": ["a"]}, "two or more"),
        ({"classes": ["a", "A "]}, "two or more"),
        ({"classes": ["a", "b\x1b[31m"]}, "printable"),
        ({"classes": list(map(str, range(101)))}, "over the limit"),
        ({"tile_size": 3}, "from 4"),
        ({"tile_size": "big"}, "not a size"),
        ({"pruner": "x"}, "no pruner"),
        ({"recipe": "x"}, "no feature recipe"),
        ({"bands": "red,green"}, "has 3 bands"),
    ],
)
def test_a_refused_project_leaves_nothing(tmp_path, image, options, cause):
    with pytest.raises(EgeriaError, match=cause):
        Project.create(tmp_path / "p", [image], **{"classes": CLASSES} | options)
    assert not (tmp_path / "p").exists()


def test_new_pixels_are_never_cached_as_the_old_images(tmp_path, project, image):
    shutil.copy(image, tmp_path / "old.tif")
    before = project.train().id
    write(image, scene()[:, :, ::-1])
    shutil.rmtree(project.folder / "cache")
    project.label(project.tile_at(image, 20, 20), "water")
    with pytest.raises(EgeriaError, match="was replaced or edited"):
        project.train()
    project.undo()
    shutil.copy(tmp_path / "old.tif", image)
    assert Project.open(project.folder).train().id == before


def test_a_file_that_was_only_touched_rebuilds_its_cache(project, image):
    project.train()
    os.utime(image, (1, 1))
    shutil.rmtree(project.folder / "cache")
    project.label(project.tile_at(image, 20, 20), "water")
    assert is_whole(project, labels=13)


@pytest.mark.parametrize("copy", [Project.copy, lambda old, to: Project.open(shutil.copytree(old.folder, to))])
def test_a_copy_can_move_together_with_the_images(tmp_path, copy):
    original = taught(tmp_path / "home" / "project", write(tmp_path / "home" / "images" / "a.tif", scene()))
    copy(original, tmp_path / "home" / "trials" / "first").close()
    original.close()
    (tmp_path / "home").rename(tmp_path / "elsewhere")
    assert is_whole(Project.open(tmp_path / "elsewhere" / "trials" / "first"))


def test_damage_to_a_cached_maps_figures_is_not_believed(project, tmp_path):
    before = project.map(tmp_path / "first").classes
    (cached,) = (project.folder / "cache" / "maps").glob("*/*.tif")
    data = cached.read_bytes()
    digit = data.index(b"[[", data.index(b"EGERIA_TOTALS")) + 2
    cached.write_bytes(data[:digit] + (b"1" if data[digit : digit + 1] != b"1" else b"2") + data[digit + 1 :])
    assert project.map(tmp_path / "second").classes == before
