"""The installed command in a real pseudo-terminal that reports no pixel size."""

import base64
import io
import re
import signal
import sqlite3
import time
from contextlib import closing

import pytest
from PIL import Image

from scenes import CLASSES

termios = pytest.importorskip("termios", reason="pseudo-terminals need POSIX")

import psutil  # noqa: E402

from egeria_al import Project  # noqa: E402
from pseudo_terminal import CURSOR_QUERY, Terminal  # noqa: E402

LEAVE_SCREEN, SHOW_CURSOR = b"\x1b[?1049l", b"\x1b[?25h"


def labelling(project, *options, **settings):
    terminal = Terminal("label", "--project", project.folder, *options, **settings)
    terminal.wait_for_picture()
    return terminal


def test_label_quit_reopen(tmp_path, image):
    names = ["[bold]open[/] water", "élodée", "水草"]
    project = Project.create(tmp_path / "p", [image], names)
    with labelling(project) as terminal:
        for key in "1232 u":
            terminal.press(key)
        lines = terminal.text.splitlines()
        assert all(name in terminal.text for name in ("[bold]open", *names[1:]))
        assert (lines[0][:53], "q quit" in lines[23]) == ("▀" * 53, True)
        terminal.resize(120, 40)
        terminal.wait(lambda: terminal.text.splitlines()[37].startswith("▀" * 90), "larger picture")
        terminal.wait_for("Learned from")
        assert terminal.finish("q") == 0
    assert [label.name for label in Project.open(project.folder).labels] == [*names, names[1]]
    with labelling(project) as terminal:
        assert re.search(r"élodée +2", terminal.text)
        assert terminal.finish("q") == 0


def test_a_held_key_and_typing_ahead_label_nothing_unseen(project):
    with labelling(project) as terminal:
        terminal.press("1")
        terminal.idle(0.4)
        for _ in range(25):
            terminal.process.send("1")
            terminal.idle(0.03)
        terminal.idle(0.3)
        assert len(project.labels) in (13, 14)  # a busy machine can bunch the repeats
        held, terminal.replies = len(project.labels), {}  # the link stalls
        for key in "2323":
            terminal.process.send(key)
            terminal.idle(0.2)
        assert len(project.labels) == held + 1


@pytest.mark.parametrize("ending", ["ctrl-c", "terminate", "hang up"])
def test_any_ending_keeps_the_labels_and_a_sane_terminal(project, ending):
    with labelling(project) as terminal:
        terminal.press("2")
        family = psutil.Process(terminal.process.pid).children()
        assert family
        if ending == "hang up":
            terminal.process.ptyproc.fileobj.close()
            assert terminal.process.wait() != 0
        else:
            terminal.process.send("\x03") if ending == "ctrl-c" else terminal.process.kill(signal.SIGTERM)
            terminal.wait(lambda: b"Labels now" in terminal.output, "last words")
            assert termios.tcgetattr(terminal.process.child_fd)[3] & termios.ECHO
            assert terminal.finish() == {"ctrl-c": 130, "terminate": 143}[ending]
            after = terminal.output[terminal.output.rfind(LEAVE_SCREEN) :]
            assert (SHOW_CURSOR in after, b"Traceback" in terminal.output) == (True, False)
        assert psutil.wait_procs(family, 30)[1] == []
    assert len(project.labels) == 13


def test_a_killed_learner_is_shown_and_comes_back(project):
    with labelling(project) as terminal:
        psutil.Process(terminal.process.pid).children()[0].kill()
        terminal.wait_for("Learning failed")
        time.sleep(0.2)
        terminal.press("1")
        terminal.wait_for("Learned from 13 labels")


def test_kitty_is_detected_and_gets_real_pixels(project):
    replies = {b"a=q": b"\x1b_Gi=31;OK\x1b\\", b"\x1b[c": b"\x1b[?62;c", CURSOR_QUERY: b"\x1b[1;1R"}
    with labelling(project, replies=replies) as terminal:
        data = b"".join(
            re.findall(rb"m=[01];([^\x1b]*)", terminal.output[terminal.output.find(b"a=T") :].split(CURSOR_QUERY)[0])
        )
        assert Image.open(io.BytesIO(base64.b64decode(data))).size == (530, 440)
        terminal.press("1")
    assert len(project.labels) == 13


@pytest.mark.parametrize(("options", "answer"), [((), b"\x1b[?62;4c"), (("--graphics", "sixel"), b"")])
def test_sixel_is_detected_or_chosen(project, options, answer):
    with labelling(project, *options, replies={b"\x1b[c": answer, CURSOR_QUERY: b"\x1b[1;1R"}) as terminal:
        terminal.wait(lambda: re.search(rb'\x1bP[0-9;]*q"1;1;530;438', terminal.output), "sixels")


def test_a_terminal_with_16_registers_gets_no_more_colours(project):
    replies = {b"\x1b[c": b"\x1b[?63;4c", b"\x1b[?1;1;0S": b"\x1b[?1;0;16S", CURSOR_QUERY: b"\x1b[1;1R"}
    with labelling(project, replies=replies) as terminal:
        terminal.wait(lambda: re.search(rb"\x1bP.*\x1b\\", terminal.output, re.DOTALL), "sixels")
        assert max(map(int, re.findall(rb"#(\d+);2;", terminal.output))) == 15


def test_the_screen_says_that_it_waits_for_the_database(project):
    with labelling(project) as terminal, closing(sqlite3.connect(project.folder / "egeria.sqlite")) as other:
        other.execute("BEGIN EXCLUSIVE")
        terminal.process.send("1")
        terminal.wait_for("Waiting for the project's database")
        other.rollback()
        terminal.wait(lambda: "Waiting for" not in terminal.text, "the end of the wait")
        assert len(project.labels) == 13


def test_poor_colour_is_warned_of(project):
    with labelling(project, COLORTERM="", TERM="screen-256color") as terminal:
        terminal.wait_for("Only 256 colours")


def test_an_audit_hides_the_map_and_can_be_resumed(project):
    for answers in (12, 10):
        with Terminal("audit", "--points", 22, "--project", project.folder) as terminal:
            terminal.wait_for_picture()
            for turn in range(answers):
                terminal.process.send("mg")
                terminal.idle(0.15)
                assert not re.search("Map |guess|%", terminal.text.replace("% of the area wide", ""))
                key = str(int(re.search(r"at (\d+), ", terminal.text)[1]) // 48 + 1)
                if (answers, turn) == (10, 9):
                    terminal.process.send(key)
                    terminal.wait_for("last point")
                else:
                    terminal.press(key)
            assert terminal.finish("q") == 0
    assert b"22 points, 95% intervals" in terminal.output
    assert [project.estimate()[name].share.value for name in CLASSES] == pytest.approx([1 / 3] * 3, abs=0.1)
    assert len(project.labels) == 12
