"""Nothing that is out of date looks current."""

import os
import shutil
import subprocess
import sys

import pytest
import rasterio
from rasterio.transform import from_origin

from egeria_al import EgeriaWarning, InputError, Project, Report
from egeria_al.core.files import atomic_write, remove_drafts
from egeria_al.store.results import Results
from scenes import expecting, geojson, ring, scene, taught, write
from seasons import SITES, answer_pairs, sites_file, two_flights

pytestmark = expecting("unlike anything labelled")


def clear(path, *boxes):
    return geojson(path, *(({"class": "water"}, "Polygon", [ring(*box)]) for box in boxes))


def names(folder):
    return sorted(path.name for path in folder.iterdir() if path.name[0] != ".")


def test_a_new_map_takes_the_files_of_the_earlier_one_away(tmp_path, project):
    maps = tmp_path / "maps"
    project.map(maps, patches=["gpx", "shp", "gpkg"], cover=8)
    project.map(maps)
    assert {"survey-1-cover.tif", "survey-1-patches.gpx", "survey-1-patches.dbf"} <= set(names(maps))
    os.utime(maps / "survey-1-patches.gpkg", (1, 1))  # as if a GIS had saved it
    project.import_edits(clear(tmp_path / "e.geojson", (96, 0, 144, 48)))
    with pytest.warns(EgeriaWarning) as said:
        project.map(maps, overwrite=True)
    assert [name for name in names(maps) if ".qml" not in name] == ["outdated", "survey-1.tif", "survey-1.tif.aux.xml"]
    assert names(maps / "outdated") == ["survey-1-patches.gpkg"]
    assert any("survey-1-patches.gpx" in str(warning.message) for warning in said)


def test_classify_takes_an_earlier_models_patches_away_but_no_other_images_map(tmp_path, project, image):
    other = write(image.with_name("a-cover.tif"), scene(), transform=from_origin(600_000, 4_200_000, 0.5, 0.5))
    project.classify_all([image, other], tmp_path / "maps", patches="gpkg", summary=True)
    project.label(project.tile_at(image, 120, 70), "egeria")
    with pytest.warns(EgeriaWarning, match="removed these files"):
        project.classify_all(image, tmp_path / "maps", overwrite=True)
    kept = set(names(tmp_path / "maps"))
    assert {"a-cover.tif", "a-cover-patches.gpkg"} <= kept
    assert not {"a-patches.gpkg", "summary.csv"} & kept


def test_new_sites_lead_to_each_file_that_names_the_old_ones(tmp_path, egeria):
    project = two_flights(tmp_path)
    with project.all_or_nothing():
        answer_pairs(project, project.audit_change("june", "september", 60))
    project.map("maps", patches="gpx")
    project.change("june", "september").write("beds", patches="kml")
    Report(project).write_html("sent.html")
    Report(project).write_sites("sites.csv")
    project.set_zones(sites_file(tmp_path, {f"new {name}": box for name, box in SITES.items()}))
    assert project.next_step() == ["map", "--patches", "gpx", "--overwrite"]
    egeria(*project.next_step(), "--project", "p")
    assert project.next_step() == ["change", "-o", "beds", "--patches", "kml", "--overwrite"]
    egeria(*project.next_step(), "--project", "p")
    project.answer_bed(project.change("june", "september").beds()[0])
    while pairs := project.audit_change("june", "september", "auto"):
        with project.all_or_nothing():
            answer_pairs(project, pairs)
    for _ in range(2):
        egeria(*project.next_step(), "--project", "p")
    assert project.next_step() == ["report", "-o", "sent.html", "--sites", "sites.csv", "--overwrite"]
    egeria(*project.next_step(), "--project", "p")
    assert project.next_step()[0] == "add"
    assert "new treated" in (tmp_path / "sites.csv").read_text("utf-8")


def test_a_hint_never_replaces_the_files_of_another_copy(tmp_path, monkeypatch, project):
    edits = clear(tmp_path / "e.geojson", (96, 0, 144, 48))
    project.map(project.folder / "maps", patches="gpx")
    copy = Project.open(shutil.copytree(project.folder, tmp_path / "copy"))
    copy.import_edits(edits)
    monkeypatch.chdir(copy.folder)
    assert copy.next_step() == ["map", "--patches", "gpx", "--overwrite"]

    project.map(tmp_path / "boat", patches="gpx")
    other = Project.open(shutil.copytree(project.folder, tmp_path / "other"))
    for each in (project, other):
        each.import_edits(edits)
    assert other.next_step() == ["map", "--patches", "gpx"]
    assert project.next_step() == ["map", "-o", str(tmp_path / "boat"), "--patches", "gpx", "--overwrite"]
    other.map(tmp_path / "boat", patches="gpx", overwrite=True)
    assert project.next_step() == ["map", "--patches", "gpx"]


