"""A session's logic, with no screen."""

import asyncio
from contextlib import closing
from unittest.mock import Mock

import pytest

from egeria_al import EgeriaError, Project
from egeria_al.learning.learner import ThreadedLearner
from egeria_al.learning.queries import QuerySelector
from egeria_al.learning.session import Mode, Session

WATER, LAND, EGERIA = range(3)


class Notes:
    """A view that only takes note."""

    def __init__(self):
        self.messages = []
        self.has_learned = asyncio.Event()

    def say(self, message, is_warning=False):
        self.messages.append(message)

    def learned(self, has_new_question):
        self.has_learned.set()


@pytest.fixture
def start(project):
    with closing(ThreadedLearner(project.folder)) as learner:

        def started(mode=Mode.LABEL, **options):
            session = Session(project._workspace, None if mode is Mode.AUDIT else learner, mode, **options)
            session.start(view := Notes())
            return session, view

        yield started


def test_answers_are_stored_and_undone_in_order(project, start):
    session, view = start()
    asked = []
    for code in (EGERIA, None, WATER):
        asked.append(session.current)
        assert session.answer(session.current, code)
    waiting = session.current
    assert (len({*asked, waiting}), len(project.labels), project.status().skips) == (4, 14, 1)
    for question in reversed(asked):
        assert session.undo()
        assert session.current == question
    assert (session.undo(), view.messages[-1], len(project.labels)) == (False, "Nothing to undo in this session.", 12)
    assert session.queue.upcoming() == [*asked[1:], waiting]


def test_undo_leaves_another_processes_label_alone(project, image, start):
    session, _ = start(first=[project.tile_at(image, 20, 20)])
    session.answer(session.current, WATER)
    Project.open(project.folder).label(project.tile_at(image, 70, 20), "land")
    session.undo()
    assert [label.name for label in project.labels[12:]] == ["land"]


def test_an_answer_elsewhere_keeps_the_question_and_is_pointed(project, image, start):
    session, _ = start(first=[project.tile_at(image, 20, 20)])
    question = session.current
    session.answer(session.question_of(project.tile_at(image, 70, 20)), LAND, is_pointed=True)
    assert project.labels[-1].pointed
    session.undo(asks_again=False)
    assert (session.current, len(project.labels)) == (question, 12)


@pytest.mark.parametrize(("method", "message"), [("record", "NOT stored: full"), ("undo", "NOT undone: full")])
def test_what_cannot_be_stored_changes_nothing(project, start, monkeypatch, method, message):
    session, view = start()
    failing = Mock(wraps=getattr(project._workspace.log, method))
    monkeypatch.setattr(project._workspace.log, method, failing)
    session.answer(session.current, WATER)
    question = session.current
    failing.side_effect = EgeriaError("full")
    assert not (session.undo() if method == "undo" else session.answer(question, LAND))
    assert (session.current, session.answers_given, view.messages[-1]) == (question, 1, message)


def test_a_review_ends_in_labelling(project, image, start):
    slip = project.tile_at(image, 24, 40)
    project.label(slip, "egeria")
    session, view = start(Mode.REVIEW, review_size=2)
    assert asyncio.run(session.review())
    assert (session.current.window, view.messages[-1].startswith("Labelled egeria")) == (slip.window, True)
    session.answer(session.current, WATER)
    assert session.mode is Mode.REVIEW
    session.answer(session.current, None)
    assert (session.mode, "last doubtful label" in view.messages[-1]) == (Mode.LABEL, True)
    assert project.status().labels == {"water": 5, "land": 4, "egeria": 4}


def test_an_audit_asks_its_points_and_no_others(project, start):
    points = project.audit(3)
    session, view = start(Mode.AUDIT, first=points)
    for point in points:
        assert session.current.point == point.id
        session.answer(session.current, LAND)
    assert (session.current, session.points_left, session.counts()) == (None, 0, {LAND: 3})
    assert "last point" in view.messages[-1]
    session.undo()
    assert (project.audit(3), len(project.labels)) == (points[-1:], 12)


def test_look_alikes_come_next(project, image, start):
    session, _ = start()
    example = project.tile_at(image, 120, 20)
    assert asyncio.run(session.ask_for_more(session.question_of(example), at_once=True))
    asked = [question.window for question in (session.current, *session.queue.upcoming())]
    assert asked == [tile.window for tile in project.query(like=example)]


def test_suggestions_follow_the_labels_until_every_tile_has_an_answer(project, start):
    async def story():
        session, view = start()
        learning = asyncio.create_task(session.keep_learning())
        await view.has_learned.wait()
        suggested = session.queue.upcoming()[0]
        session.answer(session.current, session.current.window.col_off // 48)
        assert (session.current, session.guess(suggested).code) == (suggested, suggested.window.col_off // 48)
        while session.current:
            session.answer(session.current, session.current.window.col_off // 48)
        assert (session.answers_given, view.messages[-1]) == (54 - 12, "Every tile has an answer. Press q to quit.")
        learning.cancel()

    asyncio.run(story())


def test_labelling_goes_on_when_learning_fails(project, start, monkeypatch):
    monkeypatch.setattr(QuerySelector, "like", Mock(side_effect=MemoryError("out of memory.")))
    session, view = start()
    assert not asyncio.run(session.ask_for_more(session.current, at_once=True))
    assert view.messages[-1] == "Learning failed: out of memory. Your labels are safe; go on."
    assert session.answer(session.current, WATER)


def test_the_session_says_when_tiles_go_finer_and_asks_about_those(project, image, start):
    project.configure(tile_size="auto")
    for tile in (label.tile for label in project.labels if label.name == "egeria"):
        project.label(tile, "land", also="egeria")
    session, view = start()

    async def until_finer():
        work = asyncio.gather(session.keep_learning(), session.keep_retraining())
        while not (session.queue.suggested and session.queue.suggested[0].window.width == 8):
            view.has_learned.clear()
            await asyncio.wait_for(view.has_learned.wait(), 120)
        work.cancel()

    asyncio.run(until_finer())
    assert view.messages[-1].startswith("Tiles are now 8 pixels")
