"""Tiles that go finer for a small target."""

from contextlib import closing
from unittest.mock import Mock

import numpy as np
import pytest

from egeria_al import EgeriaWarning, Project
from egeria_al.experiments.expert import Expert
from egeria_al.learning import tile_size
from egeria_al.learning.learner import ThreadedLearner
from scenes import CLASSES, expecting, layout, paint, write

SIDE = 256
NEWS = "Tiles are now 8 pixels, and every label is kept: egeria was the second class in"


def specks():
    """Water with egeria in squares of 9 pixels, beside land."""
    classes = (layout(SIDE, SIDE) == 1).astype(np.uint8)
    for x, y in np.random.default_rng(0).integers(SIDE - 9, size=(60, 2)):
        classes[y : y + 9, x : x + 9] = 2
    return classes


@pytest.fixture
def image(tmp_path):
    return write(tmp_path / "a.tif", paint(specks()))


def told(folder, image, size="auto", lesser=9, larger=3):
    """A project whose answers name egeria so many times as the lesser class, and as the larger."""
    project = Project.create(folder, [image], CLASSES, size)
    for i in range(lesser + larger):
        names = ("water", "egeria") if i < lesser else ("egeria", "water")
        project.label(project.tile_at(image, 16 * i, 0), names[0], also=names[1])
    return project


def side(project):
    return project.query(1)[0].window.width


@expecting("Tiles are now", "No label yet for egeria")
def test_a_target_that_never_fills_a_tile_is_mapped_once_they_go_finer(tmp_path, image):
    classes, scores = specks(), {}
    shares = (classes == 2).reshape(16, 16, 16, 16).mean(axis=(1, 3))
    for size in (16, "auto"):
        project = Project.create(tmp_path / str(size), [image], CLASSES, size)
        for row, col in np.argwhere((shares > 0.2) & (shares < 0.4))[:3]:
            project.label(
                project.tile_at(image, 16 * col, 16 * row), CLASSES[layout(16, 16)[0, col] % 2], also="egeria"
            )
        expert = Expert(project, {image: classes}, mixed=True)
        expert.label_until(80)
        scores[size] = expert.f1(project.train())["egeria"]
        assert sum(project.status().labels.values()) == 80
    assert scores["auto"] > max(scores[16] + 0.1, 0.7)


def test_it_says_so_keeps_every_label_and_waits_for_new_answers_before_the_next_step(tmp_path, image):
    project = told(tmp_path / "p", image)
    labels = project.labels
    with pytest.warns(EgeriaWarning, match=f"{NEWS} 9 of the 12"):
        assert side(project) == 8
    reopened = Project.open(project.folder)
    assert (side(reopened), reopened.labels, reopened.has_auto_tile_size) == (8, labels, True)
    assert len(list(project.folder.glob("cache/tiles/*"))) == 1


@pytest.mark.parametrize(
    "answers", [{"size": 16}, {"lesser": 6, "larger": 6}, {"lesser": 5, "larger": 2}, {"lesser": 2, "larger": 0}]
)
def test_a_given_size_or_too_little_evidence_changes_nothing(tmp_path, image, answers):
    assert side(told(tmp_path / "p", image, **answers)) == 16


def test_a_size_that_is_set_later_ends_it_and_auto_resumes_it(tmp_path, image):
    project = told(tmp_path / "p", image)
    assert side(Project.open(project.folder, read_only=True)) == 16
    project.configure(tile_size=16)
    assert (side(project), project.has_auto_tile_size) == (16, False)
    project.configure(tile_size="auto")
    with pytest.warns(EgeriaWarning, match=NEWS):
        assert side(project) == 8


@expecting("unchecked", "unlike anything")
@pytest.mark.parametrize("step", ["audit", "second survey"])
def test_maps_that_figures_rest_on_keep_their_tiles(tmp_path, image, step):
    project = told(tmp_path / "p", image)
    project.label(project.tile_at(image, 128, 128), "land")
    if step == "audit":
        project.audit(20)
    else:
        (later,) = project.add(write(tmp_path / "b.tif", paint(specks(), 1)), "september")
        project.label(project.tile_at(later, 128, 128), "land")
    assert side(project) == 16


def test_a_full_disk_is_told_once_and_labelling_goes_on(tmp_path, image, monkeypatch):
    project = told(tmp_path / "p", image)
    monkeypatch.setattr(tile_size, "cache_features_for", Mock(side_effect=OSError("No space left")))
    with pytest.warns(EgeriaWarning, match="No space left.*tile_size='auto'"):
        assert side(project) == 16
    assert side(project) == 16


def test_the_learner_goes_finer_behind_the_screen(tmp_path, image):
    with closing(ThreadedLearner(told(tmp_path / "p", image).folder)) as learner:
        assert learner.suggest("survey-1", "disagreement", []).result().places[0][1].width == 16
        assert NEWS in learner.refine().result()
        assert learner.suggest("survey-1", "disagreement", []).result().places[0][1].width == 8
        assert learner.refine().result() is None


def test_the_command_and_python_default_to_auto(egeria, tmp_path, image):
    assert "The tiles get smaller" in egeria("init", "a", image, "--classes", ",".join(CLASSES)).out
    assert Project.open(tmp_path / "a").has_auto_tile_size
    assert Project.create(tmp_path / "b", [image], CLASSES).has_auto_tile_size


@pytest.mark.parametrize(("size", "fits", "too_small"), [(16, 0.3, 0.6), (8, 0.6, 0.9)])
def test_looking_after_every_answer_seldom_takes_a_step_by_chance(size, fits, too_small):
    def share_that_steps(chance):
        lesser = np.cumsum(np.random.default_rng(0).random((300, 200)) < chance, axis=1).tolist()
        steps = [any(tile_size.shows_small_patches(k, n - k, size) for n, k in enumerate(run, 1)) for run in lesser]
        return np.mean(steps)

    assert share_that_steps(fits) < 0.07
    assert share_that_steps(too_small) > 0.95
