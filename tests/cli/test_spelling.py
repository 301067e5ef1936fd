"""The library speaks Python, and the command line rewrites that as its own flags and commands."""

import ast
import os
import re
from operator import attrgetter

import pytest
import shapely
import typer

import egeria_al
from egeria_al.cli import app
from egeria_al.cli.spelling import COMMANDS, FLAGS, for_command_line
from field_files import dataset
from scenes import ROOT

CLI = typer.main.get_command(app)
OTHER_PROGRAMS = ("rio ", "gdal", "pip ")


def library_texts():
    """Yield every string of the library but its docstrings. The next step is a command, so it names flags."""
    for path in (ROOT / "egeria_al").rglob("*.py"):
        if "cli" in path.parts or path.name in ("next_step.py", "written.py"):
            continue
        tree = ast.parse(path.read_text("utf-8"))
        passed_over = {id(node.value) for node in ast.walk(tree) if isinstance(node, ast.Expr)}
        for node in ast.walk(tree):
            if isinstance(node, ast.JoinedStr):
                passed_over |= set(map(id, node.values))
                yield "".join(part.value if isinstance(part, ast.Constant) else "VALUE" for part in node.values)
            elif isinstance(node, ast.Constant) and isinstance(node.value, str) and id(node) not in passed_over:
                yield node.value


def flags_of(command):
    inner = {flag for each in getattr(command, "commands", {}).values() for flag in flags_of(each)}
    return inner | {flag for parameter in command.params for flag in parameter.opts}


def test_the_library_names_no_flag_and_no_command():
    texts = [text for text in library_texts() if not any(program in text for program in OTHER_PROGRAMS)]
    assert [text for text in texts if re.search(r"(?<![\w-])--[a-z]|`egeria ", text)] == []


def test_every_argument_and_call_in_a_message_is_rewritten():
    rewritten = map(for_command_line, library_texts())
    assert [text for text in rewritten if re.search(r"`(?!VALUE)\w+=|`(Project|Model|Report)\.", text)] == [
        "`transform=` is for an array. A file or a dataset has its own."
    ]


@pytest.mark.parametrize("call", COMMANDS)
def test_each_call_and_its_command_exist(call):
    attrgetter(call)(egeria_al)
    command = CLI
    for word in COMMANDS[call].split():
        if word.startswith("-"):
            assert word in flags_of(command)
        else:
            command = command.commands[word]


def test_each_flag_exists():
    assert set(FLAGS.values()) <= flags_of(CLI)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Pass `overwrite=True`, or another `folder=`.", "Pass --overwrite, or another -o."),
        ("Give `bands='auto'` or `adapt=False`", "Give --bands auto or --no-adapt"),
        ("`Project.relink(FOLDER)`", "`egeria images relink FOLDER`"),
        ("`Project.remove_edits([1, 2])`", "`egeria edits remove 1 2`"),
        ("`Project.configure(order=['may 1', 'june'])`", "`egeria set --order 'may 1,june'`"),
        ("`Project.audit(new=True, n=40)`", "`egeria audit --new --points 40`"),
        ("a class called `depth=3` or bands=x", "a class called `depth=3` or bands=x"),
    ],
)
def test_messages_are_rewritten(message, expected):
    assert for_command_line(message) == (expected.replace("'", '"') if os.name == "nt" else expected)


@pytest.mark.parametrize(("option", "flag"), [("--zones", "--zone-layer"), ("--area", "--area-layer")])
def test_a_files_layer_is_asked_for_by_the_flag_that_names_it(egeria, project, tmp_path, option, flag):
    for layer in ("june", "july"):
        dataset(tmp_path / "a.gpkg", [shapely.box(0, 0, 1, 1)], ["a"], layer=layer)
    assert f"with {flag} (june, july)" in egeria("set", option, "a.gpkg", "--project", project.folder, status=1).err
