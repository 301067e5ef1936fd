import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, contextmanager

import pytest

from egeria_al import EgeriaError, EgeriaWarning, Project
from egeria_al.core.errors import ProjectLockedError
from egeria_al.store import database
from egeria_al.store.migrations import MIGRATIONS
from scenes import expecting


def run_sql(project, sql):
    with closing(sqlite3.connect(project.folder / "egeria.sqlite", isolation_level=None)) as connection:
        return connection.execute(sql).fetchall()


@pytest.mark.parametrize("sql", ["DELETE FROM labels", "UPDATE labels SET class = 0"])
def test_labels_are_only_ever_added(project, sql):
    with pytest.raises(sqlite3.IntegrityError, match="only ever added"):
        run_sql(project, sql)


def test_a_failed_migration_changes_nothing(project, monkeypatch):
    monkeypatch.setattr(database, "MIGRATIONS", [*MIGRATIONS, ["CREATE TABLE later (x)", "NOT SQL"]])
    with pytest.raises(EgeriaError):
        Project.open(project.folder)
    assert run_sql(project, "PRAGMA user_version") == [(len(MIGRATIONS),)]
    database.MIGRATIONS[-1].pop()
    assert len(Project.open(project.folder).labels) == 12
    monkeypatch.undo()
    with pytest.raises(EgeriaError, match="newer egeria-al"):
        Project.open(project.folder)


def test_a_damaged_database_is_named(project):
    (project.folder / "egeria.sqlite").write_bytes(b"x" * 5000)
    with pytest.raises(EgeriaError, match="backup"):
        Project.open(project.folder)


@expecting("Waiting for it")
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


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(database, "QUIET_SECONDS", 0)
    monkeypatch.setattr(database, "WAIT_SECONDS", 0.4)


@contextmanager
def another_program(project, *statements):
    with closing(sqlite3.connect(project.folder / "egeria.sqlite", isolation_level=None)) as connection:
        for statement in statements:
            connection.execute(statement)
        yield connection


READING = ("BEGIN", "SELECT count(*) FROM labels")


@pytest.mark.parametrize("statements", [("BEGIN EXCLUSIVE",), ("BEGIN IMMEDIATE",), READING])
def test_another_programs_lock_is_told_and_given_up_on(project, image, impatient, statements):
    tile = project.tile_at(image, 32, 0)
    with (
        another_program(project, *statements),
        pytest.warns(EgeriaWarning, match="locked by another command or program. Waiting") as told,
        pytest.raises(ProjectLockedError, match=r"egeria.sqlite: is locked by another command.*close it"),
    ):
        project.label(tile, "water")
    assert len(told) == 1
    project.label(tile, "water")
    assert run_sql(project, "SELECT count(*) FROM labels") == [(13,)]


@expecting("Waiting for it")
def test_a_locked_project_is_neither_opened_nor_copied(project, tmp_path, impatient):
    with another_program(project, "BEGIN EXCLUSIVE"):
        with pytest.raises(ProjectLockedError):
            Project.open(project.folder)
        with pytest.raises(ProjectLockedError):
            project.copy(tmp_path / "copy")


@pytest.mark.parametrize("statements", [("BEGIN EXCLUSIVE",), READING])
def test_a_label_is_stored_once_when_the_lock_goes(project, image, monkeypatch, statements):
    tile = project.tile_at(image, 32, 0)
    monkeypatch.setattr(database, "QUIET_SECONDS", 0)
    with another_program(project, *statements) as other:
        monkeypatch.setattr(database, "warn", lambda *notice: other.rollback())
        project.label(tile, "water")
        assert not other.in_transaction
    assert run_sql(project, "SELECT count(*) FROM labels") == [(13,)]


def test_a_long_write_of_our_own_is_waited_for(project, image, monkeypatch):
    tile, has_begun, may_end = project.tile_at(image, 32, 0), threading.Event(), threading.Event()

    def write_slowly():
        with Project.open(project.folder) as other, other._workspace.database.transaction():
            other.label(other.tile_at(image, 32, 16), "water")
            has_begun.set()
            may_end.wait()

    def on_notice(*notice):
        may_end.set()

    monkeypatch.setattr(database, "QUIET_SECONDS", 0.6)
    monkeypatch.setattr(database, "warn", on_notice)
    writer = threading.Thread(target=write_slowly)
    writer.start()
    try:
        assert has_begun.wait(60)
        project.label(tile, "water")
    finally:
        may_end.set()
        writer.join()
    assert run_sql(project, "SELECT count(*) FROM labels") == [(14,)]
