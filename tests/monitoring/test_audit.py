import csv
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import rasterio
import shapely
from rasterio.transform import from_origin
from rasterio.warp import reproject

from egeria_al import EgeriaError, Project, Report, Zones
from egeria_al.mapping.job import MapJob
from egeria_al.monitoring import audits as audit
from scenes import CLASSES, UTM, UTM_SCALE, expecting, geojson, layout, lonlat, paint, read, ring, scene, write

PIXEL = 0.25 * UTM_SCALE / 10_000


def answer_all(project, points, truth=None):
    for point in points:
        project.answer(point, CLASSES[(layout() if truth is None else truth)[point.y, point.x]])


def test_the_audit_corrects_the_map_and_never_trains_it(project):
    before, truth = project.train(), layout().copy()
    truth[:48, :48] = 2
    answer_all(project, project.audit(400), truth)
    egeria = project.estimate()["egeria"]
    assert egeria.mapped_share == pytest.approx(1 / 3, abs=0.01)
    assert 0.4 < egeria.share.low < 0.5 < egeria.share.high < 0.6
    assert egeria.hectares.value == pytest.approx(egeria.share.value * truth.size * PIXEL)
    assert egeria.producers_accuracy.low < 2 / 3 < egeria.producers_accuracy.high
    strata = project.estimate().strata
    assert sum(s.weight * s.answers["egeria"] / sum(s.answers.values()) for s in strata) == pytest.approx(
        egeria.share.value
    )
    assert (len(project.labels), project.train().id) == (12, before.id)


def test_stopping_resuming_extending_and_retraining(project, image):
    points = project.audit(60, seed=3)
    answer_all(project, points[:25])
    assert Project.open(project.folder).audit(60) == points[25:]
    assert "35 points are still to answer" in project.estimate().notes[0]
    project.label(project.tile_at(image, 20, 20), "egeria")
    project.train()
    extended = project.audit(80)
    assert (extended[:35], len(extended)) == (points[25:], 55)
    answer_all(project, extended)
    assert project.audit(30) == []
    estimates = project.estimate()
    assert (estimates.model, estimates.points_answered) == (project.train().id, 80)
    assert estimates["egeria"].share.low < 1 / 3 < estimates["egeria"].share.high


def test_only_a_new_audit_sets_answers_aside_and_it_keeps_them(project):
    first = project.audit(40)
    answer_all(project, first)
    second = project.audit(30, new=True)
    answer_all(project, second)
    assert len({(p.x, p.y) for p in first} & {(p.x, p.y) for p in second}) <= 1
    assert (project.estimate().points_answered, project.estimate(audit=1).points_answered) == (30, 40)
    with pytest.raises(EgeriaError, match="answers of audit 1 no longer count"):
        project.audit(50, audit=1)


@expecting("No label yet for")
def test_what_cannot_be_said_is_said_plainly(project):
    with pytest.raises(EgeriaError, match="has no audit"):
        project.estimate()
    project.add_class("hyacinth")
    points = project.audit(60)
    answer_all(project, points[2:7])
    with pytest.raises(EgeriaError, match=r"too few answered points \(5"):
        project.estimate()
    answer_all(project, points[7:])
    project.answer(points[0], None)
    estimates = project.estimate()
    notes, never = " ".join(estimates.notes), estimates["hyacinth"]
    for words in ('"Can\'t tell" at 1 of', "no answer at 1 of", "No point was answered as hyacinth"):
        assert words in notes
    assert (never.share.low, never.share.high > 0.03, never.producers_accuracy, estimates.more_points("hyacinth")) == (
        0,
        True,
        None,
        None,
    )


