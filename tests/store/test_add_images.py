"""Images that are edited, placed anew or added again with other options."""

import numpy as np
import pytest
import rasterio

from egeria_al import EgeriaError, EgeriaWarning, Project
from scenes import CLASSES, expecting, layout, read, scene, taught, write


def audited(project):
    for point in project.audit(40):
        project.answer(point, CLASSES[point.x // 48])
    return project


@pytest.mark.parametrize("edit", [lambda file: file.build_overviews([2]), lambda file: file.update_tags(PILOT="A")])
def test_labels_and_audits_stay_with_an_image_whose_pixels_are_the_same(project, image, edit):
    labels, estimates = project.labels, audited(project).estimate()
    with rasterio.open(image, "r+") as file:
        edit(file)
    with pytest.warns(EgeriaWarning, match="its labels stay with it"):
        project.add([image], survey="another")
    reopened = Project.open(project.folder)
    assert (reopened.labels, reopened.estimate().strata, list(reopened.surveys)) == (
        labels,
        estimates.strata,
        ["survey-1"],
    )
    assert np.mean(reopened.train().classify(image).to_pixels() == layout()) > 0.9


@pytest.mark.parametrize("before", [None, 0.5])
def test_a_new_pixel_size_rescales_a_finished_audit(tmp_path, before):
    image = write(tmp_path / "a.png", scene())
    project = audited(taught(tmp_path / "p", image, pixel_size=before))
    share = project.estimate()["egeria"].share
    project.add([image], pixel_size=0.48)
    estimates = project.estimate()
    assert estimates.surveyed_hectares == pytest.approx(144 * 96 * 0.48**2 / 10_000)
    assert (vars(estimates["egeria"].share), estimates.notes) == (pytest.approx(vars(share)), [])


def test_new_georeferencing_is_noticed_and_ends_an_audit(tmp_path, egeria):
    image, world = write(tmp_path / "a.png", scene()), tmp_path / "a.pgw"
    world.write_text("0.5\n0\n0\n-0.5\n500000\n4200000\n")
    project = audited(taught(tmp_path / "p", image, crs="EPSG:32610"))
    world.write_text("1\n0\n0\n-1\n500000\n4200000\n")
    assert "its georeferencing has changed" in egeria("report", "--json", "--project", "p", status=1).err
    project.add([image])
    with pytest.raises(EgeriaError, match="its audit no longer fits"):
        project.estimate()
    assert audited(project).estimate().surveyed_hectares == pytest.approx(144 * 96 / 10_000, rel=0.001)


def test_options_add_up_and_the_model_follows_them(tmp_path, project, image, egeria):
    project.train()
    project.add([image], bands="blue,green,red")
    project.add([image], collar="none")
    assert "bands read as blue,green,red" in project.images[0].remarks[0]
    egeria("classify", image, "-o", "maps", "--project", project.folder)
    assert np.mean(read(tmp_path / "maps" / "a.tif") == layout()) > 0.9


def test_the_projects_model_knows_the_options_of_an_image_added_after_training(tmp_path, project, egeria):
    project.train()
    project.add([write(tmp_path / "b.tif", scene(seed=1)[::-1])], "later", bands="blue,green,red")
    egeria("classify", "b.tif", "-o", "maps", "--project", project.folder)
    assert np.mean(read(tmp_path / "maps" / "b.tif") == layout()) > 0.9


def test_a_stored_nodata_does_not_displace_a_files_own_in_silence(tmp_path, image, egeria):
    taught(tmp_path / "p", image, nodata=0)
    other = write(tmp_path / "b.tif", scene(seed=1), nodata=255)
    assert "its own nodata value, 255" in egeria("classify", other, "-o", "maps", "--project", "p").err


def test_the_name_of_another_file_never_stands_for_a_namesake(tmp_path, monkeypatch, project):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "september" / "a.tif", scene(seed=1))
    with pytest.raises(EgeriaError, match="not in the project"):
        project.tile_at("september/a.tif", 1, 1)
    (tmp_path / "l.csv").write_text("image,col,row,class\nseptember/a.tif,20,20,land\nD:\\june\\a.tif,120,20,egeria\n")
    imported = project.import_labels("l.csv")
    assert (imported.added, list(imported.left_out)) == ({"egeria": 1}, ["on an image that is not in the project"])


def test_an_import_respects_labels_from_before_a_change_of_tile_size(tmp_path, project):
    project.configure(tile_size=24)
    (tmp_path / "l.csv").write_text("col,row,class\n8,8,egeria\n")
    assert project.import_labels(tmp_path / "l.csv").added == {}
    assert project.import_labels(tmp_path / "l.csv", overwrite=True).added == {"egeria": 1}


def test_a_report_on_an_audit_that_no_longer_fits_says_so(tmp_path, egeria):
    image = write(tmp_path / "a.png", scene())
    (tmp_path / "a.pgw").write_text("0.5\n0\n0\n-0.5\n500000\n4200000\n")
    audited(taught(tmp_path / "p", image)).add([image], crs="EPSG:32610")
    egeria("report", "--project", "p")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert ("no longer fits" in page, "Audited hectares" in page, "Audited share" in page) == (True, False, False)


def test_a_later_flight_in_the_wrong_survey_can_be_moved(tmp_path, project):
    later = write(tmp_path / "b.tif", scene(seed=1))
    project.add([later], survey="survey-1")
    project.label(project.tile_at(later, 1, 1), "water")
    with pytest.warns(EgeriaWarning, match="To move it to september"):
        project.add([later], survey="september")
    project.remove([later])
    project.add([later], survey="september")
    assert (project.surveys["september"], len(project.labels)) == ([later], 13)


@expecting("its labels stay with it")
def test_the_projects_model_follows_an_edited_images_options(tmp_path, project):
    later = write(tmp_path / "b.tif", scene(seed=1)[::-1])
    project.add(later, "later", bands="blue,green,red")
    project.train()
    with rasterio.open(later, "r+") as file:
        file.update_tags(PILOT="A")
    project.add(later)
    assert project.current_model().recognise(later).options.bands == "blue,green,red"


def test_a_namesake_that_begins_alike_is_still_another_image(tmp_path):
    collared = np.full((3, 800, 144), 255, np.uint8)
    for seed, folder in enumerate(("june", "september")):
        collared[:, -96:] = scene(seed=seed)
        write(tmp_path / folder / "a.tif", collared)
    project = Project.create(tmp_path / "p", tmp_path / "june", CLASSES)
    (tmp_path / "l.csv").write_text("image,col,row,class\nseptember/a.tif,20,750,land\njune/a.tif,120,750,egeria\n")
    assert project.import_labels(tmp_path / "l.csv").added == {"egeria": 1}
