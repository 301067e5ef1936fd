import os
import subprocess
import sys
from contextlib import nullcontext

import pytest

from egeria_al import EgeriaError
from egeria_al.core import files
from scenes import ROOT


@pytest.mark.skipif(not hasattr(os, "fork"), reason="the stress script needs POSIX")
def test_kills_and_a_full_disk_lose_no_label():
    command = [sys.executable, ROOT / "tools" / "stress.py", "--kills", "24", "--fills", "12"]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert "refused on a full disk" in printed


@pytest.mark.skipif(os.name == "nt", reason="pseudo-terminals need POSIX")
def test_two_sessions_that_are_killed_lose_no_label():
    command = [sys.executable, ROOT / "tools" / "stress_sessions.py", "--rounds", "2"]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert int(printed.split()[0]) > 0


@pytest.mark.skipif(not hasattr(os, "fork"), reason="the stress script needs POSIX")
def test_kills_leave_no_map_edit_merge_or_migration_half_done():
    kinds = ["map", "edits", "merge", "migration"]
    command = [sys.executable, ROOT / "tools" / "stress_outputs.py", "--kills", "2", "--kinds", *kinds]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert printed.count(": 2 killed mid-work") == len(kinds)


@pytest.mark.parametrize("ending", [".tif", ".qml", "-cover.tif", "-patches.shp", "-patches.gpkg"])
def test_a_map_stopped_as_a_file_appears_knows_it_again_unless_it_was_changed(tmp_path, project, monkeypatch, ending):
    last, move = tmp_path / "map" / f"survey-1{ending}", files._move

    def move_and_stop(draft, path):
        move(draft, path)
        if path == last:
            raise KeyboardInterrupt

    def run():
        return project.map(last.parent, patches=["gpkg", "shp"], cover=4)

    def stopped_run():
        with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
            patched.setattr(files, "_move", move_and_stop)
            run()

    stopped_run()
    assert all(path.exists() for path in run().patches)
    stopped_run()
    last.write_text("changed in a GIS")
    with nullcontext() if last.suffix == ".qml" else pytest.raises(EgeriaError, match="overwrite=True"):
        run()  # a changed style is no obstacle
    assert last.read_text() == "changed in a GIS"
