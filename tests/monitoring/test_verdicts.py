"""Audits by zone, and of change. The later flight loses the bed's north half, and gains one in the north-west."""

import csv
import shutil
from dataclasses import astuple

import numpy as np
import pytest
import shapely
from rasterio.transform import from_origin
from scipy.ndimage import gaussian_filter

from egeria_al import EgeriaError, EgeriaWarning, Project, Report, Zones
from scenes import CLASSES, UTM, UTM_SCALE, expecting, layout, paint, taught, write
from seasons import LATER, SITES, answer_pairs, answer_points, sites_file, two_flights

PIXEL = 0.25 * UTM_SCALE / 10_000
pytestmark = expecting("unlike anything labelled", "Outside the area of interest")


@pytest.fixture
def flights(tmp_path):
    return two_flights(tmp_path)


def holds(interval, pixels):
    return interval.low - 1e-9 <= pixels * PIXEL <= interval.high + 1e-9


def test_every_zone_gets_points_and_an_interval_and_the_total_is_of_all_the_ground(flights):
    points = flights.audit(240)
    answer_points(flights, points)
    whole = flights.estimate()
    assert whole.surveyed_hectares == pytest.approx(LATER.size * PIXEL)
    assert holds(whole["egeria"].hectares, np.sum(LATER == 2))
    for name, (left, top, right, bottom) in SITES.items():
        own = flights.estimate(zone=name.upper())
        assert own.points_answered == sum(left <= p.x < right and top <= p.y < bottom for p in points) >= 40
        assert own.surveyed_hectares == pytest.approx((right - left) * (bottom - top) * PIXEL)
        assert holds(own["egeria"].hectares, np.sum(LATER[top:bottom, left:right] == 2))
        assert own["egeria"] == whole.by_zone[name]["egeria"]
    with pytest.raises(EgeriaError, match="These sites have enough: treated, spreading, untouched"):
        flights.estimate(zone="elsewhere")


def test_ground_in_two_zones_counts_in_each_and_once_in_the_total(tmp_path, flights):
    zones = sites_file(tmp_path, {"west": (72, 48, 120, 96), "east": (108, 48, 144, 96)})
    answer_points(flights, flights.audit(80, zones=zones))
    whole = flights.estimate()
    sizes = [figures.surveyed_hectares / PIXEL for figures in (whole, *whole.by_zone.values())]
    assert sizes == pytest.approx([72 * 48, 48 * 48, 36 * 48])
    assert whole["egeria"].hectares.value == pytest.approx(48 * 48 * PIXEL, rel=0.05)


def test_too_few_points_for_the_zones_still_audit_the_whole(flights):
    with pytest.warns(EgeriaWarning, match="Give `n=30` for that"):
        answer_points(flights, flights.audit(25))
    assert (flights.estimate().points_answered, any(row.zones for row in flights.estimate().strata)) == (25, False)
    assert len(flights.audit(40)) == 15


def test_an_extended_audit_of_a_wrong_map_is_unbiased(flights):
    truth, found = (np.arange(96)[:, None] < 20) * np.full(144, 2), []
    for seed in range(12):
        for size, new in ((40, True), (100, False)):
            answer_points(flights, flights.audit(size, seed, new=new), truth)
        found.append(flights.estimate()["egeria"].share.value)
    assert np.mean(found) == pytest.approx(20 / 96, abs=0.035)


