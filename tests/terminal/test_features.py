"""Each feature of the screen, through the installed command in a pseudo-terminal."""

import re

import numpy as np
import pytest

from scenes import CLASSES, expecting, layout, paint, scene, taught, write
from seasons import two_flights

pytest.importorskip("termios", reason="pseudo-terminals need POSIX")

from egeria_al import Project, Report
from pseudo_terminal import CURSOR_QUERY, Terminal

CURSOR = {CURSOR_QUERY: b"\x1b[1;1R"}
SIXEL = {b"\x1b[c": b"\x1b[?62;4c", **CURSOR}
ESCAPE, F2 = "\x1b", "\x1bOQ"


def labelling(project, *options, **settings):
    terminal = Terminal("label", "--project", project.folder, *options, **settings)
    terminal.wait_for_picture()
    return terminal


def picture(terminal):
    """The upper halves of the half blocks, as red, green and blue."""
    rows = terminal.screen.buffer
    return np.array([[list(bytes.fromhex(rows[y][x].fg)) for x in range(53)] for y in range(22)])


def send(terminal, keys, expected):
    terminal.idle(0.2)
    terminal.process.send(keys)
    terminal.wait_for(expected)


@expecting("unlike anything labelled")
def test_detail_surroundings_scale_and_another_date_fit_80_by_24(tmp_path):
    with labelling(two_flights(tmp_path), "--pixel", "120,24") as terminal:
        terminal.wait_for("Bars: 5 m, 20 m")
        is_marked = (picture(terminal) == (255, 255, 0)).all(axis=2)
        assert np.ptp(np.flatnonzero(is_marked[:, :29].any(axis=0))) == 17
        assert 2 < np.ptp(np.flatnonzero(is_marked[:, 29:].any(axis=0))) < 6
        terminal.press("d")
        terminal.wait_for("Left: june")
        then, now = picture(terminal)[6, [12, 40]]
        assert (then[1] > then[2], now[1] > now[2]) == (True, False)  # weed, then water


