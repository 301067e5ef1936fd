"""What happens between two prunings."""

import numpy as np
import pytest

from egeria_al import Project
from egeria_al.experiments.expert import Expert
from egeria_al.learning import online as trainer
from egeria_al.model.scorer import GatedScorer
from egeria_al.store.labels import resolve_labels
from egeria_al.store.workspace import Workspace
from scenes import CLASSES, expecting, layout, paint, write

SIDE = 288


@pytest.fixture
def session(tmp_path):
    """A project that has just grown a bag on 20 labels."""
    classes = layout(SIDE, SIDE)
    image = write(tmp_path / "a.tif", paint(classes))
    with Project.create(tmp_path / "p", [image], CLASSES) as project:
        Expert(project, {image: classes}).label_until(20)
    with Project.open(tmp_path / "p") as project:
        project.query(1)
        yield project


def model_of(project):
    return project._selector.trainer.model


def state(project):
    """The next queries, and every tile's scores."""
    tiles = project.query(5)
    model = model_of(project)
    return tiles, model.scores(np.arange(len(model.pool))).tolist()


def answer(project, turn):
    """Any class, so that the trees have something to learn."""
    project.label(project.query(1)[0], CLASSES[turn % 3])


def test_a_few_labels_keep_the_committees_and_more_take_a_new_bag(session):
    first = model_of(session)
    for turn in range(9):
        answer(session, turn)
    session.query(1)
    assert model_of(session) is first
    X, names = session.training_data()
    assert [CLASSES[code] for code in first.scorer(X[20:].T).argmax(axis=0)] == names[20:]
    answer(session, 0)
    session.query(1)
    assert len(model_of(session).base.examples) == 30


def test_kept_scores_equal_fresh_ones_and_few_are_computed(session, monkeypatch):
    state(session)
    scored, score = [], GatedScorer.__call__
    monkeypatch.setattr(GatedScorer, "__call__", lambda self, X: scored.append(X.shape[1]) or score(self, X))
    for turn in range(6):
        session.undo() if turn % 3 == 2 else answer(session, turn)
        model = model_of(session)
        assert state(session)[1] == score(model.snapshot().scorer, model.pool.features).tolist()
    assert 0 < sum(scored) < 6 * len(model.pool) / 2


def test_undo_is_exact_across_a_new_bag(session):
    states = []
    for turn in range(13):
        states.append(state(session))
        session.skip(states[-1][0][0]) if turn == 4 else answer(session, turn)
    assert state(session) != states[-1]
    assert len(model_of(session).base.examples) == 30
    while states:
        session.undo()
        assert state(session) == states.pop()


def test_a_corrected_label_or_a_new_class_takes_a_new_bag(session):
    oldest = session.labels[0]
    session.label(oldest.tile, next(name for name in CLASSES if name != oldest.name))
    assert state(session) == state(Project.open(session.folder))
    session.add_class("reeds")
    session.label(session.query(1)[0], "reeds")
    session.query(1)
    assert len(model_of(session).scorer.codes) == 4


def test_train_does_not_depend_on_the_session(session):
    for turn in range(5):
        answer(session, turn)
    session.undo()
    session.query(1)
    assert session.train().id == Project.open(session.folder).train().id


def test_the_labels_followed_step_by_step_are_those_read_at_once(session):
    rng = np.random.default_rng(0)
    tiles = session.query(12)
    for _ in range(120):
        for step in rng.integers(6, size=rng.integers(1, 4)):
            tile, name = tiles[rng.integers(12)], CLASSES[rng.integers(3)]
            if step == 0:
                session.skip(tile)
            elif step == 1:
                session.label(tile, name)
            elif step == 2:
                session.label_stroke([tiles[i] for i in rng.integers(12, size=4)], name)
            elif step == 3:  # as a second screen does, whose own answer need not be the latest
                log = session._workspace.log
                log.undo(log.last_action - int(rng.integers(1, 4)))
            else:
                session.undo()
        followed, fresh = session._store.labels, resolve_labels(Workspace(session.folder, read_only=True))
        assert list(followed.answers.items()) == list(fresh.answers.items())
        assert (list(followed.trainable), followed.counts) == (list(fresh.trainable), fresh.counts)


@expecting("unchecked")
def test_a_later_flight_follows_new_labels_on_the_one_that_it_is_carried_from(session, tmp_path):
    first = session.labels[0].tile.image
    session.add(write(tmp_path / "b.tif", paint(layout(SIDE, SIDE), 1)), "september")
    before = state(session)
    for y in range(8, SIDE, 32):
        session.label(session.tile_at(first, 8, y), "egeria")
    assert before != state(session) == state(Project.open(session.folder))


def test_a_skip_counts_again_once_the_label_before_it_is_undone(session):
    (tile,) = session.query(1)
    session.label(tile, "water")
    label = session._workspace.log.last_action
    session.skip(tile)
    assert session.status().skips == 0
    session._workspace.log.undo(label)
    assert session.status().skips == 1


def test_many_labels_at_once_take_a_new_bag_even_behind_the_screen(session, monkeypatch):
    monkeypatch.setattr(trainer, "MOST_FOLLOWED", 3)
    for tile in session.query(4):
        session.label(tile, "water")
    assert len(session._selector.trainer.learn("survey-1", may_regrow=False).base.examples) == 24