def test_the_plan_chooses_the_points_for_a_width_and_draws_none(flights):
    plan = flights.plan_audit(width=0.15)
    assert (flights.audits, max(zone.share for zone in plan.zones.values())) == ([], pytest.approx(0.145, abs=0.005))
    assert flights.plan_audit(plan.whole.points // 2).whole.share > 1.3 * plan.whole.share
    answer_points(flights, flights.audit(plan.whole.points))
    for name, own in flights.estimate().by_zone.items():
        share = own["egeria"].share
        assert (own.points_answered, share.high - share.low <= 0.15) == (plan.zones[name].points, True)
    assert flights.plan_audit().whole == plan.whole
    with pytest.raises(EgeriaError, match="Ask for a wider one"):
        flights.plan_audit(width=0.001)


def test_each_site_gets_its_verdict(flights):
    unaudited = flights.change("june", "september").zones["treated"]["egeria"]
    assert (unaudited.verdict, unaudited.audited_net, unaudited.lost > 0) == ("cannot tell yet", None, True)
    pairs = flights.audit_change("june", "september", 120)
    assert all((pair.before.x, pair.before.y) == (pair.after.x, pair.after.y) for pair in pairs)
    answer_pairs(flights, pairs)
    change = flights.change("june", "september")
    treated, spreading, untouched = (change.zones[name]["egeria"] for name in SITES)
    assert [site.verdict for site in (treated, spreading, untouched)] == ["fell", "grew", "steady"]
    assert all([holds(treated.audited_loss, 48 * 48), holds(treated.audited_gain, 0), holds(untouched.audited_net, 0)])
    assert holds(spreading.audited_net, 32 * 32)
    assert holds(change.classes["egeria"].audited_net, 32 * 32 - 48 * 48)
    assert change.zones["treated"]["water"].verdict == "grew"
    assert (change.classes["egeria"].answers, change.places) == (240, 120)
    assert (treated.audited_gone.value, treated.audited_gone.low > 0.7) == (pytest.approx(1), True)
    assert (untouched.audited_gone.value, untouched.audited_gone.high < 0.3) == (0, True)


def test_verdicts_follow_the_answers_however_wrong_both_maps_are(flights):
    before, after = np.zeros((2, 96, 144), int)
    after[:24, 96:], before[:48, :48] = 2, 2
    answer_pairs(flights, flights.audit_change("june", "september", 160), before, after)
    zones = flights.change("june", "september").zones
    assert [zones[name]["egeria"].verdict for name in SITES] == ["grew", "fell", "cannot tell yet"]
    assert holds(zones["treated"]["egeria"].audited_net, 24 * 48)


def test_a_change_audit_resumes_extends_and_outlives_labels_and_its_model(flights):
    pairs = flights.audit_change("june", "september", 60)
    answer_pairs(flights, pairs[:40])
    flights.answer(pairs[40].before, "water")
    assert flights.audit_change("june", "september", 60) == pairs[40:]
    assert "39 points are still to answer" in " ".join(flights.change("june", "september").notes)
    answer_pairs(flights, flights.audit_change("june", "september", 90))
    then = flights.change("june", "september").zones["treated"]["egeria"].audited_net
    for image in flights.images:
        flights.label(flights.tile_at(image.path, 120, 70), "water")
    flights.train()
    shutil.rmtree(flights.folder / "audited-models")
    assert flights.change("june", "september").zones["treated"]["egeria"].audited_net == then
    assert len(flights.audit_change("june", "september", 100, audit=1)) == 10
    with pytest.raises(EgeriaError, match=r"Its answers still count\. Restore the file from a backup"):
        flights.estimate(audit=1)


def test_a_report_needs_no_copy_of_the_audited_model(flights):
    answer_points(flights, flights.audit(60))
    figures = Report(flights, alone=True).to_dict()
    shutil.rmtree(flights.folder / "audited-models")
    assert Report(flights, alone=True).to_dict() == figures
    flights.label(flights.tile_at("september.tif", 120, 70), "water")
    flights.train()
    shares = Report(flights, alone=True).to_dict()["audit"]["classes"]["egeria"]["share"]
    assert shares == pytest.approx(figures["audit"]["classes"]["egeria"]["share"])


def test_more_answers_at_one_site_narrow_it_and_leave_the_others(tmp_path, flights):
    answer_pairs(flights, flights.audit_change("june", "september", 120))
    then = flights.change("june", "september").zones
    one = sites_file(tmp_path, {"spreading": SITES["spreading"]})
    answer_pairs(flights, flights.audit_change("june", "september", 90, zones=one))
    now = flights.change("june", "september").zones
    old, new = (zones["spreading"]["egeria"].audited_net for zones in (then, now))
    assert (now["spreading"]["egeria"].answers, new.high - new.low < 0.7 * (old.high - old.low)) == (180, True)
    assert now["treated"] == then["treated"]


def test_a_third_date_asks_no_place_twice_and_each_date_has_one_figure(tmp_path, flights):
    flights.add(write(tmp_path / "november.tif", paint(LATER, 2), **UTM), "november")
    asked = []
    for dates in (("june", "september"), ("september", "november"), ("june", "november")):
        for point in (point for pair in flights.audit_change(*dates, 150) for point in pair.unanswered):
            flights.answer(point, CLASSES[(layout() if point.image.stem == "june" else LATER)[point.y, point.x]])
            asked.append((point.image, point.x, point.y))
    assert len(asked) == len(set(asked)) < 0.65 * 6 * 150
    first, second = flights.change("june", "september"), flights.change("september", "november")
    course = {area.zone: area.audited for area in flights.course() if area.survey == "september"}
    for name in SITES:
        site = first.zones[name]["egeria"]
        others = (
            second.zones[name]["egeria"].audited_before,
            course[name],
            flights.estimate("september", zone=name)["egeria"].hectares,
        )
        assert [astuple(other) for other in others] == [pytest.approx(astuple(site.audited_after))] * 3
        assert site.audited_before.value + site.audited_net.value == pytest.approx(site.audited_after.value)


def test_other_zones_and_a_smaller_area_use_the_same_answers(tmp_path, flights):
    pairs = flights.audit_change("june", "september", 200)
    answer_pairs(flights, pairs)
    north = flights.change("june", "september", zones=sites_file(tmp_path, {"north": (0, 0, 144, 40)})).classes[
        "egeria"
    ]
    assert north.answers == 2 * sum(pair.after.y < 40 for pair in pairs)
    assert holds(north.audited_net, np.sum(LATER[:40] == 2) - np.sum(layout()[:40] == 2))
    flights.set_area(sites_file(tmp_path, {"east": (110, 0, 144, 96)}))
    east = flights.change("june", "september").classes["egeria"]
    assert (east.verdict, holds(east.audited_net, -34 * 48)) == ("fell", True)


def test_ground_that_no_audit_sampled_gets_no_figure(tmp_path, flights):
    flights.set_area(sites_file(tmp_path, {"north": (0, 0, 144, 70)}))
    answer_pairs(flights, flights.audit_change("june", "september", 150))
    flights.set_area(sites_file(tmp_path, {"lower": (0, 10, 144, 96)}))
    change = flights.change("june", "september")
    assert [change.zones[name]["egeria"].audited_net is not None for name in SITES] == [True, True, False]
    assert change.classes["egeria"].audited_net is None


@pytest.mark.parametrize("seed", [0, 1])
def test_a_colleagues_answers_join_ours_whatever_their_seed(tmp_path, flights, seed):
    flights.train()
    theirs = flights.copy(tmp_path / "theirs")
    ours_pairs, their_pairs = (
        flights.audit_change("june", "september", 120),
        theirs.audit_change("june", "september", 120, seed),
    )
    answer_pairs(flights, ours_pairs[:60] if seed == 0 else ours_pairs)
    answer_pairs(theirs, their_pairs[60:] if seed == 0 else their_pairs)
    alone = flights.change("june", "september").classes["egeria"].audited_net
    assert flights.merge(theirs.folder).audits == seed
    change = flights.change("june", "september")
    net = change.classes["egeria"].audited_net
    assert (change.classes["egeria"].answers, holds(net, 32 * 32 - 48 * 48)) == (240 * (1 + seed), True)
    assert net.high - net.low < 0.8 * (alone.high - alone.low)
    assert flights.audit_change("june", "september", 120) == []


def test_an_audit_left_to_itself_goes_where_verdicts_are_open_and_ends(flights):
    assert (flights.verdicts("june", "september"), flights.needs_answers("june", "september")) == ({}, False)
    while pairs := flights.audit_change("june", "september", "auto"):
        assert flights.needs_answers("june", "september")
        answer_pairs(flights, pairs)
    sites = {name: classes["egeria"] for name, classes in flights.change("june", "september").zones.items()}
    assert [site.verdict for site in sites.values()] == ["fell", "grew", "steady"]
    assert flights.verdicts("june", "september").items() >= {name: site.verdict for name, site in sites.items()}.items()
    assert max(site.answers for site in sites.values()) <= 60  # each has its verdict within two batches
    assert sites["untouched"].steady_margin == pytest.approx(48 * 48 * PIXEL / 4, rel=0.02)
    assert not flights.needs_answers("june", "september")


def test_the_margin_of_steady_can_be_set_and_is_stated(flights, egeria):
    answer_pairs(flights, flights.audit_change("june", "september", 160))
    shown = " ".join(egeria("change", "--project", "p").out.split())
    assert "untouched steady: within 0.0144 ha of no change" in shown
    assert (
        "under 2% of its earlier cover, or under 1% of its area"
        in egeria("set", "--steady", 2, 1, "--project", "p").out
    )
    assert flights.change("june", "september").zones["untouched"]["egeria"].verdict == "cannot tell yet"
    assert "takes two shares" in egeria("set", "--steady", 200, 1, "--project", "p", status=1).err


def test_audits_of_equally_much_but_other_ground_give_no_change(tmp_path, flights):
    flights.set_zones(None)
    for survey, name in (("june", "treated"), ("september", "untouched")):
        answer_points(flights, flights.audit(30, survey=survey, zones=sites_file(tmp_path, {"site": SITES[name]})))
    flights.set_area(sites_file(tmp_path, {"site": SITES["treated"]}))
    assert flights.change("june", "september").classes["egeria"].audited_net is None


def test_a_site_keeps_its_answers_when_its_ground_changes(tmp_path, flights):
    answer_pairs(flights, flights.audit_change("june", "september", 160))
    flights.import_edits(sites_file(tmp_path, {"cloud": (4, 4, 8, 8)}), name="not surveyed")
    flights.set_zones(sites_file(tmp_path, SITES | {"untouched": (90, 48, 138, 96)}))
    zones = flights.change("june", "september").zones
    assert [zones[name]["egeria"].verdict for name in ("treated", "spreading")] == ["fell", "grew"]
    assert holds(zones["untouched"]["egeria"].audited_after, 42 * 48)


def test_pairs_are_the_same_ground_on_other_grids(tmp_path, project):
    coarse = write(tmp_path / "b.tif", paint(layout()[8::2, 8::2]), transform=from_origin(500_004, 4_199_996, 1, 1))
    project.add(coarse, "later")
    for pair in project.audit_change("survey-1", "later", 30):
        assert pair.after.image == coarse
        assert ((pair.before.x - 8) // 2, (pair.before.y - 8) // 2) == (pair.after.x, pair.after.y)


@pytest.mark.parametrize(("metres", "matters"), [(0, False), (1, False), (5, True)])
def test_the_offset_that_remains_between_the_flights_is_measured(tmp_path, metres, matters):
    grain = gaussian_filter(np.random.default_rng(0).normal(0, 20, (96, 144)), 1.5)
    first, later = (
        (paint(layout(), seed) * gain + grain).clip(1, 250).astype(np.uint8) for seed, gain in ((0, 1), (1, 0.8))
    )
    project = taught(tmp_path / "p", write(tmp_path / "a.tif", first))
    moved = write(tmp_path / "b.tif", later, transform=from_origin(500_000 + metres, 4_200_000, 0.5, 0.5))
    project.add(moved, "later", align="none")
    change = project.change("survey-1", "later")
    assert change.offset_metres == pytest.approx(metres, abs=0.2)
    assert any("m apart" in warning for warning in change.warnings) == matters
    if matters:
        with pytest.warns(EgeriaWarning, match="5.0 m apart"):
            project.audit_change("survey-1", "later", 20)


def test_an_offset_is_not_made_up_from_noise(tmp_path, project):
    project.add(write(tmp_path / "b.tif", paint(np.zeros((96, 144), int), 1)), "later")
    assert project.change("survey-1", "later").offset_metres is None


def test_the_course_over_three_surveys(tmp_path, flights, egeria):
    answer_pairs(flights, flights.audit_change("june", "september", 90))
    flights.add(write(tmp_path / "november.tif", paint(LATER[:72], 2), **UTM), "november")
    treated = [area for area in flights.course() if area.zone == "treated"]
    assert [(area.survey, area.audited is not None) for area in treated] == [
        ("june", True),
        ("september", True),
        ("november", False),
    ]
    assert holds(treated[0].audited, 48 * 48)
    assert holds(treated[1].audited, 0)
    (line,) = [line for line in egeria("change", "--project", "p").out.splitlines() if "covers 50%" in line]
    assert line.split()[:2] == ["untouched", "audited"]


def test_the_commands(tmp_path, flights, egeria, monkeypatch):
    monkeypatch.chdir(flights.folder)
    plan = egeria("audit", "--change", "--width", 40, "--plan", "--json").json
    assert (list(plan["zones"]), flights.audits) == (list(SITES), [])
    exported = egeria("audit", "--change", "--width", 40, "--export", "pairs.csv")
    assert f"{plan['whole']['points']} places should give intervals up to about" in exported.err
    rows = list(csv.DictReader((flights.folder / "pairs.csv").read_text("utf-8-sig").splitlines()))
    truth = {"june": layout(), "september": LATER}
    lines = [f"{row['point']},{CLASSES[truth[row['survey']][int(row['y']), int(row['x'])]]}" for row in rows]
    (flights.folder / "pairs.csv").write_text("\n".join(["point,answer", *lines]))
    imported = egeria("audit", "--import", "pairs.csv")
    assert "egeria fell at 1 of 3 sites, grew at 1 and is steady at 1" in imported.out
    assert imported.err.endswith("Next: egeria audit --change\n")  # all the ground has no verdict yet
    assert egeria("audit", "--change", "--json").json["zones"] == egeria("change", "--json").json["zones"]
    with pytest.warns(EgeriaWarning, match="whose figures use every answer"):
        egeria("audit", "--audit", 1, "--json")
    assert egeria("audit", "--list", "--json").json["audits"][0]["since"] == "june"
    assert "No survey comes before june" in egeria("audit", "--change", "--survey", "june", status=1).err
    assert egeria("audit", "--zone", "treated", "--json").json["zones"] == ["treated"]


def test_an_audits_own_zones_are_shown_without_being_given_again(tmp_path, flights):
    flights.set_zones(None)
    answer_pairs(flights, flights.audit_change("june", "september", 60, zones=sites_file(tmp_path, SITES)))
    change = Project.open(flights.folder).change("june", "september")
    assert (change.zones["treated"]["egeria"].verdict, change.classes["egeria"].audited_net) == ("fell", None)


def test_an_audit_of_change_serves_the_other_way_round_with_its_sign_turned(flights):
    answer_pairs(flights, flights.audit_change("september", "june", 120), LATER, layout())
    audited, asked = flights.change("september", "june"), flights.change("june", "september")
    assert [asked.zones[name]["egeria"].verdict for name in SITES] == ["fell", "grew", "steady"]
    treated = asked.zones["treated"]["egeria"]
    assert all([holds(treated.audited_net, -48 * 48), holds(treated.audited_loss, 48 * 48)])
    assert all([holds(treated.audited_before, 48 * 48), holds(treated.audited_after, 0)])
    for old, new in ((audited.classes, asked.classes), *((audited.zones[n], asked.zones[n]) for n in SITES)):
        old, new = old["egeria"], new["egeria"]
        assert (new.audited_net.low, new.audited_net.high) == pytest.approx(
            (-old.audited_net.high, -old.audited_net.low)
        )
        assert (*astuple(new.audited_gain), *astuple(new.audited_loss)) == pytest.approx(
            (*astuple(old.audited_loss), *astuple(old.audited_gain))
        )
        assert (*astuple(new.audited_before), *astuple(new.audited_after)) == pytest.approx(
            (*astuple(old.audited_after), *astuple(old.audited_before))
        )
    assert str(asked.zones["untouched"]["egeria"].audited_net.value) == "0.0"
    areas = {(area.zone, area.survey): area.audited for area in flights.course()}
    for survey, area in (("june", treated.audited_before), ("september", treated.audited_after)):
        assert astuple(areas["treated", survey]) == pytest.approx(astuple(area))


def test_audits_in_both_directions_share_their_places(flights):
    answer_pairs(flights, flights.audit_change("june", "september", 60))
    more = flights.audit_change("september", "june", 80)
    answer_pairs(flights, more, LATER, layout())
    assert (len(more), flights.change("june", "september").classes["egeria"].answers) == (20, 160)


def audit_to_the_end(project, answer=answer_pairs):
    while pairs := project.audit_change("june", "september", "auto"):
        answer(project, pairs)
    assert not project.needs_answers("june", "september")
    return {name: classes["egeria"] for name, classes in project.change("june", "september").zones.items()}


def test_a_densely_sampled_half_of_a_site_does_not_speak_for_the_other(tmp_path, flights):
    flights.set_zones(None)
    truth = (np.arange(96)[:, None] < 48) * np.full(144, 2)
    answer_points(flights, flights.audit(60), truth)
    answer_points(flights, flights.audit(400, zones=sites_file(tmp_path, {"north": (0, 0, 144, 48)})), truth)
    flights.set_zones(sites_file(tmp_path, {f"site {x}": (x, 32, x + 12, 64) for x in range(0, 144, 12)}))
    shares = [site["egeria"].share for site in flights.estimate().by_zone.values()]
    assert 3 <= len(shares) < 12
    assert all(share.low <= 0.5 <= share.high for share in shares)


def test_drawing_another_audit_leaves_the_figures_as_they_are(flights):
    answer_points(flights, [point for point in flights.audit(100) if point.x >= 48 or point.y < 48])
    then = flights.estimate()
    flights.audit_change("june", "september", 400)
    now = flights.estimate()
    assert (now.points_answered, *astuple(now["egeria"].share)) == pytest.approx(
        (then.points_answered, *astuple(then["egeria"].share))
    )


def test_sites_that_are_set_after_an_audit_get_their_verdicts_from_few_more_answers(tmp_path, flights):
    flights.set_zones(None)
    audit_to_the_end(flights)
    flights.set_zones(sites_file(tmp_path, SITES))
    assert set(flights.verdicts("june", "september")) == {*SITES, None}
    sites = audit_to_the_end(flights)
    assert [site.verdict for site in sites.values()] == ["fell", "grew", "steady"]
    assert sites["untouched"].answers < 200


def test_an_audit_gives_up_on_a_site_that_cannot_be_seen_and_on_a_tiny_one(tmp_path, flights):
    def answer(project, pairs):
        answer_pairs(project, pairs)
        for pair in (pair for pair in pairs if pair.after.x >= 96 and pair.after.y >= 48):
            project.answer(pair.after, None)
            unseen.append(pair)

    unseen, sites = [], sites_file(tmp_path, SITES | {"tiny": (60, 60, 62, 62)})
    flights.set_area(sites)
    flights.set_zones(sites)
    assert audit_to_the_end(flights, answer)["untouched"].verdict == "cannot tell yet"
    assert 60 <= len(unseen) < 120


@expecting("no longer count")
def test_a_merge_sets_the_same_answers_aside_in_both_copies(tmp_path, flights):
    answer_points(flights, flights.audit(60))
    theirs = flights.copy(tmp_path / "theirs")
    answer_points(flights, flights.audit(50, new=True))
    theirs.set_zones(None)
    answer_points(theirs, theirs.audit(100))
    with pytest.warns(EgeriaWarning, match="no longer count: 3"):
        flights.merge(theirs.folder)
    theirs.merge(flights.folder)
    assert (flights.estimate().points_answered, theirs.estimate().points_answered) == (50, 50)


def test_much_ground_outside_the_sites_gets_the_places_of_a_site(tmp_path, flights):
    flights.set_zones(sites_file(tmp_path, {"treated": SITES["treated"]}))
    sites = audit_to_the_end(
        flights, lambda project, pairs: answer_pairs(project, pairs, after=np.roll(layout(), 24, axis=1))
    )
    whole = flights.change("june", "september").classes["egeria"]
    assert whole.answers - sites["treated"].answers >= 120


def test_cant_tell_answers_that_block_a_verdict_are_named_and_can_be_answered_later(tmp_path, flights, egeria):
    pairs = flights.audit_change("june", "september", 120)
    answer_pairs(flights, pairs)
    left, top, right, bottom = SITES["untouched"]
    hidden = [pair.after for pair in pairs if left <= pair.after.x < right and top <= pair.after.y < bottom][::2]
    for point in hidden:
        flights.answer(point, None)
    site = flights.change("june", "september").zones["untouched"]["egeria"]
    assert (site.verdict, site.more_answers, site.cannot_tell) == ("cannot tell yet", None, len(hidden))
    assert f"""{len(hidden)} answers of "can't tell\"""" in egeria("change", "--project", flights.folder).out
    Report(flights).write_html(tmp_path / "report.html")
    assert "unlikely to settle it at untouched. The points there" in (tmp_path / "report.html").read_text("utf-8")
    answer_points(flights, hidden)
    assert flights.change("june", "september").zones["untouched"]["egeria"].verdict == "steady"


def test_a_site_whose_parts_overlap_keeps_the_ground_that_they_share(tmp_path, flights):
    parts = Zones.read(sites_file(tmp_path, {"west": (0, 0, 60, 48), "east": (30, 0, 90, 48)})).outlines.values()
    flights.set_zones(Zones({"both": shapely.MultiPolygon(list(parts))}))
    assert flights.change("june", "september").zone_hectares["both"] == pytest.approx(90 * 48 * PIXEL)


def test_a_point_that_is_given_twice_is_exported_once(tmp_path, flights):
    points = flights.audit(60)
    flights.export_points([*points, points[0]], tmp_path / "points.csv")
    assert len((tmp_path / "points.csv").read_text("utf-8").splitlines()) == 1 + 60
