"""A script can tell the kinds of failure apart."""

import re

import pytest

from egeria_al import (
    ArgumentError,
    EgeriaError,
    InputError,
    Model,
    OutputError,
    OutputExistsError,
    Project,
    ProjectError,
)
from scenes import CLASSES, ROOT


def test_each_failure_has_its_type(project, image, tmp_path):
    (tmp_path / "text.tif").write_text("not an image")
    (tmp_path / "maps").mkdir()
    (tmp_path / "maps" / "survey-1.tif").write_text("the user's own")
    calls = [
        (InputError, lambda: project.add(tmp_path / "text.tif")),
        (InputError, lambda: project.import_labels(tmp_path / "absent.csv")),
        (InputError, lambda: Model.load(tmp_path / "text.tif")),
        (ArgumentError, lambda: project.find_class("reeds")),
        (ArgumentError, lambda: project.configure(trees=1)),
        (OutputError, lambda: project.export_labels(tmp_path / "text.tif" / "labels.csv")),
        (OutputExistsError, lambda: project.map(tmp_path / "maps")),
        (ProjectError, lambda: Project.open(tmp_path)),
        (ProjectError, lambda: Project.create(tmp_path / "blank", image, CLASSES).train()),
    ]
    for kind, call in calls:
        with pytest.raises(EgeriaError) as raised:
            call()
        assert raised.type is kind


def test_the_base_class_is_never_raised():
    sources = (path.read_text("utf-8") for path in (ROOT / "egeria_al").rglob("*.py"))
    assert [line for text in sources for line in re.findall(r".*(?<!class )\bEgeriaError\(.*", text)] == []
