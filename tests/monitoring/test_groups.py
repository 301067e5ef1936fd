"""Groups of sites, and the contrast between two."""

import numpy as np
import pytest

from egeria_al import ArgumentError, Project, Zones
from egeria_al.monitoring.intervals import Interval, difference_of
from egeria_al.monitoring.samples import Variable, ratio
from scenes import expecting, geojson, ring
from seasons import GROUPS, PROGRAMME, programme, sites_file, stratified, two_flights

pytestmark = expecting("unlike anything labelled")


def polygons(folder, *fields):
    return geojson(
        folder / "z.geojson", *((own, "Polygon", [ring(9 * i, 0, 9 * i + 9, 9)]) for i, own in enumerate(fields))
    )


def test_sites_keep_their_fields_and_can_be_grouped_by_any(tmp_path, project, egeria):
    fields = [
        {"name": "a", "Dose": 2, "crew": "x"},
        {"name": "b", "Dose": None, "crew": "y"},
        {"name": "a", "Dose": 2, "crew": "z"},
    ]
    assert (
        "Groups by Dose: 2 (1 site)."
        in egeria("set", "--zones", polygons(tmp_path, *fields), "--group", "dose", "--project", "project").out
    )
    with Project.open(project.folder) as opened:
        assert opened.zones.fields == {
            "name": {"a": "a", "b": "b"},
            "Dose": {"a": 2},
            "crew": {"a": ["x", "z"], "b": "y"},
        }
    assert egeria("set", "--group", "name", "--json", "--project", "project").json["groups"] == {"a": ["a"], "b": ["b"]}
    assert "site 'a' differ in crew: x; z" in egeria("set", "--group", "crew", "--project", "project", status=1).err
    assert "Choose from: name, Dose, crew" in egeria("set", "--group", "x", "--project", "project", status=1).err
    assert egeria("set", "--no-group", "--json", "--project", "project").json["groups"] == {}


def test_the_field_of_the_groups_does_not_name_the_sites(tmp_path):
    path = polygons(tmp_path, *({"id": number, "treatment": "treated"} for number in (7, 8)))
    assert Zones.read(path, group="treatment").groups == {"treated": ["7", "8"]}


def test_a_group_has_a_sites_figures_and_two_have_a_contrast(tmp_path, egeria):
    project = programme(tmp_path)
    change = project.change("june", "september")
    treated, members = change.groups["treated"]["egeria"], [change.zones[n]["egeria"] for n in ("cleared", "missed")]
    assert (list(change.groups), treated.verdict) == (["treated", "control"], "fell")
    assert treated.audited_net.value == pytest.approx(sum(site.audited_net.value for site in members))
    assert treated.lost == pytest.approx(sum(site.lost for site in members))
    contrast = change.contrast("Treated", "control")
    assert contrast.low < -0.5 < contrast.high < 0
    assert contrast.value == pytest.approx(-0.5, abs=0.03)
    assert change.contrast("control", "treated").low == pytest.approx(-contrast.high)
    with pytest.raises(ArgumentError, match="Choose from: treated, control"):
        change.contrast("treated", "open")
    first, second, third = egeria("change", "--project", "p").out.splitlines()[:3]
    assert first.startswith("From june to september, egeria fell at 1 of 4 sites")
    assert ("percentage points" in second, "does not prove" in third) == (True, True)


def test_a_group_without_earlier_cover_or_answers_has_no_contrast(tmp_path, egeria):
    project = two_flights(tmp_path)
    project.set_zones(sites_file(tmp_path, PROGRAMME, GROUPS), group="treatment")
    assert project.change("june", "september").contrast("treated", "control") is None
    project = programme(tmp_path / "audited")
    project.set_zones(sites_file(tmp_path, PROGRAMME, {"cleared": "a", "open": "b"}), group="treatment")
    assert project.change("june", "september").contrast("a", "b") is None
    assert "cannot be compared yet" in egeria("change", "--project", project.folder).out


def test_ground_in_two_sites_of_a_group_counts_once(tmp_path):
    project = two_flights(tmp_path)
    project.set_zones(
        sites_file(tmp_path, {"a": (96, 0, 144, 30), "b": (96, 10, 144, 40)}, {"a": "g", "b": "g"}), "treatment"
    )
    change = project.change("june", "september")
    assert change.group_hectares["g"] == pytest.approx(change.zone_hectares["a"] * 40 / 30, rel=1e-4)


def test_the_contrast_holds_at_every_look():
    rng, weights = np.random.default_rng(0), np.array([0.15, 0.05, 0.8])
    had, kept, gained = np.array([0.9, 0.3, 0.02]), (0.35, 0.9), (0.01, 0.04)
    truth = np.subtract(
        *(weights @ (had * k + (1 - had) * g) / (weights @ had) for k, g in zip(kept, gained, strict=True))
    )
    missed, widths = 0, []
    for _ in range(40):
        was = rng.random((2, 3, 160)) < had[:, None]
        now = rng.random(was.shape) < np.where(was, np.reshape(kept, (2, 1, 1)), np.reshape(gained, (2, 1, 1)))
        looks = []
        for size in (40, 80, 160):
            sample = stratified(weights, [size] * 3)
            ratios = [
                ratio(*(Variable(sample, 1.0 * y[group, :, :size].ravel()) for y in (now, was))) for group in (0, 1)
            ]
            looks.append(difference_of(*ratios))
        missed += any(not look.low <= truth <= look.high for look in looks)
        widths.append(looks[-1].high - looks[-1].low)
    assert missed <= 2
    assert np.mean(widths) < 0.9


def test_the_distances_of_two_intervals_add_in_quadrature():
    assert difference_of(Interval(10, 7, 15), Interval(2, -10, 6)) == Interval(8, 3, 21)
