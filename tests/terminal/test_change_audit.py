"""An audit of change on the screen: one key a place, and more places when those run out."""

import asyncio
import threading
from dataclasses import replace
from unittest.mock import Mock

import pytest

from egeria_al import EgeriaError, Project, audit_in_terminal
from egeria_al.learning.session import Mode, Session
from egeria_al.terminal import drawing, launch
from egeria_al.terminal.app import LabelApp
from egeria_al.terminal.graphics import Graphics
from pilot import drive
from scenes import COLOURS
from seasons import two_flights

WATER, LAND, EGERIA = range(3)
OPEN = "open"


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    with two_flights(tmp_path_factory.mktemp("flights")) as project:
        return project.folder, project.audit_change("june", "september", 40)


@pytest.fixture
def pairs(drawn):
    return drawn[1]


@pytest.fixture
def project(drawn, tmp_path):
    with Project.open(drawn[0]) as original:
        original._workspace.copy_to(tmp_path / "copy")
    with Project.open(tmp_path / "copy") as copy:
        yield copy


def stored(project, *pairs):
    codes = {point.id: point.code if point.is_answered else OPEN for point in project._workspace.audits.points()}
    return [(codes[pair.before.id], codes[pair.after.id]) for pair in pairs]


def halves(app):
    picture = drawing.question_montage(app.session.imagery, app.subject, (80, 80), -2, drawing.DisplayOptions()).rgb
    return picture[:, :39], picture[:, 41:]


def yellow(app):
    return [bool((half == drawing.MARK).all(axis=2).any()) for half in halves(app)]


def test_the_usual_places_take_one_key_and_one_undo(project, pairs):
    cleared = next(pair for pair in pairs if 104 < pair.after.x < 136 and 8 < pair.after.y < 40)
    places = [cleared, *[pair for pair in pairs if pair != cleared][:4]]

    async def story(person, app):
        await person.looks()
        assert [half[10, 10] for half in halves(app)] == [pytest.approx(COLOURS[code], abs=15) for code in (2, 0)]
        assert yellow(app) == [True, True]
        assert "Left: june\nRight: september" in person.reads("progress")
        assert "x egeria, then water\na water, then egeria" in person.reads("progress")
        await person.presses("m", "g")
        assert (app.map, "guess" in person.reads("message")) == (None, False)
        await person.presses("x", "a", "2", "space")
        assert stored(project, *places) == [(EGERIA, WATER), (WATER, EGERIA), (LAND, LAND), (None, None), (OPEN, OPEN)]
        await person.presses("u", "u")
        assert stored(project, *places[1:3]) == [(WATER, EGERIA), (OPEN, OPEN)]
        assert (app.subject.point, app.session.answers_given) == (places[2].after.id, 4)

    drive(project, story, mode=Mode.AUDIT, first=places)


def test_any_other_pair_is_given_date_by_date_and_stored_together(project, pairs):
    async def story(person, app):
        await person.presses(",")
        assert yellow(app) == [True, False]
        await person.presses("3", "+", "z")
        assert (yellow(app), stored(project, pairs[0])) == ([False, True], [(OPEN, OPEN)])
        await person.presses("2", ",", "space", "1", ",", "1", "escape", "2", ",", "1", "u")
        assert stored(project, *pairs[:4]) == [(EGERIA, LAND), (None, WATER), (LAND, LAND), (OPEN, OPEN)]
        await person.presses("u", "u")
        assert stored(project, *pairs[:2]) == [(EGERIA, LAND), (OPEN, OPEN)]

    drive(project, story, mode=Mode.AUDIT, first=pairs[:4])


def test_a_date_that_has_its_answer_is_neither_asked_nor_shown_nor_changed(project, pairs):
    for point in (pairs[0].before, pairs[1].after, pairs[2].before, pairs[3].before, pairs[3].after):
        project.answer(point, "land")

    async def story(person, app):
        await person.looks()
        assert (yellow(app), "RIGHT only" in person.reads("progress")) == ([False, True], True)
        assert "land" not in person.reads("progress") + person.reads("message") + person.reads("heading")
        await person.presses("3", "u")
        assert stored(project, pairs[0]) == [(LAND, OPEN)]
        await person.presses("1", "x", ",", "3", "1")
        assert stored(project, *pairs[:3]) == [(LAND, WATER), (EGERIA, LAND), (LAND, WATER)]
        assert app.subject is None

    drive(project, story, mode=Mode.AUDIT, first=[*pairs[:4], pairs[0]])


def test_a_date_that_the_pair_calls_answered_is_not_asked(project, pairs):
    session = Session(project._workspace, None, Mode.AUDIT, first=[replace(pairs[0], answered=(pairs[0].after,))])
    assert session.queue.upcoming()[0].date_points == (pairs[0].before.id, None)


