import numpy as np
import pytest

from egeria_al import EgeriaError, EgeriaWarning, Project
from egeria_al.experiments.expert import Expert
from scenes import CLASSES, layout, paint, scene, taught, write


def test_labels_skips_and_undo(tmp_path, image):
    project = Project.create(tmp_path / "p", [image], CLASSES)
    first, second = project.query(2)
    project.label(first, "water")
    project.label(first, " LAND")
    project.skip(first)
    project.skip(second)
    assert [(label.tile, label.name) for label in Project.open(project.folder).labels] == [(first, "land")]
    assert not {first, second} & set(project.query(100))
    assert [project.undo() for _ in range(3)] == [[second], [first], [first]]
    assert [label.name for label in project.labels] == ["water"]
    assert (project.undo(), project.undo(), project.labels) == ([first], [], [])


def test_the_loop_starts_from_nothing_and_runs_dry(tmp_path, image):
    project = Project.create(tmp_path / "p", [image], CLASSES)
    expert = Expert(project, {image: layout()})
    for count in range(1, 6):
        expert.label_until(count)
    assert {label.name for label in project.labels} == set(CLASSES)
    expert.label_until(1000)
    assert (len(project.labels), project.query(5)) == (54, [])


def test_one_label_a_class_on_identical_tiles(tmp_path):
    image = write(tmp_path / "a.tif", np.full((3, 8, 8), 99, np.uint8))
    project = Project.create(tmp_path / "p", [image], ["b", "a"], tile_size=4)
    for tile, name in zip(project.query(2), "ab", strict=True):
        project.label(tile, name)
    assert project.train().classes == ["b", "a"]
    assert project.train().classify(image).to_pixels().max() <= 1


def test_collars_are_not_asked_about_but_can_be_labelled(tmp_path):
    image = write(tmp_path / "a.tif", scene() * (np.arange(96) >= 32)[:, None])
    project = Project.create(tmp_path / "p", [image], CLASSES[:2])
    assert min(tile.window.row_off for tile in project.query(100)) == 32
    project.label(project.tile_at(image, 0, 0), "water")
    project.label(project.tile_at(image, 60, 60), "land")
    assert np.array_equal(project.train().classify(image).to_pixels()[:, 0] == 255, np.arange(96) < 32)


def test_pointing_and_asking_for_more(project, image):
    from scenes import lonlat

    tile = project.tile_at_lonlat(*lonlat(115, 50))
    assert tile == project.tile_at(image, 115, 50)
    assert min(other.window.col_off for other in project.query(4, like=tile)) >= 96
    with pytest.raises(EgeriaError, match="Longitude comes first"):
        project.tile_at_lonlat(38, -80)
    with pytest.raises(EgeriaError, match="outside"):
        project.tile_at(image, -1, 0)


def test_a_new_flight_is_noticed_and_asked_about_first(tmp_path):
    classes = layout(288, 288)
    first = write(tmp_path / "a.tif", paint(classes))
    project = Project.create(tmp_path / "p", [first], CLASSES)
    Expert(project, {first: classes}).label_until(30)
    with pytest.warns(EgeriaWarning) as said:
        project.add(
            [write(tmp_path / "same.tif", paint(classes, 1)), write(tmp_path / "dusk.tif", paint(classes)[::-1] // 2)],
            "survey-1",
        )
    assert [str(w.message).split(": ")[0] for w in said if "unlike anything" in str(w.message)] == [
        str(tmp_path / "dusk.tif")
    ]
    asked = [tile.image.name for tile in project.query(10)]
    assert (asked.count("a.tif"), asked.count("dusk.tif") >= 3) == (0, True)
    with pytest.warns(EgeriaWarning, match="100% of it is unlike anything labelled"):
        project.train().classify(tmp_path / "dusk.tif").write(tmp_path / "map.tif")


def test_review_finds_slips_and_status_says_when_to_stop(tmp_path):
    classes = layout(288, 288)
    image = write(tmp_path / "a.tif", paint(classes))
    project = Project.create(tmp_path / "p", [image], CLASSES)
    assert "no example yet of water, land, egeria" in project.status().verdict
    Expert(project, {image: classes}).label_until(100)
    assert (project.status().is_settled, project.status().changed_share) == (True, 0)
    for x, y in np.ndindex(6, 6):
        project.label(project.tile_at(image, 48 * x + 20, 48 * y + 40), CLASSES[x // 2])
    slips = [project.tile_at(image, 40, y) for y in (20, 140, 260)]
    for tile in slips:
        project.label(tile, "land")
    assert {label.tile for label in project.review(3)} == set(slips)
    assert np.mean(project.train().classify(image).to_pixels() == classes) > 0.99
    project.label(slips[0], "land")
    assert slips[0] not in {label.tile for label in project.review(100)}


@pytest.mark.parametrize("pruner", ["lvfd", "drep", "none"])
def test_the_pruner_is_the_users_choice(tmp_path, image, pruner):
    model = taught(tmp_path / "p", image, pruner=pruner).train()
    assert list(model.committees) == CLASSES
    assert (model.n_trees == 100) if pruner == "none" else (model.n_trees <= 25)


@pytest.mark.parametrize("pruner", ["lvfd", "drep", "random"])
def test_the_budget_of_trees_is_kept_and_a_trial_stores_nothing(tmp_path, image, pruner):
    project = taught(tmp_path / "p", image, pruner=pruner, trees=6)
    stored = project.train()
    assert max(map(len, stored.committees.values())) <= stored.n_trees <= 6
    assert project.train(trees=3).n_trees <= 3
    assert Project.open(project.folder).current_model().id == stored.id
    project.configure(trees=2)
    assert project.current_model().n_trees == 2
    for wrong in (1, 101, 2.5):
        with pytest.raises(EgeriaError, match="from 2 to 100"):
            project.configure(trees=wrong)