def test_dark_water_is_opened_up_and_the_choice_is_remembered(tmp_path):
    project = taught(tmp_path / "p", write(tmp_path / "a.tif", scene() // 5 + 1), collar="none")
    with labelling(project, "--pixel", "24,24") as terminal:
        usual = picture(terminal)[11, 14]
        terminal.press("c")
        terminal.press("c")
        plain = picture(terminal)[11, 14]
        assert (usual.mean() > 3 * plain.mean(), usual.argsort().tolist()) == (True, [0, 1, 2])
    with labelling(project, "--pixel", "24,24") as terminal:
        assert picture(terminal)[11, 14].tolist() == plain.tolist()


def test_a_mixed_answer_takes_one_key_more(project):
    with labelling(project, "--labeller", "ana") as terminal:
        for prefix in ("@", F2, ",2"):
            send(terminal, prefix, "Some land")
            terminal.press("1")
            terminal.wait_for("Stored: water, some land")
        send(terminal, "#", "Some egeria")
        terminal.process.send(ESCAPE)
        terminal.wait(lambda: "Some egeria" not in terminal.text, "cancelling")
        terminal.press("2")
    given = [(label.name, label.also, label.labeller) for label in project.labels[12:]]
    assert given == [*[("water", "land", "ana")] * 3, ("land", None, "ana")]


@pytest.fixture
def wrong_patch(tmp_path):
    """Ten tiles by ten of weed-coloured water, in the water, which the map takes for weed."""
    classes = np.zeros((320, 480), int)
    classes[:96, :144] = layout()
    classes[128:288, 256:416] = 2
    return taught(tmp_path / "p", write(tmp_path / "a.tif", paint(classes)))


def in_patch(project):
    return sum(
        label.brushed and 256 <= label.tile.window.col_off < 416 and 128 <= label.tile.window.row_off < 288
        for label in project.labels
    )


@pytest.mark.parametrize("way", ["drag", "brush", "patch"])
def test_a_wrong_patch_of_100_tiles_is_corrected_and_one_undo_takes_it_back(wrong_patch, way):
    with labelling(wrong_patch, "--pixel", "328,200") as terminal:
        terminal.wait_for("Learned from")
        terminal.press("m")
        if way == "drag":
            terminal.drag((28, 9), (45, 17))
        elif way == "brush":
            for key in "bbb":
                terminal.press(key)
        else:
            while "100 tiles" not in terminal.text:
                terminal.process.send("w")
                terminal.idle(0.3)
        terminal.wait_for("100 tiles")
        terminal.idle(0.3)
        terminal.press("1")
        terminal.wait_for("Stored: 100 tiles as water")
        assert (in_patch(wrong_patch), wrong_patch.status().labels["water"]) == (100, 14)
        send(terminal, "u", "Your last stroke is undone")
    assert len(wrong_patch.labels) == 12


def test_going_to_a_zone_and_making_a_hand_edit_there(tmp_path):
    project = two_flights(tmp_path)
    with labelling(project, "--survey", "june") as terminal:
        terminal.press("m")
        send(terminal, "j", "Go to a site")
        send(terminal, "untouched\r", "at 120, 72")
        terminal.wait_for("Site: untouched")
        for key in "eb ":
            terminal.press(key)
        terminal.wait_for("a hand edit of 9 tiles as not surveyed")
        assert Report(project, "june").not_surveyed_hectares == pytest.approx(48 * 48 * 0.25 / 10_000, rel=0.01)
        send(terminal, "u", "Your last hand edit is undone")
    assert (project.edits, len(project.labels)) == ([], 12)


def test_a_newcomer_is_guided_and_takes_back_a_class_made_in_error(tmp_path, image):
    project = Project.create(tmp_path / "p", [image], CLASSES)
    with labelling(project) as terminal:
        terminal.wait_for("Press m to")
        send(terminal, "n", "Name a class")
        send(terminal, "watr\r", "Added watr")
        send(terminal, "u", "Your last new class is undone")
        terminal.press("m")
        for key, column in zip("123", (8, 26, 44), strict=True):
            terminal.wait(lambda key=key: re.search(rf"press.{{0,90}}{key}\.", terminal.text, re.DOTALL), "guide")
            terminal.drag((column, 11), (column, 11))
            terminal.press(key)
        terminal.wait_for("Every class has an example")
    assert project.classes == [label.name for label in project.labels if label.pointed] == CLASSES


def test_a_disagreement_is_shown_and_settled(project, image):
    project.labeller = "ben"
    project.label(project.tile_at(image, 8, 8), "land")
    with Terminal("labels", "review", "--labeller", "ana", "--project", project.folder) as terminal:
        terminal.wait_for("ben land. Your answer decides")
        terminal.idle(0.5)
        terminal.press("1")
    assert (project.status().disputed, project.status().seen_by_several, project.labels[-1].name) == (0, 1, "water")


def test_a_slowly_repeating_key_answers_once(project):
    with labelling(project) as terminal:
        for pause in (0.3, 0.6, *[0.18] * 14):
            terminal.idle(pause)
            terminal.process.send("1")
        terminal.wait_for("A held key answers once")
    assert len(project.labels) in (13, 14, 15)  # a busy machine can break the beat


def test_a_sixel_picture_fits_xterm_and_follows_the_font(project):
    with labelling(project, replies=SIXEL, size=(200, 70), TERM="xterm", COLORTERM="") as terminal:
        assert re.search(rb'q"1;1;1000;996', terminal.output)
        assert b"38;2;0;114;178" in terminal.output  # the legend's water, as exact as the picture's
        terminal.resize(80, 24, cell=(8, 15))
        terminal.wait(lambda: b'q"1;1;424;330' in terminal.output, "smaller picture")
        terminal.resize(80, 24, cell=(9, 18))
        terminal.wait(lambda: b'q"1;1;477;396' in terminal.output, "picture for the larger font")


@pytest.mark.parametrize(
    ("protocol", "settings"),
    [
        ("sixel", {"TMUX": "1", "replies": SIXEL}),
        ("sixel", {"replies": {b"\x1b[c": b"\x1b[?62c", **CURSOR}}),
        ("kitty", {"replies": SIXEL}),
    ],
)
def test_graphics_that_would_be_blank_are_not_used(project, protocol, settings):
    with labelling(project, "--graphics", protocol, **settings) as terminal:
        terminal.wait_for("so these are half blocks")
        assert terminal.text.startswith("▀" * 53)


def test_late_replies_are_not_taken_for_keys(project):
    with Terminal("label", "--project", project.folder, replies={}) as terminal:
        terminal.wait(lambda: b"quit" in terminal.output, "screen")
        terminal.process.send("\x1b_Gi=31;OK\x1b\\\x1b[6;20;10t\x1b[?62;4c")
        terminal.replies = CURSOR
        terminal.idle(1)
        assert not re.search("Contrast|view.png|Stored", terminal.output.decode(errors="replace"))
        terminal.press("2")
    assert [label.name for label in project.labels[12:]] == ["land"]


@pytest.mark.parametrize(("program", "advice"), [("", "set COLORTERM"), ("Apple_Terminal", "use another terminal")])
def test_the_advice_on_poor_colour(project, program, advice):
    with labelling(project, COLORTERM="", TERM_PROGRAM=program, size=(100, 24)) as terminal:
        terminal.wait_for(advice)


@expecting("unlike anything labelled")
def test_an_audit_of_change(tmp_path):
    project = two_flights(tmp_path)
    with Terminal("audit", "--change", "--points", 30, "--labeller", "ben", "--project", project.folder) as terminal:
        terminal.wait_for("30 places should give")
        terminal.wait_for("x egeria, then water")
        for key in "2xa1u":
            terminal.press(key)
        assert terminal.finish("q") == 0
    assert (project.audits[0].labellers, b"has not been audited" in terminal.output) == ({"ben": 6}, True)


@expecting("unlike anything labelled")
def test_a_held_key_answers_one_place_of_an_audit_of_change(tmp_path):
    project = two_flights(tmp_path)
    with Terminal("audit", "--change", "--points", 30, "--project", project.folder) as terminal:
        terminal.wait_for_picture()
        terminal.press("x")
        terminal.idle(0.4)
        for _ in range(25):
            terminal.process.send("x")
            terminal.idle(0.03)
        terminal.wait_for("A held key answers once")
        assert terminal.finish("q") == 0
    answered = sum(point.is_answered for point in project._workspace.audits.points())
    assert answered in (2, 4)  # a busy machine can bunch the repeats
