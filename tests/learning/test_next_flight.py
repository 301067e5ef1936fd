"""A later flight in different light, on small synthetic scenes: unlabelled, added, and after a few labels."""

import csv
import json
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
import rasterio
from rasterio.transform import from_origin

import draw_seasons
from draw_seasons import LAND, NEW, REMOVED, WATER, WEED
from egeria_al import EgeriaError, EgeriaWarning, Model, Project, Window
from egeria_al.experiments.expert import Expert
from scenes import ROOT, expecting, read, write

SIDE = 800
pytestmark = expecting("unlike anything labelled", "and unchecked")


@dataclass
class Seasons:
    folder: Path
    june: Project
    model: Model

    def image(self, day):
        name = "first" if day == "first" else f"later-{day}"
        return self.folder / name / f"{name}.tif"

    def mask(self, day, kind="masks"):
        return read(self.folder / kind / f"{self.image(day).stem}.png")

    def f1(self, class_map, day):
        mapped, real = np.asarray(class_map) == WEED, self.mask(day) == WEED
        return 2 * np.sum(mapped & real) / (mapped.sum() + real.sum())

    def added(self, folder, day):
        project = self.june.copy(folder)
        project.add(self.image(day), survey="september", jobs=1)
        return project

    def label(self, project, day, count):
        Expert(project, {self.image(day): self.mask(day)}).label_until(len(project.labels) + count)