@expecting("unlike anything labelled")
def test_points_are_drawn_by_ground_and_overlap_counts_once(tmp_path, project):
    coarse = write(
        tmp_path / "coarse.tif", paint(np.full((48, 72), 2)), transform=from_origin(500_048, 4_200_000, 1, 1)
    )
    project.add([coarse])
    points = project.audit(300)
    assert min(point.x for point in points if point.image == coarse) >= 24
    for point in points:  # the map's egeria is right on the fine image only, so drawing by pixels would show
        project.answer(point, "water" if point.image == coarse else CLASSES[point.x // 48])
    egeria = project.estimate()["egeria"]
    assert project.estimate().surveyed_hectares == pytest.approx(96 * 240 * PIXEL, rel=1e-5)
    assert (egeria.mapped_share, egeria.share.value) == (pytest.approx(0.6, abs=0.01), pytest.approx(0.2, abs=0.06))


@expecting("unlike anything labelled")
def test_surveys_are_never_added_together(tmp_path, project):
    project.add([write(tmp_path / "b.tif", paint(np.zeros((96, 144), int)))], survey="next year")
    answer_all(project, project.audit(40), np.zeros((96, 144), int))
    answer_all(project, project.audit(40, survey="survey-1"))
    assert project.estimate()["egeria"].share.value == 0
    assert project.estimate("survey-1").surveyed_hectares == pytest.approx(96 * 144 * PIXEL)


@pytest.mark.parametrize("suffix", ["csv", "gpkg"])
def test_a_check_from_a_boat_without_one_training_label(tmp_path, image, model_file, egeria, suffix):
    egeria("init", ".", image, "--classes", "egeria,water,land")
    egeria("audit", "--points", 50, "--model", model_file, "--export", f"boat.{suffix}")
    egeria("audit", "--export", "again.csv")
    rows = list(csv.DictReader((tmp_path / "again.csv").read_text("utf-8-sig").splitlines()))
    assert (float(rows[0]["lon"]), float(rows[0]["lat"])) == pytest.approx(
        lonlat(int(rows[0]["x"]) + 0.5, int(rows[0]["y"]) + 0.5), abs=1e-8
    )
    assert "left blank: 50" in egeria("audit", "--import", f"boat.{suffix}").err
    lines = ["Point;Answer", *(f"{row['point']};{CLASSES[int(row['x']) // 48].upper()}" for row in rows[1:])]
    lines.append(f"{rows[0]['point']};?")
    (tmp_path / "back.csv").write_text("\n".join([*lines, f"{rows[1]['point']};shark"]))
    assert "line 52" in egeria("audit", "--import", "back.csv", status=1).err
    (tmp_path / "back.csv").write_text("\n".join(lines))
    figures = egeria("audit", "--import", "back.csv", "--json").json
    assert (figures["points_answered"], figures["overall_accuracy"]["value"] > 0.95) == (49, True)
    assert egeria("report", "--json").json["audit"] == figures


@expecting("lies outside the surveyed imagery")
def test_zones(tmp_path, project, egeria, image, model_file):
    sites = [
        ({"name": name}, "Polygon", [ring(*box)])
        for name, box in {"Bay": (24, 0, 72, 40), "Far": (900, 0, 950, 40)}.items()
    ]
    zones, bay = geojson(tmp_path / "z.geojson", *sites), 48 * 40
    points = project.audit(30, zones=zones)
    assert all(24 <= point.x < 72 and point.y < 40 for point in points)
    answer_all(project, points)
    assert project.estimate().surveyed_hectares == pytest.approx(bay * PIXEL)
    for result in (
        egeria("report", "--json", "--project", project.folder, "--zones", zones),
        egeria("classify", image, "--model", model_file, "-o", "o", "--zones", zones, "--json"),
    ):
        by_zone = result.json["mapped_zones"]
        assert (by_zone["Far"], sum(cover["pixels"] for cover in by_zone["Bay"].values())) == (None, bay)
        assert by_zone["Bay"]["water"]["hectares"] == pytest.approx(bay / 2 * PIXEL, rel=0.05)
    with pytest.raises(EgeriaError, match="sites lie outside"):
        project.audit(30, zones=geojson(tmp_path / "far.geojson", sites[1]))


@expecting("unlike anything labelled")
def test_change_on_the_shared_ground_in_any_crs(tmp_path, project, egeria):
    later = layout().copy()
    later[:48, :48], later[48:, 96:] = 2, 0
    grid = {"crs": "EPSG:3857"}
    from pyproj import Transformer

    grid["transform"] = from_origin(
        *Transformer.from_crs(4326, 3857, always_xy=True).transform(*lonlat(0, 16)), 0.633, 0.636
    )
    moved = np.zeros((3, 96, 144), np.uint8)
    reproject(
        paint(later, 1),
        moved,
        src_transform=UTM["transform"],
        src_crs=UTM["crs"],
        dst_transform=grid["transform"],
        dst_crs=grid["crs"],
    )
    project.add([write(tmp_path / "b.tif", moved, nodata=0, **grid)], survey="later")
    zones = geojson(tmp_path / "z.geojson", ({"name": "West"}, "Polygon", [ring(0, 0, 48, 96)]))
    result = egeria("change", "--project", project.folder, "--json", "-o", "change").json
    found = result["classes"]["egeria"]
    assert [found[kind] / PIXEL for kind in ("gained", "lost", "unchanged")] == pytest.approx(
        [32 * 48, 48 * 48, 32 * 48], rel=0.15
    )
    assert (found["audited_net"], result["shared_hectares"]) == (None, pytest.approx(80 * 144 * PIXEL, rel=0.02))
    assert read(result["maps"][0])[[10, 10, 10, 60, 90], [70, 120, 20, 120, 5]].tolist() == [0, 1, 2, 3, 255]
    with rasterio.open(result["maps"][0]) as out:
        assert out.tags()["CLASS_2"] == "egeria gained"
    west = project.change("survey-1", "later", zones=zones).zones["West"]["egeria"]
    assert (west.gained, west.lost) == (pytest.approx(found["gained"], rel=0.1), 0)


@expecting("unlike anything labelled")
def test_audited_surveys_give_a_net_change_with_an_interval(tmp_path, project):
    later = layout().copy()
    later[:, :24] = 2
    project.add([write(tmp_path / "b.tif", paint(later, 1))], survey="later")
    answer_all(project, project.audit(100), later)
    answer_all(project, project.audit(100, survey="survey-1"))
    change = project.change("survey-1", "later")
    net = change.classes["egeria"].audited_net
    assert change.classes["egeria"].answers == 200
    assert 0 < net.low < 24 * 96 * PIXEL < net.high
    project.add(
        [write(tmp_path / "c.tif", scene(seed=3), transform=from_origin(600_000, 4_200_000, 0.5, 0.5))],
        survey="elsewhere",
    )
    with pytest.raises(EgeriaError, match="share no surveyed ground"):
        project.change("later", "elsewhere")


def test_mapping_for_an_audit_tells_its_progress(project):
    told = []
    project.audit(30, progress=lambda done, total: told.append((done, total)))
    assert told[-1] == (1, 1)


def test_an_audit_of_one_zone_adds_to_the_others_and_each_can_be_shown(tmp_path, project, egeria, monkeypatch):
    first = project.audit(60)
    answer_all(project, first)
    zones = geojson(tmp_path / "z.geojson", ({"name": "Bay"}, "Polygon", [ring(24, 0, 72, 40)]))
    monkeypatch.chdir(project.folder)
    held = sum(24 <= point.x < 72 and point.y < 40 for point in first)
    more = project.audit(30, zones=zones)
    answer_all(project, more)
    assert len(more) == 30 - held < 30
    assert (project.estimate().points_answered, project.estimate(zones=zones).points_answered) == (90 - held, 30)
    listed = egeria("audit", "--list", "--json").json["audits"]
    assert [(row["audit"], row["zones"]) for row in listed] == [(1, ""), (2, "Bay")]
    assert egeria("audit", "--json", "--audit", 1).json["points_answered"] == 60
    assert egeria("report", "--json", "--audit", 1).json["audit"]["points_answered"] == 60
    assert egeria("report", "--json").json["audit"]["zones"] is None
    assert egeria("audit", "--points", 100 - held, "--export", "more.csv", "--json").json["points"] == 10
    (tmp_path / "back.csv").write_text(f"point,answer\n{first[0].id},?\n{project.audit(1)[0].id},land\n")
    imported = egeria("audit", "--import", tmp_path / "back.csv")
    assert "2, 1 of them in place of earlier ones" in imported.err
    assert imported.err.endswith("Next: egeria audit\n")
    assert egeria("audit", "--export", "all.csv", "--answered", "--json").json["points"] == 100 - held


def test_two_who_draw_at_once_draw_the_points_once(project, monkeypatch):
    find_candidates = audit._candidates

    def interrupted(*arguments):
        monkeypatch.setattr(audit, "_candidates", find_candidates)
        Project.open(project.folder).audit(25)
        return find_candidates(*arguments)

    monkeypatch.setattr(audit, "_candidates", interrupted)
    assert (len(project.audit(40)), [each.points for each in project.audits]) == (40, [40])


@pytest.mark.parametrize(("truth", "helps"), [(layout(), "answers"), (np.roll(layout(), 30, axis=1), "labels")])
def test_status_says_from_the_maps_accuracy_what_would_help(project, egeria, truth, helps):
    assert project.status().helps_more is None
    answer_all(project, project.audit(60), truth)
    status, egeria_figures = project.status(), project.estimate()["egeria"]
    assert (status.helps_more, status.users_accuracy) == (helps, egeria_figures.users_accuracy.value)
    advice = {"answers": "needs no more labels", "labels": "More labels would help"}[helps]
    assert advice in " ".join(egeria("status", "--project", project.folder).out.split())


def test_maps_in_use_are_not_cleared_away(tmp_path, project, image):
    project.add(write(tmp_path / "b.tif", scene(seed=1)), "later")
    change = project.change("survey-1", "later")
    other = Project.open(project.folder)

    def map_with_new_models(rows):
        for y in rows:
            other.label(other.tile_at(image, 20, y), "water")
            other.change("survey-1", "later")

    map_with_new_models([8, 24, 40])
    assert read(change.write_maps("egeria", tmp_path)[0]).shape == (96, 144)
    folder = project.folder / "cache" / "maps" / change.models[0]
    del change
    map_with_new_models([72, 88])
    assert not folder.exists()


def test_zones_are_never_dropped_in_silence(tmp_path, project):
    answer_all(project, project.audit(30))
    zones = geojson(tmp_path / "z.geojson", ({"name": "Bay"}, "Polygon", [ring(24, 0, 72, 40)]))
    for call in (project.estimate, project.audit):
        with pytest.raises(EgeriaError, match="keeps its own sites and model"):
            call(audit=1, zones=zones)
    with pytest.raises(EgeriaError, match="longitude and latitude"):
        Zones({"Bay": shapely.box(500_000, 4_199_000, 500_050, 4_200_000)})


def test_two_who_need_one_map_at_once_paint_it_once(project, monkeypatch):
    model = project.train()
    paint_job, painted = MapJob.paint, []

    def slowly(*arguments):
        painted.append(time.sleep(0.5))
        return paint_job(*arguments)

    monkeypatch.setattr(MapJob, "paint", slowly)
    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(lambda _: Report(Project.open(project.folder), model=model).mapped, range(2))
    assert (first, len(painted)) == (second, 1)


def test_a_report_outlives_a_renamed_class(tmp_path, project):
    report = Report(project)
    project.rename_class("egeria", "weed")
    report.write_html(tmp_path / "report.html")
    assert "mapped as egeria" in (tmp_path / "report.html").read_text("utf-8")
