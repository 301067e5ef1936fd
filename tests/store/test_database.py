import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from egeria_al import EgeriaError, Model, Project
from egeria_al.store import database
from scenes import ROOT, read

VERSION_1 = ROOT / "tests" / "fixtures" / "version-1"


def run_sql(project, sql):
    with closing(sqlite3.connect(project.folder / "egeria.sqlite", isolation_level=None)) as connection:
        return connection.execute(sql).fetchall()


def test_a_project_and_a_model_of_version_1_open_whole(tmp_path):
    folder = shutil.copytree(VERSION_1, tmp_path / "old")
    project, model = Project.open(folder), Model.load(folder / "egeria.model")
    assert (project.classes, model.classes) == (["water", "land", "egeria"], ["water", "land", "egeria", "mud"])
    assert project.surveys == {"june": [folder / "a.tif"]}
    assert (project.status().labels, project.status().skips) == ({"water": 4, "land": 5, "egeria": 4}, 1)
    assert project.estimate().points_answered == 29
    assert project.estimate()["egeria"].share.value == pytest.approx(1 / 3, abs=0.03)
    assert len(project.audit(40, model=model)) == 10
    for each in (model, project.train()):
        assert np.mean(each.classify(folder / "a.tif").to_pixels() == read(folder / "map.tif")) > 0.995


@pytest.mark.parametrize("sql", ["DELETE FROM labels", "UPDATE labels SET class = 0"])
def test_labels_are_only_ever_added(project, sql):
    with pytest.raises(sqlite3.IntegrityError, match="only ever added"):
        run_sql(project, sql)


def test_a_failed_migration_changes_nothing(project, monkeypatch):
    monkeypatch.setattr(database, "MIGRATIONS", [*database.MIGRATIONS, ["CREATE TABLE later (x)", "NOT SQL"]])
    with pytest.raises(EgeriaError):
        Project.open(project.folder)
    assert run_sql(project, "PRAGMA user_version") == [(1,)]
    database.MIGRATIONS[-1].pop()
    assert len(Project.open(project.folder).labels) == 12
    monkeypatch.undo()
    with pytest.raises(EgeriaError, match="newer egeria-al"):
        Project.open(project.folder)


def test_a_damaged_database_is_named(project):
    (project.folder / "egeria.sqlite").write_bytes(b"x" * 5000)
    with pytest.raises(EgeriaError, match="backup"):
        Project.open(project.folder)


def test_two_processes_lose_nothing(project, image):
    script = """if True:
        import sys
        from egeria_al import Project
        project = Project.open(sys.argv[1])
        for y in range(0, 96, 16):
            project.label(project.tile_at("a.tif", 32, y), "water")
            project.train()
        project.add_class("mud")
    """
    other, mine = subprocess.Popen([sys.executable, "-c", script, project.folder]), 0
    while other.poll() is None or mine < 6:
        project.label(project.tile_at(image, 128, 16 * (mine % 6)), "egeria")
        project.query(2)
        mine += 1
    assert other.returncode == 0
    assert run_sql(project, "SELECT count(*) FROM labels") == [(12 + 6 + mine,)]
    assert project.status().labels == {"water": 9, "land": 4, "egeria": 9, "mud": 0}
