"""The screen under Textual's pilot."""

import time
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image

from egeria_al import EgeriaError
from egeria_al.learning.queries import QuerySelector
from egeria_al.learning.session import Mode, Session
from egeria_al.terminal import drawing
from egeria_al.terminal.display import WHERE_IS_THE_CURSOR
from egeria_al.terminal.graphics import half_blocks
from pilot import drive
from scenes import scene, taught, write


def test_keys_label_skip_and_undo(project):
    async def story(person, app):
        first = app.subject
        await person.presses("3", "space", "1")
        assert (project.status().labels, project.status().skips) == ({"water": 5, "land": 4, "egeria": 5}, 1)
        assert "5" in person.reads("classes")
        await person.presses("u", "u", "u", "u")
        assert (app.subject, len(project.labels), person.reads("message")) == (
            first,
            12,
            "Nothing to undo in this session.",
        )

    drive(project, story)


def test_textuals_private_driver_still_takes_codes(project, monkeypatch):
    written = []
    monkeypatch.setattr("textual.drivers.headless_driver.HeadlessDriver.write", lambda _, codes: written.append(codes))

    async def story(person, app):
        assert WHERE_IS_THE_CURSOR in written

    drive(project, story)


def test_a_key_before_the_picture_labels_nothing(project, monkeypatch):
    draw = drawing.question_picture
    monkeypatch.setattr(drawing, "question_picture", lambda *arguments: time.sleep(2) or draw(*arguments))

    async def story(person, app):
        await person.pilot.press("1")
        assert (len(project.labels), "Press it again" in person.reads("message")) == (12, True)

    drive(project, story)


def test_a_class_added_on_the_spot(project):
    async def story(person, app):
        await person.presses("n")
        await person.pilot.press(*"[b]q1", "enter")
        await person.presses("4")
        assert (project.labels[-1].name, len(project.labels)) == ("[b]q1", 13)
        assert "[b]q1" in person.reads("classes")

    drive(project, story)


def test_the_guess_is_hidden_until_asked_for_and_progress_is_shown(project):
    async def story(person, app):
        await person.until(
            lambda: "Learned from" in person.reads("progress") and "Keep going" in person.reads("progress")
        )
        assert person.reads("message") == ""
        assert "33%" in person.reads("classes")
        await person.presses("g")
        assert project.classes[app.subject.window.col_off // 48] in person.reads("message")

    drive(project, story)


def test_any_tile_can_be_labelled_on_the_map(project, image):
    async def story(person, app):
        await person.until(lambda: app.session.suggestions)
        await person.presses("m")
        await person.until(lambda: app._map_codes)
        assert set(np.unique(app._map_codes[2])) >= {0, 1, 2}
        await person.pilot.click("#picture", offset=(26, 11))
        await person.presses("right", "+", "3")
        assert project.labels[-1].tile.window[:2] in [(80, 32), (80, 48)]
        await person.presses("l")
        await person.until(lambda: app.map is None)
        assert 48 <= app.subject.window.col_off < 96

    drive(project, story)


def test_review_uses_the_same_screen(project, image):
    project.label(project.tile_at(image, 24, 40), "egeria")

    async def story(person, app):
        await person.until(lambda: "Labelled egeria" in person.reads("message"))
        await person.presses("1")
        assert project.status().labels["water"] == 5

    drive(project, story, mode=Mode.REVIEW)


def test_views(tmp_path, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    monkeypatch.setattr("egeria_al.terminal.frames._open", lambda path: False)
    project = taught(tmp_path / "p", write(tmp_path / "a.tif", np.vstack([scene(), scene()[1:2] + 9])))

    async def story(person, app):
        for key in "-cf+":
            await person.looks()
            before = app.frame.lines
            await person.presses(key)
            await person.until(lambda before=before: app.frame.lines != before)
        await person.presses("o")
        await person.until(lambda: "view.png" in person.reads("message"))
        assert Image.open(project.folder / "view.png").width == 1200
        await person.presses("?")
        await person.pilot.press("1")
        assert len(project.labels) == 12

    drive(project, story)


def test_labelling_goes_on_when_learning_fails(project, monkeypatch):
    monkeypatch.setattr(QuerySelector, "select", Mock(side_effect=MemoryError("out of memory")))

    async def story(person, app):
        await person.presses("1", "2")
        await person.until(lambda: "Learning failed: out of memory" in person.reads("message"))
        assert len(project.labels) == 14

    drive(project, story)


def test_a_label_that_cannot_be_stored_keeps_its_tile(project, monkeypatch):
    def full(*arguments):
        raise EgeriaError("disk is full")

    async def story(person, app):
        first = app.subject
        monkeypatch.setattr(project._workspace.log, "record", full)
        await person.presses("1")
        assert (app.subject, person.reads("message")) == (first, "NOT stored: disk is full")

    drive(project, story)


def test_the_tile_is_outlined_not_covered(project, image):
    session = Session(project._workspace, None)
    question = session.question_of(project.tile_at(image, 70, 40))
    view = drawing.View.around(question.image, question.window.centre, 1, (48, 48))
    rgba = drawing.backdrop(session.imagery, view, drawing.DisplayOptions())
    picture = drawing.question_picture(rgba, view, question.window, is_point=False)
    assert np.array_equal(picture[16:32, 16:32], scene()[:, 32:48, 64:80].transpose(1, 2, 0))
    assert (picture[15, 15:33] == drawing.MARK).all()


@pytest.mark.parametrize(
    ("colours", "codes"), [(1 << 24, "38;2;255;0;0;48;2;48;48;48"), (256, "38;5;196;48;5;236"), (16, "31;100")]
)
def test_half_blocks(colours, codes):
    assert half_blocks(np.array([[(255, 0, 0)], [(48, 48, 48)]], np.uint8), colours) == [f"\x1b[{codes}m▀\x1b[0m"]