@pytest.fixture(scope="module")
def slough(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slough")
    days = {day: draw_seasons.DAYS[day] for day in ("same", "tide")}
    days["cleared"] = replace(days["tide"], is_cleared=True)
    draw_seasons.draw(folder, replace(draw_seasons.SCENES["slough"], bands=3), SIDE, days)
    june = Project.create(folder / "june", folder / "first", draw_seasons.CLASSES, survey="june", jobs=1)
    expert = Expert(june, june.read_masks(folder / "masks"))
    expert.point_at_examples()
    expert.label_until(100)
    return Seasons(folder, june, june.train())


@pytest.fixture(scope="module")
def checked(slough):
    """Tests copy this before they change it."""
    project = slough.added(slough.folder / "checked", "tide")
    slough.label(project, "tide", 30)
    project.train()
    return project


def tags(path):
    with rasterio.open(path) as dataset:
        return dataset.tags()


# Without new labels


def test_an_image_in_other_light_is_matched_from_itself(slough):
    assert slough.f1(slough.model.classify(slough.image("tide")), "tide") > 0.8
    assert slough.f1(slough.model.classify(slough.image("tide"), adapt=False), "tide") < 0.5


@pytest.mark.parametrize("bands", [1, 4])
def test_any_number_of_bands_is_matched(tmp_path, slough, bands):
    def rewritten(day):
        with rasterio.open(slough.image(day)) as dataset:
            pixels = dataset.read()
        chosen, names = (pixels[1:2], "grey") if bands == 1 else (pixels[[0, 1, 2, 0]], "red green blue nir")
        return write(tmp_path / f"{day}.tif", chosen, names=names, photometric="minisblack")

    first = rewritten("first")
    project = Project.create(tmp_path / "project", first, draw_seasons.CLASSES, jobs=1)
    expert = Expert(project, {first: slough.mask("first")})
    expert.point_at_examples()
    expert.label_until(100)
    later = rewritten("tide")
    project.add(later, survey="later", jobs=1)
    model = project.train()
    matched, as_it_is = (slough.f1(model.classify(later, adapt=adapt), "tide") for adapt in (True, False))
    assert matched > max(as_it_is + 0.2, 0.5)


def test_the_labelled_light_is_left_alone_and_its_new_beds_are_found(tmp_path, slough):
    summary = slough.model.classify(slough.image("same")).write(tmp_path / "map.tif")
    assert summary.adaptation == tags(tmp_path / "map.tif")["EGERIA_ADAPTATION"] == "none"
    mapped = read(tmp_path / "map.tif")
    assert np.array_equal(mapped, slough.model.classify(slough.image("same"), adapt=False))
    assert np.mean(mapped[slough.mask("same", "changes") == NEW] == WEED) > 0.7


@expecting("overlap, so the figures")
def test_a_map_depends_on_neither_the_batch_nor_the_window(tmp_path, slough):
    image = slough.image("tide")
    whole = slough.model.classify(image).to_pixels()
    slough.model.classify_all([slough.image("cleared"), image, slough.image("same")], tmp_path, jobs=2)
    assert np.array_equal(read(tmp_path / image.name), whole)
    assert np.array_equal(slough.model.classify(image).to_pixels(Window(300, 100, 70, 50)), whole[100:150, 300:370])


def test_the_map_records_its_adaptation_and_a_flag_turns_it_off(tmp_path, slough, egeria):
    command = ("classify", slough.image("tide"), "--model", slough.june.model_path, "-o", "maps", "--jobs", 1)
    path = tmp_path / "maps" / "later-tide.tif"
    assert "and unchecked; add it to the project as a survey, and label about 30" in " ".join(
        egeria(*command).out.split()
    )
    assert tags(path)["EGERIA_ADAPTATION"] == "matched to june, from the image alone"
    assert tags(path)["EGERIA_STANDING"].endswith("and unchecked")
    assert "--overwrite" in egeria(*command, "--no-adapt", status=1).err  # it would be another map
    (image,) = egeria(*command, "--no-adapt", "--overwrite", "--json").json["images"]
    assert image["adaptation"] == tags(path)["EGERIA_ADAPTATION"] == "none"
    assert image["standing"]["kind"] == "unchecked"
    assert np.array_equal(read(path), slough.model.classify(slough.image("tide"), adapt=False))


def test_an_added_survey_is_carried_over_and_known_wherever_its_files_lie(tmp_path, slough):
    slough.added(tmp_path / "project", "tide").train().save(tmp_path / "model")
    moved = shutil.copy(slough.image("tide"), tmp_path / "renamed.tif")
    summary = Model.load(tmp_path / "model").classify(moved).write(tmp_path / "map.tif")
    assert summary.adaptation == "matched to june, with the whole of september"
    mapped = read(tmp_path / "map.tif")
    assert slough.f1(mapped, "tide") > 0.85
    assert np.mean(mapped[slough.mask("tide", "changes") == REMOVED] == WEED) < 0.06


def test_a_survey_of_other_ground_is_carried_over_too(tmp_path, slough):
    with rasterio.open(slough.image("tide")) as dataset:
        elsewhere = write(tmp_path / "lake.tif", dataset.read(), transform=from_origin(400_000, 4_000_000, 0.5, 0.5))
    project = slough.june.copy(tmp_path / "project")
    project.add(elsewhere, survey="lake", jobs=1)
    assert slough.f1(project.train().classify(elsewhere), "tide") > 0.8


def test_where_all_is_cleared_the_map_says_so(tmp_path, slough):
    project = slough.added(tmp_path / "project", "cleared")
    assert np.mean(project.train().classify(slough.image("cleared")).to_pixels() == WEED) < 0.02
    slough.label(project, "cleared", 30)
    assert np.mean(project.train().classify(slough.image("cleared")).to_pixels() == WEED) < 0.01
    assert project.standings["september"].kind == "checked"


@expecting("of its own pixels")
def test_a_model_of_format_1_is_never_adapted(tmp_path, slough):
    old = Model.load(ROOT / "tests" / "fixtures" / "format-1" / "two-surveys" / "egeria.model")
    summary = old.classify(slough.image("tide")).write(tmp_path / "map.tif")
    assert (summary.adaptation, summary.standing, old.standings) == ("none", None, {})
    assert np.array_equal(read(tmp_path / "map.tif"), old.classify(slough.image("tide"), adapt=False))


# The first labels


def test_the_first_queries_go_to_old_beds_losses_and_gains(tmp_path, slough):
    tiles = slough.added(tmp_path / "project", "tide").query(10)
    assert {tile.image for tile in tiles} == {slough.image("tide")}
    was, is_now = (
        [bool(np.mean(slough.mask(day)[tile.window.slices] == WEED) > 0.5) for tile in tiles[:3]]
        for day in ("first", "tide")
    )
    assert (was, is_now) == ([True, True, False], [True, False, True])


def test_labelling_september_leaves_the_map_and_the_audit_of_june(tmp_path, slough, checked):
    june = slough.image("first")
    assert np.array_equal(checked.current_model().classify(june), slough.model.classify(june))
    assert slough.f1(checked.current_model().classify(slough.image("tide")), "tide") > 0.88
    project = checked.copy(tmp_path / "project")
    expert = Expert(project, {june: slough.mask("first")})
    for point in project.audit(30, survey="june"):
        expert.answer(point)
    before = project.estimate("june")
    slough.label(project, "tide", 5)
    assert project.train().id != checked.current_model().id
    assert project.audit(30, survey="june") == []
    assert project.estimate("june").notes == before.notes


def test_answers_overrule_the_old_labels_of_one_class_and_leave_the_others(tmp_path, slough):
    """What looks like June's weed has turned out to be bare, stained bottom."""
    project = slough.added(tmp_path / "project", "tide")
    truth = slough.mask("tide")
    Expert(project, {slough.image("tide"): np.where(truth == WEED, WATER, truth)}).label_until(len(project.labels) + 30)
    mapped = project.train().classify(slough.image("tide")).to_pixels()
    assert np.mean(mapped[truth == WEED] == WEED) < 0.1
    assert np.mean(mapped[truth == LAND] == LAND) > 0.97


# Standings


def test_a_standing_follows_the_labels(tmp_path, slough):
    project = slough.added(tmp_path / "project", "tide")
    assert {survey: str(standing) for survey, standing in project.standings.items()} == {
        "june": "mapped from its own 100 labels",
        "september": "carried over from june and unchecked; label about 30 tiles of september",
    }
    slough.label(project, "tide", 20)
    assert project.standings["september"].next_step == "label about 10 more tiles of september"
    slough.label(project, "tide", 10)
    assert str(project.standings["september"]) == "carried over from june and checked by 30 labels"
    assert project.train().standings == project.standings
    project.undo()
    assert project.standings["september"].kind == "unchecked"
    project.import_labels(slough.folder / "masks", values="codes")
    assert project.standings["september"].kind == "own labels"


def test_labels_of_dry_land_check_nothing(tmp_path, slough):
    project = slough.added(tmp_path / "project", "tide")
    inland = [y for y in range(8, SIDE, 16) if (slough.mask("tide")[y - 8 : y + 8, :32] == LAND).all()]
    for x, y in [(x, y) for y in inland for x in (8, 24)][:35]:
        project.label(project.tile_at(slough.image("tide"), x, y), "land")
    standing = project.standings["september"]
    assert (standing.kind, standing.labels) == ("unchecked", 35)
    assert standing.text.endswith("unchecked, since too few labels lie where weed is or was")


def test_a_few_labels_are_not_enough_for_a_survey_by_itself(tmp_path, slough):
    project = slough.added(tmp_path / "project", "tide")
    slough.label(project, "tide", 10)
    project.remove(slough.image("first"))
    standing = project.standings["september"]
    assert (standing.kind, standing.next_step) == ("unchecked", "label about 20 more tiles of september")


def test_a_flight_that_is_labelled_second_stays_carried_over_though_it_came_first(tmp_path, slough):
    project = Project.create(tmp_path / "project", slough.image("first"), draw_seasons.CLASSES, survey="june", jobs=1)
    project.add(slough.image("tide"), survey="september", jobs=1)
    slough.label(project, "tide", 40)
    september = project.train().classify(slough.image("tide")).to_pixels()
    expert = Expert(project, {slough.image("first"): slough.mask("first")})
    for tile in project.query(30, survey="june"):
        project.label(tile, project.classes[expert.class_of(tile)])
    assert [standing.kind for standing in project.standings.values()] == ["checked", "own labels"]
    assert np.array_equal(project.train().classify(slough.image("tide")), september)


def test_a_flight_added_to_another_survey_does_not_borrow_the_others_standing(tmp_path, slough):
    project = slough.june.copy(tmp_path / "project")
    project.add(slough.image("tide"), "june", jobs=1)
    assert str(project.standings["june"]) == (
        "mapped from its own 100 labels, but unchecked on the last 1 image added; label about 30 tiles of june"
    )
    slough.label(project, "tide", 30)
    assert project.standings["june"].kind == "own labels"


def test_a_survey_that_was_not_matched_does_not_say_so(tmp_path, slough):
    with rasterio.open(slough.image("tide")) as dataset:
        tiny = write(tmp_path / "tiny.tif", dataset.read()[:, :48, :48])
    project = slough.june.copy(tmp_path / "project")
    project.add(tiny, survey="tiny")
    summary = project.train().classify(tiny).write(tmp_path / "map.tif")
    assert (summary.adaptation, summary.standing.next_step) == ("none", "label about 2 tiles of tiny")


def test_a_change_on_imagery_unlike_anything_labelled_warns(tmp_path, slough):
    with rasterio.open(slough.image("same")) as dataset:
        pixels, grid = dataset.read(), dataset.transform
    halves = [
        write(tmp_path / "north.tif", pixels[:, :400], transform=grid),
        write(tmp_path / "south.tif", 255 - pixels[:, 400:], transform=grid * grid.translation(0, 400)),
    ]
    project = slough.june.copy(tmp_path / "project")
    project.add(halves, survey="september", jobs=1)
    for y, x in np.ndindex(10, 25):
        project.label(project.tile_at(halves[0], 32 * x, 40 * y), project.classes[slough.mask("same")[40 * y, 32 * x]])
    change = project.change("june", "september")
    assert change.standings["september"].kind == "own labels"
    assert change.classes["weed"].warning == "unfamiliar imagery"
    assert "unlike anything labelled" in change.warnings[0]


@expecting("report leads with weed")
def test_every_command_shows_the_standing(tmp_path, slough, egeria):
    slough.june.copy(tmp_path / "project").close()
    commands = [
        ("add", slough.image("tide"), "--survey", "september"),
        ("status",),
        ("classify", slough.image("tide"), "-o", "maps"),
        ("change",),
        ("report", "-o", "report.html", "--csv", "report.csv"),
    ]
    words = "carried over from june and unchecked; label about 30 tiles of september"
    for command in commands:
        assert words in " ".join(egeria(*command, "--project", "project").out.split())
    assert words in (tmp_path / "report.html").read_text("utf-8")
    assert any(words in row for row in csv.reader((tmp_path / "report.csv").read_text("utf-8-sig").splitlines()))
    commands[0] = ("add", slough.image("same"), "--survey", "september")
    commands[2] += ("--overwrite",)
    for command in commands:
        printed = egeria(*command[: 1 if command[0] == "report" else None], "--project", "project", "--json")
        assert '"kind": "unchecked"' in json.dumps(printed.json), command[0]


def test_a_change_that_rests_on_an_unchecked_survey_says_so_beside_each_figure(tmp_path, slough, egeria):
    slough.added(tmp_path / "project", "tide").close()
    result = egeria("change", "--project", "project")
    rows = [line for line in result.out.splitlines() if line.split()[:1] in (["(all)"], ["land"], ["weed"])]
    assert len(rows) == 3
    assert all("! september unchecked" in row for row in rows)
    assert "Warning: Do not report this change yet" in result.out
    assert "Next: egeria label --project" in result.err


def test_a_checked_change_is_near_the_truth_and_needs_no_warning(tmp_path, slough, checked):
    change = checked.copy(tmp_path / "project").change("june", "september")
    weed = change.classes["weed"]
    before, after = (np.mean(slough.mask(day) == WEED) * change.shared_hectares for day in ("first", "tide"))
    assert weed.gained - weed.lost == pytest.approx(after - before, abs=before / 10)
    assert (weed.warning, change.warnings) == (None, [])


def test_careless_labels_check_nothing(tmp_path, slough):
    project = slough.added(tmp_path / "project", "tide")
    careless = Expert(project, {slough.image("tide"): slough.mask("tide")}, mistakes=0.5)
    careless.label_until(len(project.labels) + 40)
    change = project.change("june", "september")
    assert change.classes["weed"].warning == "september unchecked"
    assert "predicts the wrong class for its labels" in change.warnings[0]


# Starting from a model


def test_a_model_starts_a_project_that_needs_nothing_else_of_its_own(tmp_path, slough, egeria):
    slough.model.save(tmp_path / "shared.model")
    result = egeria(
        "init", "lake", slough.image("tide"), "--from", "shared.model", "--classes", "boat", "--survey", "lake"
    )
    assert f"lake is carried over from model {slough.model.id} and unchecked" in " ".join(result.out.split())
    (tmp_path / "shared.model").unlink()
    project = Project.open(tmp_path / "lake").copy(tmp_path / "copy")
    assert (project.classes, project.labels) == (["water", "land", "weed", "boat"], [])
    with pytest.warns(EgeriaWarning, match="No label yet for boat"):
        assert slough.f1(project.train().classify(slough.image("tide")), "tide") > 0.8


def test_the_inherited_examples_follow_a_renamed_class_and_give_way_to_labels(tmp_path, slough):
    project = Project.create(tmp_path / "lake", slough.image("tide"), from_model=slough.model, survey="lake", jobs=1)
    project.rename_class("weed", "egeria")
    slough.label(project, "tide", 30)
    assert project.standings["lake"].kind == "checked"
    assert slough.f1(project.train().classify(slough.image("tide")), "tide") > 0.85


def test_a_project_keeps_the_tiles_of_its_model(tmp_path, slough):
    fine = slough.june.copy(tmp_path / "fine")
    fine.configure(tile_size=8)
    project = Project.create(tmp_path / "lake", slough.image("same"), from_model=fine.train(), jobs=1)
    assert project.query(1)[0].window.width == 8
    with pytest.raises(EgeriaError, match="Leave out `tile_size=`"):
        Project.create(tmp_path / "other", slough.image("same"), tile_size=32, from_model=slough.model)
    assert not (tmp_path / "other").exists()


def test_a_model_of_format_1_starts_a_project_too(tmp_path):
    folder = ROOT / "tests" / "fixtures" / "format-1" / "two-surveys"
    image = shutil.copy(folder / "june-a.tif", tmp_path)
    project = Project.create(tmp_path / "lake", image, from_model=folder / "egeria.model", jobs=1)
    assert np.mean(project.train().classify(image).to_pixels() == read(folder / "maps" / "june-a.tif")) > 0.9
