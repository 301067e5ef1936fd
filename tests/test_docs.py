"""The examples in the docs run as they stand."""

import csv
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from egeria_al import Project
from egeria_al.experiments.expert import Expert
from scenes import ROOT

DOCS = ROOT / "docs"


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)


def commands(page):
    return [shlex.split(line) for line in "".join(examples(page, "sh")).splitlines()]


def answer_on_the_screen(arguments):
    """The screen opens and takes a key. A simulated expert gives the rest."""
    from pseudo_terminal import Terminal

    with Terminal(*arguments) as terminal:
        terminal.wait_for_picture()
        terminal.press(" ")
        assert terminal.finish("q") == 0
    if arguments[0] == "change":
        return
    with Project.open(".") as project:
        expert = Expert(project, project.read_masks("../sample_images/masks"))
        if arguments[0] == "label":
            expert.label_until(len(project.labels) + (40 if project.labels else 120))
            return
        while pairs := project.audit_change("june", "september", "auto"):
            for point in (point for pair in pairs for point in pair.unanswered):
                expert.answer(point)


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    for folder in ("sample_images", "scripts"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    monkeypatch.chdir(tmp_path)


def test_the_python_examples(checkout):
    names = {}
    exec("\n".join(examples("python.md", "python")), names)
    assert names["area"].low < 1.69 < names["area"].high  # the masks' own figure
    assert (len(names["tiles"]), names["treated"].verdict) == (5, "fell")


@pytest.mark.skipif(os.name == "nt", reason="pseudo-terminals need POSIX")
def test_the_guide_and_the_scripts(checkout, tmp_path, egeria, monkeypatch):
    printed = ""
    for program, *arguments in (*commands("guide.md"), *commands("scripts.md")):
        if program == "cd":
            monkeypatch.chdir(arguments[0])
        elif program == "mkdir":
            Path(arguments[0]).mkdir()
        elif program == "python":
            printed += subprocess.check_output([sys.executable, *arguments], text=True)
        elif arguments[0] in ("label", "audit", "change"):
            answer_on_the_screen(arguments)
        elif arguments[0] in ("evidence", "pack"):
            egeria(*arguments)
        else:
            assert "Next: egeria " in egeria(*arguments).err
    with (tmp_path / "delta" / "sites.csv").open(encoding="utf-8-sig") as sites:
        assert {row["zone"]: row["verdict"] for row in csv.DictReader(sites)}["Island west"] == "fell"
    assert "june to september, group treated: fell" in printed
    for made in (
        *("maps/june-patches.gpx", "change/september-beds.gpx", "september.html", "evidence.zip", "../delta.zip"),
        *("results/september-evidence.zip", "fine.model", "../next-year/egeria.sqlite"),
    ):
        assert (tmp_path / "delta" / made).exists()


def test_the_readme_gives_commands_of_the_guide_in_their_order():
    listed = re.findall(r"^egeria (\w+)", (ROOT / "README.md").read_text("utf-8"), re.MULTILINE)
    guided = (verb for program, verb, *_ in commands("guide.md") if program == "egeria")
    assert listed
    assert all(verb in guided for verb in listed)


def test_the_manual_shows_every_script_and_the_readme_lists_every_page():
    shown = {Path(words[1]).name for words in commands("scripts.md") if words[0] == "python"}
    assert shown == {script.name for script in (ROOT / "scripts").glob("*.py")} - {"start.py"}
    listed = re.findall(r"\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text("utf-8"))
    assert set(listed) == {page.name for page in DOCS.glob("*.md")}


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", *DOCS.glob("*.md")):
        for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            linked = page.parent / target if target else page
            assert linked.exists(), f"{page.name}: {target}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
                assert anchor in anchors, f"{page.name}: {target}#{anchor}"