def test_a_change_is_not_taken_for_a_place_that_was_not_seen(project, pairs):
    async def story(person, app):
        await person.looks()
        app.guard.picture_pending()
        await person.pilot.press("x")
        assert (stored(project, pairs[0]), "Press it again" in person.reads("message")) == ([(OPEN, OPEN)], True)

    drive(project, story, mode=Mode.AUDIT, first=pairs[:1])


def test_with_36_classes_capitals_are_classes_and_the_changes_are_still_stated(project, pairs):
    for number in range(33):
        project.add_class(f"a plant with a long name {number}")
    project.configure(target="a plant with a long name 5")

    async def story(person, app):
        await person.presses("X", "x", ",", "A", "Z")
        assert stored(project, *pairs[:3]) == [(33, 33), (8, WATER), (10, 35)]
        panel = app.query_one("#progress")
        assert "x a plant with a long name 5, then water" in " ".join(person.reads("progress").split())
        assert panel.size.height == person.reads("progress").count("\n") + 1
        await person.pilot.press("?", "1")
        assert "Z a plant with a long" in person.reads("help")
        await person.pilot.press("1")
        await person.presses("2")
        assert stored(project, pairs[3]) == [(LAND, LAND)]

    drive(project, story, mode=Mode.AUDIT, first=pairs[:4])


def test_more_places_follow_until_the_audit_is_finished_and_undo_crosses_back(project, pairs):
    many = "\n".join(f"site {number}: fell" for number in range(40))
    more = Mock(
        side_effect=[(pairs[:2], f"[bold]north[/]\x1b: open\n{many}"), ([], "north: fell"), ([], "north: grew")]
    )

    async def story(person, app):
        await person.presses("1")
        await person.looks()
        assert "[bold]north[/] : open\nsite 0: fell" in person.reads("progress")
        assert " more lines\n" in person.reads("progress")
        await person.presses("u")
        assert (app.subject.point, app.session.points_left) == (pairs[0].after.id, 2)
        await person.presses("2", "x")
        await person.until(lambda: "north: fell" in person.reads("outcome"))
        assert person.reads("message") == "The audit is finished. Press q to see the figures, or u to go back."
        assert app.query_one("#outcome").display
        await person.pilot.press("u")
        await person.presses("a")
        await person.until(lambda: "north: grew" in person.reads("outcome"))
        assert stored(project, *pairs[:2]) == [(LAND, LAND), (WATER, EGERIA)]

    drive(project, story, mode=Mode.AUDIT, first=pairs[:1], more=more)


def test_a_failed_check_loses_nothing_and_can_be_tried_again(project, pairs):
    more = Mock(side_effect=[EgeriaError("disk full"), (pairs[1:2], "")])

    async def story(person, app):
        await person.presses("1")
        await person.until(lambda: "disk full" in person.reads("outcome"))
        assert "finished" not in person.reads("outcome") + person.reads("message")
        await person.pilot.press("enter")
        await person.presses("u")
        assert stored(project, pairs[0]) == [(OPEN, OPEN)]

    drive(project, story, mode=Mode.AUDIT, first=pairs[:1], more=more)


def test_keys_work_while_the_check_holds_the_database_and_quitting_waits_for_it(project, pairs, monkeypatch):
    is_busy, may_end, log = threading.Event(), threading.Event(), []

    def more():
        with project._workspace.database.transaction():
            is_busy.set()
            log.append(may_end.wait(20))
        return pairs[1:2], ""

    async def story(pilot):
        while not pilot.app.guard.shows(asyncio.get_running_loop().time()):
            await asyncio.sleep(0.01)
        await pilot.press("1")
        await asyncio.to_thread(is_busy.wait)
        await pilot.resize_terminal(90, 30)
        log.append("Computing" in str(pilot.app.query_one("#outcome").content))
        await pilot.press("2", "u", "q")

    def run(app):
        super(LabelApp, app).run(headless=True, auto_pilot=story)
        threading.Timer(0.3, may_end.set).start()

    monkeypatch.setattr(LabelApp, "run", run)
    monkeypatch.setattr(launch, "has_terminal", lambda: True)
    monkeypatch.setattr(launch, "detect", lambda _: Graphics())
    assert audit_in_terminal(project, pairs[:1], more=more).answers == 0
    assert (log, stored(project, *pairs[:2])) == ([True, True], [(OPEN, OPEN)] * 2)


def test_an_audit_without_places_begins_with_the_check(project, pairs):
    async def story(person, app):
        await person.presses("3")
        assert stored(project, pairs[0]) == [(EGERIA, EGERIA)]

    with project.session(more=Mock()) as session:
        assert session.mode is Mode.AUDIT
    drive(project, story, mode=Mode.AUDIT, more=lambda: (pairs[:2], ""))