def test_only_the_drafts_of_a_process_that_has_ended_are_removed(tmp_path):
    path = tmp_path / "a.gpx"
    with subprocess.Popen([sys.executable, "-c", ""]) as ended:
        pass
    with atomic_write(path) as draft:
        draft.write_text("whole")
        left = shutil.copy(draft, draft.with_name(draft.name.replace(f"-{os.getpid()}-", f"-{ended.pid}-")))
        remove_drafts(tmp_path, [path])
        assert not left.exists()
    assert path.read_text() == "whole"


def test_the_draft_of_a_kept_result_that_a_killed_run_left_is_removed(tmp_path):
    script = (
        "import os, pathlib, sys; from egeria_al.store.results import Results;"
        "sys.addaudithook(lambda event, _: event == 'os.rename' and os._exit(0));"
        "Results(pathlib.Path(sys.argv[1]), False).put('slot', 'inputs', 1)"
    )
    subprocess.run([sys.executable, "-B", "-c", script, tmp_path], check=True)
    (left,) = tmp_path.glob(".*")
    assert (Results(tmp_path, False).get("slot", "inputs", lambda: 2), left.exists()) == (2, False)


def test_a_file_that_is_imported_again_replaces_its_own_edits_only(tmp_path, project):
    (tmp_path / "crew").mkdir()
    project.import_edits(clear(tmp_path / "e.geojson", (96, 0, 112, 16), (96, 32, 112, 48)))
    project.import_edits(clear(tmp_path / "crew" / "e.geojson", (128, 0, 144, 16)))
    with pytest.warns(EgeriaWarning, match="no longer has 2 polygons"):
        project.import_edits(clear(tmp_path / "e.geojson", (96, 64, 112, 80)))
    edited = project.map(tmp_path / "maps").edited["water"]
    assert (len(project.edits), edited) == (2, pytest.approx(2 * 64e-4, rel=0.01))


@pytest.mark.parametrize("is_in_sidecar", [True, False])
@expecting("was replaced or edited", "its pixels are the same")
def test_corrected_georeferencing_is_taken_in_before_the_next_map(tmp_path, is_in_sidecar):
    image = write(tmp_path / ("a.png" if is_in_sidecar else "a.tif"), scene())
    world = tmp_path / "a.pgw"
    world.write_text("0.5\n0\n0\n-0.5\n500000.25\n4199999.75\n")
    project = taught(tmp_path / "p", image, crs="EPSG:32610")
    if is_in_sidecar:
        world.write_text("0.5\n0\n0\n-0.5\n500030.25\n4199999.75\n")
    else:
        with rasterio.open(image, "r+") as dataset:
            dataset.transform = from_origin(500_030, 4_200_000, 0.5, 0.5)
    with pytest.raises(InputError, match=r"Project\.add"):
        project.map(tmp_path / "maps")
    assert project.next_step() == ["add", str(image)]
    project.add(image)
    with rasterio.open(project.map(tmp_path / "maps").map) as mapped:
        assert (mapped.bounds.left, len(project.labels)) == (500_030, 12)


def test_a_survey_of_the_longest_name_gets_all_its_files(tmp_path, project):
    project.rename_survey("survey-1", "湖" * 80)
    result = project.map(tmp_path / "maps", patches=["gpx", "shp"], cover=8)
    assert all(path.is_file() for path in (result.map, result.cover, *result.patches))


def restored(folder, backup):
    shutil.copy(backup, folder / "egeria.sqlite")
    return Project.open(folder)


def test_another_edit_after_a_backup_was_restored_gives_its_own_figures(tmp_path, project):
    project.close()
    backup, cleared = shutil.copy(project.folder / "egeria.sqlite", tmp_path / "backup"), []
    for rows in (48, 24):
        with restored(project.folder, backup) as again:
            again.import_edits(clear(tmp_path / "e.geojson", (96, 0, 144, rows)))
            result = again.map(tmp_path / "maps", overwrite=True)
            with rasterio.open(result.map) as written:
                assert result.classes["egeria"].pixels == (written.read(1) == 2).sum()
            cleared.append(again.status().mapped["egeria"].pixels)
    assert cleared[1] - cleared[0] == pytest.approx(24 * 48, rel=0.05)


def test_other_answers_after_a_backup_was_restored_give_their_own_figures(tmp_path, project):
    points = project.audit(40)
    project.close()
    backup, right = shutil.copy(project.folder / "egeria.sqlite", tmp_path / "backup"), []
    for name in ("egeria", "water"):
        with restored(project.folder, backup) as again:
            for point in points:
                again.answer(point, "egeria" if point == points[0] else name)
            right.append(again.status().users_accuracy)
    assert (right[0], right[1] < 0.2) == (pytest.approx(1), True)
